// The system on a Xilinx 7-series part: its clock and its reset.
module soc_top (
  input  wire clock,
  input  wire serial_rx,
  output wire serial_tx
);

  wire unbuffered, clk, feedback, locked;

  MMCME2_BASE #(
    .CLKIN1_PERIOD   (`SOC_CLOCK_NS),
    .CLKFBOUT_MULT_F (`SOC_MULTIPLIER),
    .CLKOUT0_DIVIDE_F(`SOC_DIVIDER)
  ) u_mmcm (
    .CLKIN1  (clock),
    .CLKFBIN (feedback),
    .CLKFBOUT(feedback),
    .CLKOUT0 (unbuffered),
    .LOCKED  (locked),
    .PWRDWN  (1'b0),
    .RST     (1'b0)
  );

  BUFG u_buffer (.I(unbuffered), .O(clk));

  (* ASYNC_REG = "true", SHREG_EXTRACT = "no" *) reg [7:0] locked_q = 8'd0;

  always @(posedge clk) locked_q <= {locked_q[6:0], locked};

  soc_system u_system (
    .clk_i        (clk),
    .compute_clk_i(clk),
    .rst_ni       (locked_q[7]),
    .rx_i         (serial_rx),
    .tx_o         (serial_tx),
    .sdram_data_i (16'd0)
  );

endmodule
