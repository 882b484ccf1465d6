// Turns a row of a beat into accesses: one if its elements touch, else one for each element.
// The row's elements are packed from byte 0, and `address_o` is where that byte would lie.
module npu_row_accesses
  import npu_params_pkg::*, npu_pkg::*;
#(
  parameter int unsigned Columns = 1,
  parameter int unsigned Bytes   = 8
) (
  input  logic             clk_i,
  input  logic             rst_ni,

  input  row_t             row_i,

  input  logic             step_i,
  output addr_t            address_o,
  output logic [Bytes-1:0] strobes_o,
  output logic             last_o
);

  typedef logic [CountBits+2:0] byte_count_t;

  count_t column_q, stop;
  addr_t gaps_q;
  logic whole;

  function automatic logic [Bytes-1:0] from(count_t column);
    return {Bytes{1'b1}} << (byte_count_t'(column) << row_i.size);
  endfunction

  assign whole     = Columns == 1 || row_i.gap == '0 || row_i.count == '0;
  assign stop      = whole ? row_i.count : column_q + 1'b1;
  assign last_o    = stop == row_i.count;
  assign address_o = row_i.address + gaps_q;
  assign strobes_o = from(column_q) & ~from(stop);

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) begin
      column_q <= '0;
      gaps_q   <= '0;
    end else if (step_i) begin
      column_q <= last_o ? '0 : stop;
      gaps_q   <= last_o ? '0 : gaps_q + row_i.gap;
    end
  end

endmodule
