// One look-up's copy of one plane of the table, for an FPGA. It maps to LUT RAM, which takes a
// fifth of the LUTs that a multiplexer over flip-flops does.
module npu_table_ram #(
  parameter  int unsigned Entries   = 32,
  localparam int unsigned IndexBits = $clog2(Entries)
) (
  input  logic                  clk_i,
  input  logic [IndexBits+30:0] store_i,  // From the top: valid, the word's number, and the word.
  input  logic [IndexBits-1:0]  index_i,
  output logic [7:0]            byte_o
);

  logic [31:0] words_q[Entries / 4], word;

  always_ff @(posedge clk_i) begin
    if (store_i[IndexBits+30]) words_q[store_i[32+:IndexBits-2]] <= store_i[31:0];
  end

  assign word   = words_q[index_i[IndexBits-1:2]];
  assign byte_o = word[8*index_i[1:0]+:8];

endmodule
