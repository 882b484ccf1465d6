// The model's entry points, which simulation/model/machine.py calls.
#include "core.h"

struct Platform {
  Machine m;
  Npu *npu;
  Core core;

  Platform(const Sizes &sizes, const StreamerSizes *streamers, Report &report, u8 *memory,
           u8 *arena)
      : m(sizes, report, memory, arena),
        npu(sizes.banks ? new (m.make<Npu>(1)) Npu(m, streamers) : nullptr),
        core(m, npu) {}
};

extern "C" {

// Everything lives in `arena`, so there is nothing to free.
Platform *model_create(const Sizes *sizes, const StreamerSizes *streamers, Report *report,
                       u8 *memory, u8 *arena) {
  arena = __builtin_align_up(arena, 64);
  return new (__builtin_memset(arena, 0, sizeof(Platform))) Platform(
      *sizes, streamers, *report, memory, __builtin_align_up(arena + sizeof(Platform), 64));
}

// Runs until the cycle `until`, a stop, a job that needs a new datapath, or a full list of spans.
void model_run(Platform *platform, Cycle until) {
  auto &[m, npu, core] = *platform;
  Report &report = m.report;
  for (; m.now < until && !report.stop && !report.needed_unit; m.now++) {
    if (report.span_count + kUnits > MOST_SPANS) break;
    core.step(m.sizes.banks && !npu->idle() && npu->step());
  }
  report.now = m.now;
  report.pc = core.trapped_at ?: core.pc;
  if (npu) report.pending = npu->pending(), report.running = npu->running();
}

void model_supply(Platform *platform, void *datapath) {
  Report &report = platform->m.report;
  platform->npu->engine(report.needed_unit).supply(datapath), report.needed_unit = 0;
}
}
