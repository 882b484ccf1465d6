// Packs a row's elements side by side, each zero-extended or cut to the element size.
module npu_pack
  import npu_pkg::*;
#(
  parameter int unsigned Columns      = 1,
  parameter int unsigned ElementBytes = 1,
  parameter int unsigned Bits         = 8
) (
  input  size_t                             size_i,
  input  logic [Columns-1:0][Bits-1:0]      elements_i,
  output logic [8*ElementBytes*Columns-1:0] bytes_o
);

  // These are the bits of each element size, limited to the widest that this streamer moves.
  localparam int unsigned Widest = 8 * ElementBytes;
  localparam int unsigned Half = Widest < 16 ? Widest : 16;
  localparam int unsigned Word = Widest < 32 ? Widest : 32;

  // Narrow elements leave the upper bytes unused. Those keep the widest layout, at no cost.
  always_comb begin
    for (int c = 0; c < Columns; c++) bytes_o[Widest*c+:Widest] = Widest'(elements_i[c]);
    if (ElementBytes > 1 && size_i == 2'd0) begin
      for (int c = 0; c < Columns; c++) bytes_o[8*c+:8] = 8'(elements_i[c]);
    end else if (ElementBytes > 2 && size_i == 2'd1) begin
      for (int c = 0; c < Columns; c++) bytes_o[Half*c+:Half] = Half'(elements_i[c]);
    end else if (ElementBytes > 4 && size_i == 2'd2) begin
      for (int c = 0; c < Columns; c++) bytes_o[Word*c+:Word] = Word'(elements_i[c]);
    end
  end

  if (!(ElementBytes inside {1, 2, 4, 8})) begin : gen_check
    $error("An element has 1, 2, 4 or 8 bytes.");
  end

endmodule
