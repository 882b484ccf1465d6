// An instruction-level model of one Snitch core with SSR and FREP. Prints one JSON object.
//
//   model ENTRY MAX_CYCLES STRESS SEED DELAYS...
//
// The files `scratchpad` and `main` in the current folder are its memories, before and after.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cinttypes>
#include <cstdlib>

#include "core.h"

static Region mapped(const char *name, uint32_t base) {
  int file = open(name, O_RDWR);
  uint32_t size = lseek(file, 0, SEEK_END);
  void *data = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (data == MAP_FAILED) std::perror(name), std::exit(1);
  return {base, size, static_cast<uint8_t *>(data)};
}

int main(int argc, char **argv) {
  constexpr int kFirstDelay = 5, kDelays = sizeof(Delays) / sizeof(unsigned);
  constexpr Cycle kStartUpCycles = 1 << 24;
  if (argc != kFirstDelay + kDelays) return std::fputs("npu-run starts this\n", stderr), 2;
  auto number = [&](int i) { return std::strtoull(argv[i], nullptr, 10); };
  unsigned values[kDelays];
  for (int i = 0; i < kDelays; i++) values[i] = number(kFirstDelay + i);
  Delays delays;
  std::memcpy(&delays, values, sizeof delays);

  Machine m(delays, mapped("scratchpad", SCRATCHPAD), mapped("main", MAIN_MEMORY), number(3),
            number(4));
  Core core(m, number(1));
  const Cycle limit = number(2);
  try {
    for (;;) {
      m.tick();
      core.step();
      bool timed = core.called && !core.returned;
      if (m.now - core.called > limit + (timed ? 0 : kStartUpCycles)) throw Stop{"limit", 0, ""};
    }
  } catch (const Stop &stop) {
    Cycle cycles = (core.returned ? core.returned : m.now) - core.called + delays.call;
    std::printf("{\"stop\": \"%s\", \"value\": %u, \"why\": \"%s\", \"cycles\": %" PRIu64
                ", \"instructions\": %" PRIu64 ", \"fpu_operations\": %" PRIu64 "}\n",
                stop.kind, stop.value, stop.why.c_str(), cycles, core.instructions,
                core.fpu_operations);
  }
}
