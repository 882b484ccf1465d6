// One access to the scratchpad: those of the `Bytes` bytes from `address_i` that `strobes_i` picks.
// It asks again for the words that it lost, until it has had them all.
module npu_access
  import npu_params_pkg::*, npu_pkg::*;
#(
  parameter  int unsigned Bytes = 8,
  parameter  bit          Write = 1'b0,
  localparam int unsigned Words = (Bytes + 14) / 8
) (
  input  logic             clk_i,
  input  logic             rst_ni,

  input  logic             valid_i,
  output logic             done_o,
  input  logic             urgent_i,
  input  logic             ahead_i,
  input  addr_t            address_i,
  input  logic [Bytes-1:0] strobes_i,
  output logic [Words-1:0] granted_o,  // in this cycle, counted from the first word

  output request_t         request_o,
  input  banks_t           grant_i
);

  logic [8*Words-1:0] placed;
  logic [Words-1:0] wanted, served_q;
  bank_t first;

  assign first  = address_i[3+:BankBits];
  assign placed = (8 * Words)'(strobes_i) << address_i[2:0];

  always_comb begin
    for (int w = 0; w < Words; w++) wanted[w] = valid_i && placed[8*w+:8] != '0 && !served_q[w];
  end

  assign request_o = '{
    urgent: urgent_i,
    ahead: ahead_i,
    write: Write,
    line: address_i[AddrBits-1-:LineBits],
    first: first,
    banks: banks_t'(wanted) << first | banks_t'(wanted) >> bank_t'(-first)
  };
  assign granted_o = Words'(grant_i >> first | grant_i << bank_t'(-first));
  assign done_o = valid_i && wanted == granted_o;

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) served_q <= '0;
    else served_q <= done_o ? '0 : served_q | granted_o;
  end

endmodule
