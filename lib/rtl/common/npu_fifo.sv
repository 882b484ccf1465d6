// A FIFO that runs at full rate. From depth 2 it cuts every combinational path between its sides;
// at depth 1, `ready_i` passes through it.
module npu_fifo #(
  parameter int unsigned Width = 1,
  parameter int unsigned Depth = 2
) (
  input  logic             clk_i,
  input  logic             rst_ni,

  input  logic             valid_i,
  output logic             ready_o,
  input  logic [Width-1:0] data_i,

  output logic             valid_o,
  input  logic             ready_i,
  output logic [Width-1:0] data_o
);

  typedef logic [(Depth > 1 ? $clog2(Depth) : 1)-1:0] index_t;
  typedef logic [$clog2(Depth+1)-1:0] fill_t;

  logic [Width-1:0] entries_q[Depth];
  index_t head_q, tail_q;
  fill_t fill_q;
  logic push, pop, stall;

  npu_stall u_stall (.clk_i, .stall_o(stall));

  assign ready_o = (fill_q != fill_t'(Depth) || Depth == 1 && ready_i) && !stall;
  assign valid_o = fill_q != '0;
  assign push    = valid_i && ready_o;
  assign pop     = valid_o && ready_i;

  always_comb begin
    data_o = '0;
    for (int i = 0; i < Depth; i++) begin
      if (Depth == 1) data_o = entries_q[i];
      else data_o |= head_q == index_t'(i) ? entries_q[i] : '0;
    end
  end

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) begin
      head_q <= '0;
      tail_q <= '0;
      fill_q <= '0;
    end else begin
      if (push) tail_q <= tail_q == index_t'(Depth - 1) ? '0 : tail_q + 1'b1;
      if (pop) head_q <= head_q == index_t'(Depth - 1) ? '0 : head_q + 1'b1;
      fill_q <= fill_q + fill_t'(push) - fill_t'(pop);
    end
  end

  always_ff @(posedge clk_i) begin
    for (int i = 0; i < Depth; i++) begin
      if (push && (Depth == 1 || tail_q == index_t'(i))) entries_q[i] <= data_i;
    end
  end

endmodule
