// Counts engine jobs, the DMA's bytes, and what each unit does in each cycle in which it has a job.
// Events are registered first, so the counters lag by a cycle.
module npu_counters
  import npu_params_pkg::*, npu_pkg::*;
(
  input  logic        clk_i,
  input  logic        rst_ni,

  input  status_t     status_i[Units],
  input  slice_count_t  bytes_in_i,
  input  slice_count_t  bytes_out_i,

  output logic [31:0] counters_o[Counters]
);

  // A flip-flop with a reset is nearly twice as large, so the first clock after reset clears these.
  logic clear_q;
  logic [1:0] new_jobs_q;
  logic [$bits(slice_count_t):0] new_bytes_q;
  logic [31:0] jobs_q, bytes_q;

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) clear_q <= 1'b1;
    else clear_q <= 1'b0;
  end

  always_ff @(posedge clk_i) begin
    new_jobs_q  <= 2'(status_i[UnitVector].done) + 2'(status_i[UnitMatrix].done);
    new_bytes_q <= {1'b0, bytes_in_i} + {1'b0, bytes_out_i};
    jobs_q      <= clear_q ? '0 : jobs_q + 32'(new_jobs_q);
    bytes_q     <= clear_q ? '0 : bytes_q + 32'(new_bytes_q);
  end

  assign counters_o[CounterJobs]     = jobs_q;
  assign counters_o[CounterDmaBytes] = bytes_q;

  for (genvar u = 0; u < Units; u++) begin : gen_unit
    localparam bit Present = u == UnitVector ? HasVector != 0 : u != UnitMatrix || HasMatrix != 0;

    logic [Activities-1:0] activity, activity_q;

    always_comb begin
      activity = '0;
      if (status_i[u].moving) activity[ActivityBusy] = 1'b1;
      else if (!status_i[u].running) activity[ActivityFlag] = 1'b1;
      else if (status_i[u].conflict) activity[ActivityConflict] = 1'b1;
      else if (status_i[u].blocked) activity[ActivityBlocked] = 1'b1;
      else activity[ActivityStarved] = 1'b1;
    end

    always_ff @(posedge clk_i) activity_q <= status_i[u].unfinished != '0 ? activity : '0;

    for (genvar a = 0; a < Activities; a++) begin : gen_activity
      // Nothing can hold up DMA in's results but a conflict.
      localparam bit Counts = Present && !(u == UnitDmaIn && a == ActivityBlocked);

      logic [31:0] cycles_q;

      always_ff @(posedge clk_i) cycles_q <= clear_q ? '0 : cycles_q + 32'(activity_q[a]);
      assign counters_o[CounterDmaInBusy+u*Activities+a] = Counts ? cycles_q : '0;
    end
  end

endmodule
