// Runs firmware on the platform and prints what happened as one JSON object.
//
//   simulator MEMORY_BYTES BUS_BYTES LATENCY SEED MAX_CYCLES WAVES [+stress] < addresses
//
// Main memory is the file `main`. After the run, "registers" gets the NPU's register at each of the
// addresses, or null.
#include <cinttypes>
#include <cstdio>

#include "platform.h"

static std::vector<uint32_t> read_addresses() {
  std::vector<uint32_t> addresses;
  for (uint32_t address; std::scanf("%" SCNu32, &address) == 1;) addresses.push_back(address);
  return addresses;
}

static void report(const Stop &stop, Platform &p, const std::vector<uint32_t> &addresses) {
  std::printf("{\"stop\": \"%s\", \"value\": %u, ", stop.kind, stop.value);
  std::printf("\"detail\": \"%s\", ", stop.detail);
  std::printf("\"pc\": %u, \"trap_value\": %u, ", p.trap_pc ? p.trap_pc : p.pc(), p.trap_value);
  std::printf("\"pending\": %u, \"running\": %u, ", p.npu.pending, p.npu.running);
  std::printf("\"cycles\": %" PRIu64 ", ", (p.returned ? p.returned : p.now) - p.called);

  std::printf("\"message\": \"");  // It goes out in hex, which needs no escapes.
  for (uint32_t at = stop.value; !std::strcmp(stop.kind, "assert") && p.memory.at(at, 1); at++) {
    if (!*p.memory.at(at, 1)) break;
    std::printf("%02x", *p.memory.at(at, 1));
  }
  const char *comma = "";
  std::printf("\", \"spans\": [");
  for (const Span &s : p.spans) {
    if (s.start < p.called) continue;
    std::printf("%s[%u, %" PRIu64 ", %" PRIu64 ", %" PRIu64 "]", comma, s.unit, s.start - p.called,
                s.end - p.called, s.moving);
    comma = ", ";
  }
  comma = "";
  std::printf("], \"registers\": [");
  for (uint32_t address : addresses) {
    uint32_t value = 0;
    bool known = p.read_register(address, value);
    std::printf(known ? "%s%u" : "%snull", comma, value);
    comma = ", ";
  }
  std::printf("]}\n");
}

int main(int argc, char **argv) {
  if (argc < 7) return std::fputs("npu-run starts this program\n", stderr), 2;
  auto number = [&](int i) { return std::strtoull(argv[i], nullptr, 10); };
  Settings settings{(uint32_t)number(1), (uint32_t)number(2), (uint32_t)number(3), argc > 7,
                    number(4), number(5), argv[6]};
  VerilatedContext &context = *Verilated::defaultContextp();
  context.threads(1);
  context.commandArgs(argc, argv);
  context.randReset(settings.stress ? 2 : 0);
  context.randSeed(settings.seed % 0x7fffffff + 1);  // A seed of 0 would mean the clock.
  context.traceEverOn(VM_TRACE);
  std::vector<uint32_t> addresses = read_addresses();
  try {
    Platform platform(settings);
    try {
      platform.run();
    } catch (const Stop &stop) {
      report(stop, platform, addresses);
    }
  } catch (const Stop &stop) {
    return std::fprintf(stderr, "%s\n", stop.detail), 1;
  }
}
