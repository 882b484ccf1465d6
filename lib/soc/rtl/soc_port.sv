// One master's way into the crossbar. It registers requests and responses, so that no path runs
// from a master to a memory. A request for another target waits for all earlier responses.
module soc_port
  import soc_params_pkg::*, soc_pkg::*;
#(
  parameter master_e Master = Host
) (
  input  logic               clk_i,
  input  logic               rst_ni,
  input  logic               paused_i,
  input  logic               npu_open_i,

  input  request_t           request_i,
  output logic               ready_o,
  output response_t          response_o,

  output request_t           held_o,
  output logic [Targets-1:0] wants_o,
  input  logic               taken_i,
  input  answer_t            answers_i[Targets]
);

  // The others move only data. They need the full rate, and their targets decide early.
  localparam bit Controls = Master == Host || Master == Data;

  function automatic logic in(logic [31:0] address, logic [31:0] base, logic [31:0] bytes);
    return address[31:12] >= base[31:12] && address[31:12] <= 20'((base + bytes - 1) >> 12);
  endfunction

  request_t held_q;
  target_e target, target_q, last_target_q;
  response_t response;
  logic [3:0] awaited_q;  // No target is so slow that this overflows.
  logic valid_q, answered_q, error_q;
  logic [31:0] data_q;

  always_comb begin
    if (in(request_i.address, RamBase, RamBytes)) target = Ram;
    else if (SdramBytes != 0 && in(request_i.address, MainMemory, SdramBytes)) target = Sdram;
    else if (Controls && npu_open_i && in(request_i.address, NpuBase, NpuBytes)) target = Npu;
    else if (Controls && in(request_i.address, ControlBase, 4096)) target = Control;
    else target = Nowhere;

    wants_o = '0;
    wants_o[target_q] = valid_q && !paused_i && (awaited_q == '0 || target_q == last_target_q);
  end

  always_comb begin
    response = '0;
    for (int t = 0; t < Targets; t++) begin
      response.valid |= answers_i[t].master[Master];
      if (last_target_q == target_e'(t) && (Controls || t != int'(Npu) && t != int'(Control))) begin
        {response.error, response.data} = {answers_i[t].error, answers_i[t].data};
      end
    end
  end

  assign ready_o    = !valid_q || !Controls && taken_i;
  assign held_o     = held_q;
  assign response_o = '{valid: answered_q, error: answered_q && error_q, data: data_q};

  always_ff @(posedge clk_i) begin
    if (ready_o) held_q <= request_i;
    if (ready_o) target_q <= target;
    if (taken_i) last_target_q <= target_q;
    {error_q, data_q} <= {response.error, response.data};
  end

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) begin
      {valid_q, answered_q, awaited_q} <= '0;
    end else begin
      valid_q    <= ready_o ? request_i.valid : !taken_i;
      answered_q <= response.valid;
      awaited_q  <= awaited_q + 4'(taken_i) - 4'(response.valid);
    end
  end

endmodule
