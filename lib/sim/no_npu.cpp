// Where there is no NPU, an access to its addresses is a bus error.
#include "npu.h"

static bool requested;

void npu_create(VerilatedVcdC *) {}

void npu_settle(const NpuInputs &in, NpuOutputs &) { requested = in.req; }

void npu_edge(NpuOutputs &out) {
  out.gnt = true;
  out.rvalid = out.err = requested;
}
