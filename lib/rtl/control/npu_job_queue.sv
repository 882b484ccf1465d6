// The order of one unit's jobs, and the flags that they wait for. The jobs themselves are kept by
// the blocks that use them: each writes entry `tail_o` and reads the entry at its own cursor.
//
// Every consumer works through the jobs at its own pace, so the first may start on one job while
// the last is still busy with the one before. A job is done when all have passed it and its
// writes have landed. Each consumer's outputs are registers, so `advance_i` may come late.
module npu_job_queue
  import npu_params_pkg::*, npu_pkg::*;
#(
  parameter  int unsigned Depth     = 2,  // This must be a power of two.
  parameter  int unsigned Consumers = 1,
  localparam int unsigned IndexBits = $clog2(Depth)
) (
  input  logic                 clk_i,
  input  logic                 rst_ni,
  input  flags_t               flags_i,

  input  logic                 start_i,
  output logic                 push_o,
  output logic [IndexBits-1:0] tail_o,

  output logic [Consumers-1:0] released_o,  // The cursor has a job whose flags are set.
  output logic [IndexBits-1:0] cursors_o[Consumers],
  input  logic [Consumers-1:0] advance_i,

  output logic [IndexBits-1:0] head_o,
  input  logic                 landed_i,  // No write of the oldest job is under way.
  output jobs_t                unfinished_o,
  output logic                 running_o,
  output logic                 done_o
);

  if (Depth < 2 || Depth != 1 << IndexBits || Depth >= 1 << $bits(jobs_t)) begin : gen_check
    $error("a queue's depth must be a power of two, from 2 to that of the DMA's");
  end

  typedef logic [IndexBits-1:0] index_t;
  typedef logic [IndexBits:0] number_t;  // Jobs are numbered modulo twice the depth.

  // This counts each unit's jobs in unary: bit [n][u] says that more than n of unit u are awaited.
  typedef logic [DmaQueueDepth-1:0][Units-1:0] awaited_t;

  function automatic int unsigned most_jobs(int unsigned unit);
    if (unit == UnitVector) return HasVector * EngineQueueDepth;
    return unit == UnitMatrix ? HasMatrix * EngineQueueDepth : DmaQueueDepth;
  endfunction

  // The jobs from `head_q` up to `open_q` have their flags set, and the rest up to `tail_q` wait.
  number_t head_q, open_q, tail_q;
  awaited_t [Depth-1:0] awaited_q, awaited_d;
  logic [Consumers-1:0] past_head;
  logic full, opens, pause;

  // Long pauses let the other units run ahead, which shows up a missing flag.
  npu_stall #(
    .Period (256),
    .Longest(256)
  ) u_stall (
    .clk_i,
    .stall_o(pause)
  );

  assign full         = tail_q == head_q + number_t'(Depth);
  assign push_o       = start_i && !full;
  assign tail_o       = index_t'(tail_q);
  assign head_o       = index_t'(head_q);
  assign unfinished_o = jobs_t'(number_t'(tail_q - head_q));
  assign running_o    = head_q != open_q;
  assign done_o       = &past_head && landed_i;

  // The free entry takes the flags in every cycle, so that it need not wait for `push_o`.
  always_comb begin
    awaited_t after, possible, awaited;

    for (int unsigned n = 0; n < DmaQueueDepth; n++) begin
      for (int unsigned u = 0; u < Units; u++) begin
        after[n][u]    = 32'(flags_i.after[u]) > n;
        possible[n][u] = n + 1 <= most_jobs(u);
      end
    end
    for (int e = 0; e < Depth; e++) begin
      awaited = (!full && tail_o == index_t'(e) ? after : awaited_q[e]) & possible;
      awaited_d[e] = awaited >> Units | awaited & ~{DmaQueueDepth{flags_i.done}};
    end
  end

  assign opens = (open_q != tail_q || push_o) && awaited_d[index_t'(open_q)][0] == '0;

  always_ff @(posedge clk_i) awaited_q <= awaited_d;

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) begin
      {head_q, open_q, tail_q} <= '0;
    end else begin
      if (done_o) head_q <= head_q + 1'b1;
      if (opens) open_q <= open_q + 1'b1;
      if (push_o) tail_q <= tail_q + 1'b1;
    end
  end

  for (genvar c = 0; c < Consumers; c++) begin : gen_consumer
    number_t cursor_q;
    logic released_q;

    assign past_head[c]  = cursor_q != head_q;
    assign cursors_o[c]  = index_t'(cursor_q);
    assign released_o[c] = released_q && !pause;

    always_ff @(posedge clk_i or negedge rst_ni) begin
      if (!rst_ni) begin
        {cursor_q, released_q} <= '0;
      end else begin
        if (advance_i[c]) cursor_q <= cursor_q + 1'b1;
        released_q <= opens || (advance_i[c] ? cursor_q + 1'b1 != open_q : released_q);
      end
    end

`ifndef SYNTHESIS
    always @(posedge clk_i or negedge rst_ni) begin
      if (rst_ni) begin
        only_released_jobs_are_passed : assert (released_q || !advance_i[c]);
        cursor_is_in_bounds : assert (number_t'(cursor_q - head_q) <= number_t'(open_q - head_q));
      end
    end
`endif
  end

`ifndef SYNTHESIS
  always @(posedge clk_i or negedge rst_ni) begin
    if (rst_ni) begin
      queue_is_in_bounds : assert (32'(unfinished_o) <= Depth);
    end
  end
`endif

endmodule
