// The NPU with standard ports: an AXI4-Lite slave for control, an AXI4 master, and an interrupt.
//
// The slave takes offsets in the NPU's window. Firmware gives the NPU whole addresses, so the
// core must find that window at ScratchpadBase.
module npu_axi_lite
  import npu_params_pkg::*;
#(
  parameter int unsigned IdBits = 1,        // Every burst has id 0.
  parameter logic [3:0]  Cache  = 4'b0011,  // This means normal, bufferable, not cacheable.
  parameter logic [2:0]  Prot   = 3'b010,   // This means unprivileged, non-secure data.
  parameter logic [3:0]  Qos    = 4'b0000
) (
  input  logic                  aclk,
  input  logic                  aresetn,

  input  logic                  s_axi_control_awvalid,
  output logic                  s_axi_control_awready,
  input  logic [WindowBits-1:0] s_axi_control_awaddr,
  input  logic [2:0]            s_axi_control_awprot,
  input  logic                  s_axi_control_wvalid,
  output logic                  s_axi_control_wready,
  input  logic [31:0]           s_axi_control_wdata,
  input  logic [3:0]            s_axi_control_wstrb,
  output logic                  s_axi_control_bvalid,
  input  logic                  s_axi_control_bready,
  output logic [1:0]            s_axi_control_bresp,
  input  logic                  s_axi_control_arvalid,
  output logic                  s_axi_control_arready,
  input  logic [WindowBits-1:0] s_axi_control_araddr,
  input  logic [2:0]            s_axi_control_arprot,
  output logic                  s_axi_control_rvalid,
  input  logic                  s_axi_control_rready,
  output logic [31:0]           s_axi_control_rdata,
  output logic [1:0]            s_axi_control_rresp,

  output logic                  m_axi_awvalid,
  input  logic                  m_axi_awready,
  output logic [IdBits-1:0]     m_axi_awid,
  output logic [31:0]           m_axi_awaddr,
  output logic [7:0]            m_axi_awlen,
  output logic [2:0]            m_axi_awsize,
  output logic [1:0]            m_axi_awburst,
  output logic                  m_axi_awlock,
  output logic [3:0]            m_axi_awcache,
  output logic [2:0]            m_axi_awprot,
  output logic [3:0]            m_axi_awqos,
  output logic                  m_axi_wvalid,
  input  logic                  m_axi_wready,
  output logic [8*BusBytes-1:0] m_axi_wdata,
  output logic [BusBytes-1:0]   m_axi_wstrb,
  output logic                  m_axi_wlast,
  input  logic                  m_axi_bvalid,
  output logic                  m_axi_bready,
  input  logic [IdBits-1:0]     m_axi_bid,
  input  logic [1:0]            m_axi_bresp,
  output logic                  m_axi_arvalid,
  input  logic                  m_axi_arready,
  output logic [IdBits-1:0]     m_axi_arid,
  output logic [31:0]           m_axi_araddr,
  output logic [7:0]            m_axi_arlen,
  output logic [2:0]            m_axi_arsize,
  output logic [1:0]            m_axi_arburst,
  output logic                  m_axi_arlock,
  output logic [3:0]            m_axi_arcache,
  output logic [2:0]            m_axi_arprot,
  output logic [3:0]            m_axi_arqos,
  input  logic                  m_axi_rvalid,
  output logic                  m_axi_rready,
  input  logic [IdBits-1:0]     m_axi_rid,
  input  logic [8*BusBytes-1:0] m_axi_rdata,
  input  logic [1:0]            m_axi_rresp,
  input  logic                  m_axi_rlast,

  // FPGA tools look for this name, which some C++ compilers reserve.
  // verilator lint_off SYMRSVDWORD
  output logic                  interrupt
  // verilator lint_on SYMRSVDWORD
);

  logic req, we, gnt, rvalid, err;
  logic [3:0] be;
  logic [WindowBits-1:0] offset;
  logic [31:0] wdata, rdata;

  npu_axi_lite_bridge #(
    .AddrBits(WindowBits)
  ) u_bridge (
    .clk_i      (aclk),
    .rst_ni     (aresetn),
    .aw_valid_i (s_axi_control_awvalid),
    .aw_ready_o (s_axi_control_awready),
    .aw_addr_i  (s_axi_control_awaddr),
    .w_valid_i  (s_axi_control_wvalid),
    .w_ready_o  (s_axi_control_wready),
    .w_data_i   (s_axi_control_wdata),
    .w_strobes_i(s_axi_control_wstrb),
    .b_valid_o  (s_axi_control_bvalid),
    .b_ready_i  (s_axi_control_bready),
    .b_resp_o   (s_axi_control_bresp),
    .ar_valid_i (s_axi_control_arvalid),
    .ar_ready_o (s_axi_control_arready),
    .ar_addr_i  (s_axi_control_araddr),
    .r_valid_o  (s_axi_control_rvalid),
    .r_ready_i  (s_axi_control_rready),
    .r_data_o   (s_axi_control_rdata),
    .r_resp_o   (s_axi_control_rresp),
    .req_o      (req),
    .we_o       (we),
    .be_o       (be),
    .addr_o     (offset),
    .wdata_o    (wdata),
    .gnt_i      (gnt),
    .rvalid_i   (rvalid),
    .rdata_i    (rdata),
    .err_i      (err)
  );

  logic [3:0] unused_pending, unused_running, unused_moving, unused_done;
  logic unused_fault, unused_inputs;

  npu_top u_npu (
    .clk_i          (aclk),
    .rst_ni         (aresetn),
    .ctrl_req_i     (req),
    .ctrl_we_i      (we),
    .ctrl_be_i      (be),
    .ctrl_addr_i    (ScratchpadBase | 32'(offset)),
    .ctrl_wdata_i   (wdata),
    .ctrl_gnt_o     (gnt),
    .ctrl_rvalid_o  (rvalid),
    .ctrl_rdata_o   (rdata),
    .ctrl_err_o     (err),
    .m_axi_awvalid_o(m_axi_awvalid),
    .m_axi_awready_i(m_axi_awready),
    .m_axi_awaddr_o (m_axi_awaddr),
    .m_axi_awlen_o  (m_axi_awlen),
    .m_axi_awsize_o (m_axi_awsize),
    .m_axi_awburst_o(m_axi_awburst),
    .m_axi_wvalid_o (m_axi_wvalid),
    .m_axi_wready_i (m_axi_wready),
    .m_axi_wdata_o  (m_axi_wdata),
    .m_axi_wstrb_o  (m_axi_wstrb),
    .m_axi_wlast_o  (m_axi_wlast),
    .m_axi_bvalid_i (m_axi_bvalid),
    .m_axi_bready_o (m_axi_bready),
    .m_axi_bresp_i  (m_axi_bresp),
    .m_axi_arvalid_o(m_axi_arvalid),
    .m_axi_arready_i(m_axi_arready),
    .m_axi_araddr_o (m_axi_araddr),
    .m_axi_arlen_o  (m_axi_arlen),
    .m_axi_arsize_o (m_axi_arsize),
    .m_axi_arburst_o(m_axi_arburst),
    .m_axi_rvalid_i (m_axi_rvalid),
    .m_axi_rready_o (m_axi_rready),
    .m_axi_rdata_i  (m_axi_rdata),
    .m_axi_rresp_i  (m_axi_rresp),
    .m_axi_rlast_i  (m_axi_rlast),
    .pending_o      (unused_pending),
    .running_o      (unused_running),
    .moving_o       (unused_moving),
    .done_o         (unused_done),
    .fault_o        (unused_fault),
    .interrupt_o    (interrupt)
  );

  assign {m_axi_awid, m_axi_awlock, m_axi_arid, m_axi_arlock} = '0;
  assign {m_axi_awcache, m_axi_awprot, m_axi_awqos} = {Cache, Prot, Qos};
  assign {m_axi_arcache, m_axi_arprot, m_axi_arqos} = {Cache, Prot, Qos};
  assign unused_inputs = ^{s_axi_control_awprot, s_axi_control_arprot, m_axi_bid, m_axi_rid};

endmodule
