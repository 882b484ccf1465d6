// Cuts a step of `rows_i` x `columns_i` active positions into pieces of `Rows` x `Columns`,
// row by row, and says how many columns of each of a piece's rows are active.
module npu_pieces
  import npu_params_pkg::*, npu_pkg::*;
#(
  parameter int unsigned Rows         = 1,
  parameter int unsigned Columns      = 1,
  parameter int unsigned PieceColumns = Columns,  // A matrix block's pieces are this wide.
  parameter bit          Serial       = 1'b1      // Without it, every step is one piece.
) (
  input  logic   clk_i,
  input  logic   rst_ni,

  input  logic   blocks_i,
  input  logic   flat_i,  // `columns_i` counts on from row to row.
  input  count_t rows_i,
  input  count_t columns_i,

  input  logic   step_i,
  output count_t row_o,
  output count_t column_o,
  output count_t counts_o[Rows],
  output logic   ends_row_o,
  output logic   last_o
);

  count_t row_q, column_q, rows, columns, width;

  assign row_o    = Serial ? row_q : '0;
  assign column_o = Serial ? column_q : '0;
  assign rows     = rows_i - row_o;
  assign columns  = columns_i - column_o;
  assign width    = count_t'(blocks_i ? PieceColumns : Columns);

  assign ends_row_o = !(Serial && blocks_i) || columns <= width;
  assign last_o     = !(Serial && blocks_i) || ends_row_o && rows <= count_t'(Rows);

  for (genvar r = 0; r < Rows; r++) begin : gen_row
    // These lanes lie in the rows above.
    localparam count_t Before = count_t'(r * Columns % Lanes);
    count_t rest;
    always_comb begin
      if (r == 0) rest = columns;
      else if (flat_i) rest = columns > Before ? columns - Before : '0;
      else rest = rows > count_t'(r) ? columns : '0;
    end
    assign counts_o[r] = (Serial || Rows > 1) && rest > width ? width : rest;
  end

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) begin
      row_q    <= '0;
      column_q <= '0;
    end else if (step_i) begin
      column_q <= ends_row_o ? '0 : column_q + width;
      if (ends_row_o) row_q <= last_o ? '0 : row_q + count_t'(Rows);
    end
  end

  if (PieceColumns > Columns) begin : gen_check
    $error("A piece cannot be wider than a row.");
  end

`ifndef SYNTHESIS
  always @(posedge clk_i or negedge rst_ni) begin
    if (rst_ni) begin
      if (step_i) piece_is_in_the_step : assert (row_o < rows_i && column_o < columns_i);
    end
  end
`endif

endmodule
