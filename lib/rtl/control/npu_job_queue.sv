// The order of one unit's jobs, and the flags that they wait for. The jobs themselves are kept by
// the blocks that use them: each writes entry `tail_o` and reads the entry at its own cursor.
//
// Every consumer works through the jobs at its own pace, so the first may start on one job while
// the last is still busy with the one before. A job is done when all have passed it and its
// writes have landed.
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

  typedef logic [IndexBits-1:0] index_t;

  jobs_t [Depth-1:0][Units-1:0] awaited_q;
  jobs_t passed_q[Consumers];
  logic [Consumers-1:0] past_head;
  logic pause;

  // Long pauses let the other units run ahead, which shows up a missing flag.
  npu_stall #(
    .Period (256),
    .Longest(256)
  ) u_stall (
    .clk_i,
    .stall_o(pause)
  );

  assign push_o    = start_i && unfinished_o != jobs_t'(Depth);
  assign tail_o    = head_o + index_t'(unfinished_o);
  assign running_o = unfinished_o != '0 && awaited_q[head_o] == '0;
  assign done_o    = &(past_head | advance_i) && landed_i;

  for (genvar c = 0; c < Consumers; c++) begin : gen_consumer
    assign past_head[c]  = passed_q[c] != '0;
    assign cursors_o[c]  = head_o + index_t'(passed_q[c]);
    assign released_o[c] = passed_q[c] != unfinished_o && awaited_q[cursors_o[c]] == '0 && !pause;

    always_ff @(posedge clk_i or negedge rst_ni) begin
      if (!rst_ni) passed_q[c] <= '0;
      else passed_q[c] <= passed_q[c] + jobs_t'(advance_i[c]) - jobs_t'(done_o);
    end
  end

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) begin
      head_o       <= '0;
      unfinished_o <= '0;
    end else begin
      head_o       <= head_o + index_t'(done_o);
      unfinished_o <= unfinished_o + jobs_t'(push_o) - jobs_t'(done_o);
    end
  end

  always_ff @(posedge clk_i) begin
    if (push_o || flags_i.done != '0) begin
      for (int e = 0; e < Depth; e++) begin
        for (int u = 0; u < Units; u++) begin
          automatic logic is_new = push_o && tail_o == index_t'(e);
          automatic jobs_t jobs = is_new ? flags_i.after[u] : awaited_q[e][u];
          awaited_q[e][u] <= jobs - jobs_t'(flags_i.done[u] && jobs != '0);
        end
      end
    end
  end

endmodule
