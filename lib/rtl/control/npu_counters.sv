// Counts engine jobs, the DMA's bytes, and what each unit does in each cycle in which it has a job.
module npu_counters
  import npu_params_pkg::*, npu_pkg::*;
(
  input  logic        clk_i,
  input  logic        rst_ni,

  input  status_t     status_i[Units],
  input  bus_count_t  bytes_in_i,
  input  bus_count_t  bytes_out_i,

  output logic [31:0] counters_o[Counters]
);

  logic [31:0] jobs_q, bytes_q;

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) begin
      jobs_q  <= '0;
      bytes_q <= '0;
    end else begin
      jobs_q  <= jobs_q + 32'(status_i[UnitVector].done) + 32'(status_i[UnitMatrix].done);
      bytes_q <= bytes_q + 32'(bytes_in_i) + 32'(bytes_out_i);
    end
  end

  assign counters_o[CounterJobs]     = jobs_q;
  assign counters_o[CounterDmaBytes] = bytes_q;

  for (genvar u = 0; u < Units; u++) begin : gen_unit
    logic [Activities-1:0][31:0] cycles_q;
    logic [$clog2(Activities)-1:0] activity;

    always_comb begin
      if (status_i[u].moving) activity = $bits(activity)'(ActivityBusy);
      else if (!status_i[u].running) activity = $bits(activity)'(ActivityFlag);
      else if (status_i[u].conflict) activity = $bits(activity)'(ActivityConflict);
      else if (status_i[u].blocked) activity = $bits(activity)'(ActivityBlocked);
      else activity = $bits(activity)'(ActivityStarved);
    end

    always_ff @(posedge clk_i or negedge rst_ni) begin
      if (!rst_ni) cycles_q <= '0;
      else if (status_i[u].unfinished != '0) cycles_q[activity] <= cycles_q[activity] + 1;
    end

    for (genvar a = 0; a < Activities; a++) begin : gen_activity
      assign counters_o[CounterDmaInBusy+u*Activities+a] = cycles_q[a];
    end
  end

endmodule
