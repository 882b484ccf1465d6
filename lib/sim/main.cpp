// Runs firmware on the platform and prints what happened as one JSON object.
//
//   simulator MEMORY_BYTES BUS_BYTES LATENCY SEED MAX_CYCLES WAVES [+stress] < commands
//
// Before the run:  load ADDRESS SIZE    takes the next bytes of memory.in
// After it:        dump ADDRESS SIZE    adds them to memory.out
//                  read ADDRESS 4       adds an NPU register, or null, to "registers"
#include <cinttypes>
#include <cstdio>

#include "platform.h"

struct Command {
  char verb[8];
  uint32_t address, size;
};

static std::vector<Command> read_commands() {
  std::vector<Command> commands;
  for (Command c; std::scanf("%7s %" SCNu32 " %" SCNu32, c.verb, &c.address, &c.size) == 3;) {
    commands.push_back(c);
  }
  return commands;
}

static void transfer(const std::vector<Command> &commands, Memory &memory, bool load) {
  FILE *file = load ? std::fopen("memory.in", "rb") : std::fopen("memory.out", "wb");
  bool fine = file;
  for (const Command &c : commands) {
    if (!fine || std::strcmp(c.verb, load ? "load" : "dump")) continue;
    uint8_t *at = memory.at(c.address, c.size);
    if (!at) throw Stop{"host", 0, "the firmware does not fit in main memory"};
    fine = (load ? std::fread(at, 1, c.size, file) : std::fwrite(at, 1, c.size, file)) == c.size;
  }
  if (!fine || std::fclose(file)) throw Stop{"host", 0, "its temporary files cannot be written"};
}

static void report(const Stop &stop, Platform &p, const std::vector<Command> &commands) {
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
  for (const Command &c : commands) {
    if (std::strcmp(c.verb, "read")) continue;
    uint32_t value = 0;
    bool known = p.read_register(c.address, value);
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
  std::vector<Command> commands = read_commands();
  try {
    Platform platform(settings);
    transfer(commands, platform.memory, true);
    try {
      platform.run();
    } catch (const Stop &stop) {
      transfer(commands, platform.memory, false);
      report(stop, platform, commands);
    }
  } catch (const Stop &stop) {
    return std::fprintf(stderr, "%s\n", stop.detail), 1;
  }
}
