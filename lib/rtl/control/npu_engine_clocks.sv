// Stops an engine's clock while it has no job, and its array's also while the job waits for flags.
// Both run on for a few cycles, after reset too, so that their pipelines come to rest.
module npu_engine_clocks (
  input  logic clk_i,
  input  logic rst_ni,

  input  logic wake_i,  // Something reaches the engine that needs no job, such as a store.
  input  logic pending_i,
  input  logic running_i,

  output logic engine_clk_o,
  output logic array_clk_o
);

  localparam int unsigned Linger = 4;

  logic [Linger-1:0] awake_q;  // This counts the cycles that are left in unary.
  logic busy;

  assign busy = wake_i || running_i;

  always_ff @(posedge clk_i or negedge rst_ni) begin
    if (!rst_ni) awake_q <= '1;
    else awake_q <= busy ? '1 : awake_q >> 1;
  end

  npu_clock_gate u_engine_gate (
    .clk_i,
    .enable_i(busy || awake_q[0] || pending_i),
    .clk_o   (engine_clk_o)
  );

  npu_clock_gate u_array_gate (
    .clk_i,
    .enable_i(busy || awake_q[0]),
    .clk_o   (array_clk_o)
  );

endmodule
