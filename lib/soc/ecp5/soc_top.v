// The system on an ECP5: its PLL, its reset and its pads.
module soc_top (
`ifdef SOC_SDRAM
  output wire        sdram_clock,
  output wire        sdram_cke,
  output wire        sdram_cs_n,
  output wire        sdram_ras_n,
  output wire        sdram_cas_n,
  output wire        sdram_we_n,
  output wire [1:0]  sdram_ba,
  output wire [`SOC_SDRAM_ROW_BITS-1:0] sdram_a,
  output wire [1:0]  sdram_dqm,
  inout  wire [15:0] sdram_dq,
`endif
`ifdef SOC_PULL_UPS
  input  wire [`SOC_PULL_UPS-1:0] pull_up,  // A pin that is no port would be pulled down.
`endif
  input  wire        clock,
  input  wire        serial_rx,
  output wire        serial_tx
);

  wire clk, feedback, locked;

  // The loop closes through CLKOP, so the divider of CLKOS can change after routing.
  // If CLKOP goes nowhere, nextpnr bypasses the PLL at every output whose multiplexer is not named.
  (* ICP_CURRENT = "12", LPF_RESISTOR = "8", MFG_ENABLE_FILTEROPAMP = "1", MFG_GMCREF_SEL = "2" *)
  EHXPLLL #(
    .FEEDBK_PATH    ("INT_OP"),
    .CLKI_DIV       (1),
    .CLKFB_DIV      (1),
    .OUTDIVIDER_MUXA("DIVA"),
    .CLKOP_ENABLE   ("ENABLED"),
    .CLKOP_DIV      (`SOC_MULTIPLIER),
    .CLKOP_CPHASE   (`SOC_MULTIPLIER - 1),
    .OUTDIVIDER_MUXB("DIVB"),
    .CLKOS_ENABLE   ("ENABLED"),
    .CLKOS_DIV      (`SOC_DIVIDER),
    .CLKOS_CPHASE   (`SOC_DIVIDER - 1)
  ) u_pll (
    .CLKI        (clock),
    .CLKFB       (feedback),
    .CLKINTFB    (feedback),
    .CLKOS       (clk),
    .LOCK        (locked),
    .RST         (1'b0),
    .STDBY       (1'b0),
    .PHASESEL0   (1'b0),
    .PHASESEL1   (1'b0),
    .PHASEDIR    (1'b1),
    .PHASESTEP   (1'b1),
    .PHASELOADREG(1'b1),
    .PLLWAKESYNC (1'b0),
    .ENCLKOP     (1'b0)
  );

  reg [7:0] locked_q = 8'd0;

  always @(posedge clk) locked_q <= {locked_q[6:0], locked};

`ifdef SOC_SDRAM
  wire drive;
  wire [15:0] data_out, data_in;

  assign {sdram_cke, sdram_cs_n} = 2'b10;

  ODDRX1F u_sdram_clock (.SCLK(clk), .RST(1'b0), .D0(1'b0), .D1(1'b1), .Q(sdram_clock));

  genvar i;
  for (i = 0; i < 16; i = i + 1) begin : gen_pad
    TRELLIS_IO #(.DIR("BIDIR")) u_pad (.B(sdram_dq[i]), .I(data_out[i]), .T(!drive), .O(data_in[i]));
  end
`endif

  soc_system u_system (
`ifdef SOC_SDRAM
    .sdram_command_no({sdram_ras_n, sdram_cas_n, sdram_we_n}),
    .sdram_bank_o    (sdram_ba),
    .sdram_address_o (sdram_a),
    .sdram_mask_o    (sdram_dqm),
    .sdram_drive_o   (drive),
    .sdram_data_o    (data_out),
    .sdram_data_i    (data_in),
`else
    .sdram_data_i    (16'd0),
`endif
    .clk_i           (clk),
    .compute_clk_i   (clk),
    .rst_ni          (locked_q[7]),
    .rx_i            (serial_rx),
    .tx_o            (serial_tx)
  );

endmodule
