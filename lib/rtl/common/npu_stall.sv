// Random stalls for testing. The output is a constant 0 unless the design is built with
// NPU_SIMULATION and run with +stress.
module npu_stall #(
  // A stall starts in one cycle of `Period`, and lasts from 1 to `Longest` cycles.
  parameter int unsigned Period  = 8,
  parameter int unsigned Longest = 2
) (
  input  logic clk_i,
  output logic stall_o
);

`ifdef NPU_SIMULATION
  logic enabled;
  int unsigned left_q;

  initial begin
    enabled = $test$plusargs("stress") != 0;
    left_q  = 0;
  end

  always @(posedge clk_i) begin
    if (enabled) begin
      if (left_q != 0) left_q <= left_q - 1;
      else if ($urandom % Period == 0) left_q <= 1 + $urandom % Longest;
    end
  end

  assign stall_o = left_q != 0;
`else
  logic unused;
  assign unused  = ^{clk_i, Period, Longest};
  assign stall_o = 1'b0;
`endif

endmodule
