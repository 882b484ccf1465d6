// A FIFO that runs at full rate. From depth 2 it cuts every combinational path between its sides;
// at depth 1, `ready_i` passes through it. Its entries map to an FPGA's LUT RAM.
//
// With `FallThrough` it is a skid buffer: an offer passes an empty FIFO in the same cycle, and
// `ready_o` comes from a register at any depth.
module npu_fifo #(
  parameter int unsigned Width       = 1,
  parameter int unsigned Depth       = 2,
  parameter bit          FallThrough = 1'b0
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

  if (Width == 0 || Depth == 0) begin : gen_check
    $error("a FIFO needs a width and a depth of at least 1");
  end

  typedef logic [(Depth > 1 ? $clog2(Depth) : 1)-1:0] index_t;

  function automatic index_t following(index_t index);
    return Depth == 1 || index == index_t'(Depth - 1) ? '0 : index + 1'b1;
  endfunction

  index_t head_q, tail_q;
  logic filled_q, full_q, push, pop, stall;
  logic [Width-1:0] oldest;

  npu_stall u_stall (.clk_i, .stall_o(stall));

  assign ready_o = (!full_q || Depth == 1 && !FallThrough && ready_i) && !stall;
  assign push    = valid_i && ready_o;
  assign pop     = valid_o && ready_i;

  if (FallThrough) begin : gen_skid
    assign valid_o = filled_q || valid_i && !stall;
    assign data_o  = filled_q ? oldest : data_i;
  end else begin : gen_registered
    assign valid_o = filled_q;
    assign data_o  = oldest;
  end

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) begin
      {head_q, tail_q, filled_q, full_q} <= '0;
    end else begin
      if (push) tail_q <= following(tail_q);
      if (pop) head_q <= following(head_q);
      if (push != pop) begin
        filled_q <= push || following(head_q) != tail_q;
        full_q   <= push && following(tail_q) == head_q;
      end
    end
  end

  if (Depth == 1) begin : gen_register
    always_ff @(posedge clk_i) if (push) oldest <= data_i;
  end else begin : gen_memory
    logic [Width-1:0] entries_q[Depth];
    always_ff @(posedge clk_i) if (push) entries_q[tail_q] <= data_i;
    assign oldest = entries_q[head_q];
  end

`ifndef SYNTHESIS
  always @(posedge clk_i or negedge rst_ni) begin
    if (rst_ni) begin
      indices_are_in_bounds : assert (32'(head_q) < Depth && 32'(tail_q) < Depth);
      flags_match_indices : assert ((head_q == tail_q) == (full_q == filled_q));
    end
  end
`endif

  npu_handshake #(
    .Width(Width)
  ) u_output (
    .clk_i,
    .rst_ni,
    .valid_i(valid_o),
    .ready_i,
    .data_i (data_o)
  );

endmodule
