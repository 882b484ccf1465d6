// Brings the words that were granted in the cycle before onto fewer wires: word `i` onto wire
// `i % To`. The grants are one-hot for each wire, which makes the smallest multiplexer.
module npu_funnel
  import npu_pkg::*;
#(
  parameter int unsigned From = 1,
  parameter int unsigned To   = 1
) (
  input  logic            clk_i,
  input  logic [From-1:0] granted_i,
  input  word_t           words_i[From],
  output word_t           words_o[To]
);

  logic [From-1:0] granted_q;

  always_ff @(posedge clk_i) granted_q <= granted_i;

  always_comb begin
    for (int i = 0; i < To; i++) words_o[i] = '0;
    for (int i = 0; i < From; i++) words_o[i%To] |= words_i[i] & {64{From == To || granted_q[i]}};
  end

endmodule
