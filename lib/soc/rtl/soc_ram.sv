// The part of main memory that is in block RAM. It answers in the next cycle.
module soc_ram
  import soc_params_pkg::*, soc_pkg::*;
(
  input  logic     clk_i,
  input  request_t offer_i,
  input  masters_t owner_i,
  output answer_t  answer_o
);

  logic [31:0] words_q[RamBytes / 4], word_q;
  logic [$clog2(RamBytes)-3:0] index;
  masters_t master_q;

  assign index    = $bits(index)'((offer_i.address - RamBase) >> 2);
  assign answer_o = '{master: master_q, error: 1'b0, data: word_q};

  always_ff @(posedge clk_i) begin
    master_q <= owner_i;
    if (offer_i.write) begin
      for (int i = 0; i < 4; i++) begin
        if (offer_i.strobes[i]) words_q[index][8*i+:8] <= offer_i.data[8*i+:8];
      end
    end else begin
      word_q <= words_q[index];
    end
  end

endmodule
