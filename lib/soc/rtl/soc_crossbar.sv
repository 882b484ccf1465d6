// Gives each target to the first master that wants it. The targets work side by side, so a store
// that waits in the NPU holds up neither the DMA nor the host.
module soc_crossbar
  import soc_pkg::*;
(
  input  logic      clk_i,
  input  logic      rst_ni,
  input  logic      running_i,  // While this is low, all ports but the host's are in reset.
  input  logic      stopped_i,  // The core may store nothing more.
  input  logic      npu_free_i, // The host may ask the NPU, which will not keep it waiting.

  input  request_t  requests_i [Masters],
  output logic      ready_o    [Masters],
  output response_t responses_o[Masters],

  output request_t  offers_o [Targets],
  output masters_t  owners_o [Targets],
  input  logic      ready_i  [Targets],
  input  answer_t   answers_i[Targets]
);

  request_t held[Masters];
  logic [Targets-1:0] wants[Masters];
  masters_t taken;

  for (genvar m = 0; m < Masters; m++) begin : gen_port
    soc_port #(
      .Master(master_e'(m))
    ) u_port (
      .clk_i,
      .rst_ni    (m == int'(Host) ? rst_ni : running_i),
      .paused_i  (m == int'(Data) && stopped_i),
      .npu_open_i(m != int'(Host) || npu_free_i),
      .request_i (requests_i[m]),
      .ready_o   (ready_o[m]),
      .response_o(responses_o[m]),
      .held_o    (held[m]),
      .wants_o   (wants[m]),
      .taken_i   (taken[m]),
      .answers_i
    );
  end

  always_comb begin
    for (int t = 0; t < Targets; t++) begin
      {offers_o[t], owners_o[t]} = '0;
      for (int m = 0; m < Masters; m++) begin
        owners_o[t][m] = wants[m][t] && owners_o[t] == '0;
        offers_o[t] |= held[m] & {$bits(request_t) {owners_o[t][m]}};
      end
      offers_o[t].valid = owners_o[t] != '0;
    end
  end

  always_comb begin
    taken = '0;
    for (int t = 0; t < Targets; t++) taken |= owners_o[t] & {Masters{ready_i[t]}};
  end

endmodule
