// Connects the bench to the pins of a Verilated NPU.
#include "npu.h"

#include <cstring>

#include "Vnpu.h"
#if NPU_PROBE
#include "probe.h"
#endif

static Vnpu *top;

void npu_create([[maybe_unused]] VerilatedVcdC *waves) {
  top = new Vnpu("npu");
#if VM_TRACE
  top->trace(waves, 99);
#endif
}

void npu_settle(const NpuInputs &in, NpuOutputs &out) {
  top->clk_i = 0;
  top->rst_ni = !in.reset;
  top->ctrl_req_i = in.req;
  top->ctrl_we_i = in.we;
  top->ctrl_be_i = in.be;
  top->ctrl_addr_i = in.addr;
  top->ctrl_wdata_i = in.wdata;
  top->m_axi_arready_i = in.arready;
  top->m_axi_awready_i = in.awready;
  top->m_axi_wready_i = in.wready;
  top->m_axi_bvalid_i = in.bvalid;
  top->m_axi_bresp_i = 0;
  top->m_axi_rvalid_i = in.rvalid;
  top->m_axi_rlast_i = in.rlast;
  top->m_axi_rresp_i = 0;
  std::memcpy(&top->m_axi_rdata_i, in.rdata, sizeof top->m_axi_rdata_i);
  top->eval();
#if NPU_PROBE
  static Probe probe;
  probe.observe(in.measured);
#endif

  out.arvalid = top->m_axi_arvalid_o;
  out.ar = {top->m_axi_araddr_o, top->m_axi_arlen_o, top->m_axi_arsize_o, top->m_axi_arburst_o};
  out.awvalid = top->m_axi_awvalid_o;
  out.aw = {top->m_axi_awaddr_o, top->m_axi_awlen_o, top->m_axi_awsize_o, top->m_axi_awburst_o};
  out.wvalid = top->m_axi_wvalid_o;
  std::memcpy(out.w.data, &top->m_axi_wdata_o, sizeof top->m_axi_wdata_o);
  std::memcpy(out.w.strobes, &top->m_axi_wstrb_o, sizeof top->m_axi_wstrb_o);
  out.w.last = top->m_axi_wlast_o;
  out.bready = top->m_axi_bready_o;
  out.rready = top->m_axi_rready_o;
  out.pending = top->pending_o;
  out.running = top->running_o;
  out.moving = top->moving_o;
  out.done = top->done_o;
  out.fault = top->fault_o;
}

void npu_edge(NpuOutputs &out) {
  top->clk_i = 1;
  top->eval();
  out.gnt = top->ctrl_gnt_o;
  out.rvalid = top->ctrl_rvalid_o;
  out.err = top->ctrl_err_o;
  out.rdata = top->ctrl_rdata_o;
}
