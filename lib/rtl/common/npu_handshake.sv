// Asserts the rule of every connection: an offer is neither withdrawn nor changed until it is
// taken. Synthesis sees an empty module.
module npu_handshake #(
  parameter int unsigned Width = 1
) (
  input logic             clk_i,
  input logic             rst_ni,

  input logic             valid_i,
  input logic             ready_i,
  input logic [Width-1:0] data_i
);

`ifndef SYNTHESIS
  logic waiting_q;
  logic [Width-1:0] offer_q;

  always_ff @(posedge clk_i) if (valid_i && !ready_i) offer_q <= data_i;

  always @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) begin
      waiting_q <= 1'b0;
    end else begin
      waiting_q <= valid_i && !ready_i;
      if (waiting_q) begin
        offer_is_kept : assert (valid_i);
        offer_is_stable : assert (data_i === offer_q);
      end
    end
  end
`else
  logic unused;
  assign unused = ^{clk_i, rst_ni, valid_i, ready_i, data_i};
`endif

endmodule
