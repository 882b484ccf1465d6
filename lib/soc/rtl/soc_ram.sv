// The part of main memory that is in block RAM. It answers after two cycles: its blocks lie all
// over the part, so an address needs most of a cycle to reach them.
module soc_ram
  import soc_params_pkg::*, soc_pkg::*;
(
  input  logic     clk_i,
  input  request_t offer_i,
  input  masters_t owner_i,
  output answer_t  answer_o
);

  logic [31:0] words_q[RamBytes / 4], data_q, word_q;
  logic [$clog2(RamBytes)-3:0] index_q;
  logic [3:0] strobes_q;
  logic write_q;
  masters_t owner_q, master_q;

  assign answer_o = '{master: master_q, error: 1'b0, data: word_q};

  always_ff @(posedge clk_i) begin
    index_q <= $bits(index_q)'((offer_i.address - RamBase) >> 2);
    {write_q, strobes_q, data_q} <= {offer_i.write, offer_i.strobes, offer_i.data};
    {master_q, owner_q} <= {owner_q, owner_i};
    if (write_q) begin
      for (int i = 0; i < 4; i++) if (strobes_q[i]) words_q[index_q][8*i+:8] <= data_q[8*i+:8];
    end else begin
      word_q <= words_q[index_q];
    end
  end

endmodule
