// Spreads a row's packed elements over the columns, each zero-extended or cut to `Bits`.
module npu_unpack
  import npu_pkg::*;
#(
  parameter int unsigned Columns      = 1,
  parameter int unsigned ElementBytes = 1,
  parameter int unsigned Bits         = 8
) (
  input  size_t                             size_i,
  input  logic [8*ElementBytes*Columns-1:0] bytes_i,
  output logic [Columns-1:0][Bits-1:0]      elements_o
);

  // These are the bits of each element size, limited to the widest that this streamer moves.
  localparam int unsigned Widest = 8 * ElementBytes;
  localparam int unsigned Half = Widest < 16 ? Widest : 16;
  localparam int unsigned Word = Widest < 32 ? Widest : 32;

  always_comb begin
    if (ElementBytes > 1 && size_i == 2'd0) begin
      for (int c = 0; c < Columns; c++) elements_o[c] = Bits'(bytes_i[8*c+:8]);
    end else if (ElementBytes > 2 && size_i == 2'd1) begin
      for (int c = 0; c < Columns; c++) elements_o[c] = Bits'(bytes_i[Half*c+:Half]);
    end else if (ElementBytes > 4 && size_i == 2'd2) begin
      for (int c = 0; c < Columns; c++) elements_o[c] = Bits'(bytes_i[Word*c+:Word]);
    end else begin
      for (int c = 0; c < Columns; c++) elements_o[c] = Bits'(bytes_i[Widest*c+:Widest]);
    end
  end

  if (!(ElementBytes inside {1, 2, 4, 8})) begin : gen_check
    $error("An element has 1, 2, 4 or 8 bytes.");
  end

endmodule
