// Drives main memory's AXI4 slave with good and bad masters, and prints what it did.
#include <cstdio>

#include "memory.h"

constexpr uint32_t kBase = MAIN_MEMORY;

// `master` sets the outputs for each cycle, and may look at the inputs.
template <class Master>
static void play(Master master, bool stress = false) {
  Memory memory(1 << 16);
  AxiSlave slave(memory, 8, 20, Chance(stress, 1));
  NpuInputs in{};
  try {
    for (uint64_t now = 0; now < 100; now++) {
      NpuOutputs out{};
      out.rready = out.bready = true;
      slave.drive(in, now);
      master(now, in, out, memory.at(kBase, 16));
      slave.sample(in, out, now);
    }
  } catch (const Stop &stop) {
    std::printf("%s", stop.detail);
  }
  std::puts("");
}

static void read_once(Burst burst) {
  play([&](uint64_t now, auto &, auto &out, auto) { out.arvalid = now == 0, out.ar = burst; });
}

static void write_once(Burst burst, uint8_t strobes) {
  play([&](uint64_t now, auto &, auto &out, auto) {
    out.awvalid = out.wvalid = now == 0, out.aw = burst, out.w = {{}, {strobes}, true};
  });
}

int main() {
  std::printf("read beats in cycles");
  play([](uint64_t now, auto &in, auto &out, auto) {
    out.arvalid = now < 2, out.ar = {kBase, 1, 3, 1};
    if (in.rvalid) std::printf(" %d", (int)now);
  });
  play([](uint64_t now, auto &in, auto &out, const uint8_t *bytes) {
    out.wvalid = now == 0, out.w = {{7, 7, 7, 7}, {0b0110}, true};  // the data come first
    out.awvalid = now == 1, out.aw = {kBase + 1, 0, 3, 1};
    if (!in.bvalid) return;
    std::printf("write response in cycle %d, bytes", (int)now);
    for (int i = 0; i < 4; i++) std::printf(" %d", bytes[i]);
  });
  read_once({kBase + 4088, 1, 3, 1});
  read_once({kBase, 1, 3, 2});
  read_once({kBase, 0, 4, 1});
  write_once({kBase, 1, 3, 1}, 0xff);
  write_once({kBase + 4, 0, 3, 1}, 0xff);
  auto restless = [](uint64_t now, auto &, auto &out, auto) {
    out.arvalid = true, out.ar = {kBase + 8 * (uint32_t)now, 0, 3, 1};
  };
  play(restless, true);
}
