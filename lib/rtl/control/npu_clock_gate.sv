// Stops a clock. Replace it with your library's integrated clock gate, which must pass a rising
// edge if `enable_i` was high just before it. This one passes every edge, as an FPGA wants: the
// NPU does the same with either.
module npu_clock_gate (
  input  logic clk_i,
  input  logic enable_i,
  output logic clk_o
);

  logic unused;
  assign unused = enable_i;
  assign clk_o  = clk_i;

endmodule
