// The control core: Ibex with a one-cycle multiplier, a branch-target adder and a writeback stage.
//
// Each next_* input is what the core sees in the cycle after the coming edge. Registering them
// here leaves Verilator no logic to evaluate between edges.
module sim_core #(
  parameter logic [31:0] BootAddress = '0,
  parameter logic [31:0] NpuFirst    = '0,
  parameter logic [31:0] NpuLast     = '0
) (
  input  logic        clk_i,
  input  logic        rst_ni,

  output logic        fetch_o,  // A fetch is granted in this cycle.
  output logic [31:0] fetch_addr_o,
  input  logic        next_fetch_gnt_i,
  input  logic        next_fetch_rvalid_i,
  input  logic [31:0] next_fetch_rdata_i,
  input  logic        next_fetch_err_i,

  output logic        npu_req_o,
  output logic        memory_o,  // An access outside the NPU is granted in this cycle.
  output logic        data_we_o,
  output logic [3:0]  data_be_o,
  output logic [31:0] data_addr_o,
  output logic [31:0] data_wdata_o,
  input  logic        next_data_open_i,  // While this is low, any request is held back.
  input  logic        next_npu_gnt_i,
  input  logic        next_data_rvalid_i,
  input  logic [31:0] next_data_rdata_i,
  input  logic        next_data_err_i
);
  logic fetch_gnt_q, fetch_rvalid_q, fetch_err_q;
  logic data_open_q, npu_gnt_q, data_rvalid_q, data_err_q;
  logic [31:0] fetch_rdata_q, data_rdata_q;

  always_ff @(posedge clk_i) begin
    fetch_gnt_q    <= next_fetch_gnt_i;
    fetch_rvalid_q <= next_fetch_rvalid_i;
    fetch_rdata_q  <= next_fetch_rdata_i;
    fetch_err_q    <= next_fetch_err_i;
    data_open_q    <= next_data_open_i;
    npu_gnt_q      <= next_npu_gnt_i;
    data_rvalid_q  <= next_data_rvalid_i;
    data_rdata_q   <= next_data_rdata_i;
    data_err_q     <= next_data_err_i;
  end

  logic fetch_req, data_req, for_npu;
  assign for_npu   = data_addr_o >= NpuFirst && data_addr_o <= NpuLast;
  assign fetch_o   = fetch_req && fetch_gnt_q;
  assign npu_req_o = data_req && data_open_q && for_npu;
  assign memory_o  = data_req && data_open_q && !for_npu;

  logic rf_we;
  logic [4:0] rf_raddr_a, rf_raddr_b, rf_waddr;
  logic [31:0] rf_rdata_a, rf_rdata_b, rf_wdata;

  // The outputs that are left out serve the cache, debug and security features.
  ibex_core #(
    .RV32M          (ibex_pkg::RV32MSingleCycle),
    .BranchTargetALU(1'b1),
    .WritebackStage (1'b1)
  ) u_ibex (
    .clk_i,
    .rst_ni,
    .hart_id_i         ('0),
    .boot_addr_i       (BootAddress),
    .instr_req_o       (fetch_req),
    .instr_gnt_i       (fetch_o),
    .instr_rvalid_i    (fetch_rvalid_q),
    .instr_addr_o      (fetch_addr_o),
    .instr_rdata_i     (fetch_rdata_q),
    .instr_err_i       (fetch_err_q),
    .data_req_o        (data_req),
    .data_gnt_i        (memory_o || (npu_req_o && npu_gnt_q)),
    .data_rvalid_i     (data_rvalid_q),
    .data_we_o,
    .data_be_o,
    .data_addr_o,
    .data_wdata_o,
    .data_rdata_i      (data_rdata_q),
    .data_err_i        (data_err_q),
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

  ibex_register_file_ff u_registers (
    .clk_i,
    .rst_ni,
    .test_en_i       (1'b0),
    .dummy_instr_id_i(1'b0),
    .dummy_instr_wb_i(1'b0),
    .raddr_a_i       (rf_raddr_a),
    .rdata_a_o       (rf_rdata_a),
    .raddr_b_i       (rf_raddr_b),
    .rdata_b_o       (rf_rdata_b),
    .waddr_a_i       (rf_waddr),
    .wdata_a_i       (rf_wdata),
    .we_a_i          (rf_we)
  );
endmodule
