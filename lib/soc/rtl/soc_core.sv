// The control core: Ibex in lowRISC's small configuration, with its registers in LUT RAM. The test
// bench's faster one would set the clock. Do not mix the two: with a writeback stage but no
// branch-target adder, a branch behind a slow load or store goes astray.
module soc_core
  import soc_params_pkg::*, soc_pkg::*;
(
  input  logic        clk_i,
  input  logic        rst_ni,

  output request_t    fetch_o,
  input  logic        fetch_ready_i,
  input  response_t   fetch_response_i,

  output request_t    data_o,
  input  logic        data_ready_i,
  input  response_t   data_response_i
);

  logic rf_we;
  logic [4:0] rf_raddr_a, rf_raddr_b, rf_waddr;
  logic [31:0] rf_rdata_a, rf_rdata_b, rf_wdata;

  assign {fetch_o.write, fetch_o.strobes, fetch_o.data} = '0;

  // The outputs that are left out serve the cache, debug and security features.
  ibex_core u_ibex (
    .clk_i,
    .rst_ni,
    .hart_id_i         ('0),
    .boot_addr_i       (BootAddress),
    .instr_req_o       (fetch_o.valid),
    .instr_gnt_i       (fetch_o.valid && fetch_ready_i),
    .instr_rvalid_i    (fetch_response_i.valid),
    .instr_addr_o      (fetch_o.address),
    .instr_rdata_i     (fetch_response_i.data),
    .instr_err_i       (fetch_response_i.error),
    .data_req_o        (data_o.valid),
    .data_gnt_i        (data_ready_i),
    .data_rvalid_i     (data_response_i.valid),
    .data_we_o         (data_o.write),
    .data_be_o         (data_o.strobes),
    .data_addr_o       (data_o.address),
    .data_wdata_o      (data_o.data),
    .data_rdata_i      (data_response_i.data),
    .data_err_i        (data_response_i.error),
    .rf_raddr_a_o      (rf_raddr_a),
    .rf_raddr_b_o      (rf_raddr_b),
    .rf_waddr_wb_o     (rf_waddr),
    .rf_we_wb_o        (rf_we),
    .rf_wdata_wb_ecc_o (rf_wdata),
    .rf_rdata_a_ecc_i  (rf_rdata_a),
    .rf_rdata_b_ecc_i  (rf_rdata_b),
    .ic_tag_rdata_i    ('{default: '0}),
    .ic_data_rdata_i   ('{default: '0}),
    .ic_scr_key_valid_i(1'b0),
    .irq_software_i    (1'b0),
    .irq_timer_i       (1'b0),
    .irq_external_i    (1'b0),
    .irq_fast_i        ('0),
    .irq_nm_i          (1'b0),
    .debug_req_i       (1'b0),
    .fetch_enable_i    (ibex_pkg::IbexMuBiOn)
  );

  logic [31:0] registers_q[32];

  assign rf_rdata_a = rf_raddr_a == '0 ? '0 : registers_q[rf_raddr_a];
  assign rf_rdata_b = rf_raddr_b == '0 ? '0 : registers_q[rf_raddr_b];

  always_ff @(posedge clk_i) if (rf_we) registers_q[rf_waddr] <= rf_wdata;

endmodule
