// What the parts of the model share: the clock, the delays, the memories and the way to stop.
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstring>
#include <random>
#include <string>

using Cycle = uint64_t;

struct Stop {
  const char *kind;  // This is "exit", "assert", "limit" or "fault".
  uint32_t value;    // This is main's result, or the address of a message or of an instruction.
  std::string why;
};

template <typename... Values>
[[noreturn]] void fault(uint32_t pc, const char *format, Values... values) {
  char text[200];
  std::snprintf(text, sizeof text, format, values..., 0);
  throw Stop{"fault", pc, text};
}

// These are in cycles. simulation/snitch.py has the values, and where each comes from.
struct Delays {
  unsigned f64, f32, convert, move, load, main_memory, divide, multiply, offload, line_bytes, miss,
      call;
};

inline uint32_t bits(uint32_t word, unsigned high, unsigned low) {
  return word >> low & ((2u << (high - low)) - 1);
}

struct Region {
  uint32_t base, size;
  uint8_t *data;

  uint8_t *at(uint32_t address, uint32_t bytes) const {
    return uint64_t(address - base) + bytes <= size ? data + (address - base) : nullptr;
  }
};

class Machine {
 public:
  Cycle now = 0, progress = 0;  // An instruction was last issued at `progress`.
  const Delays delays;
  const Region scratchpad, main;

  Machine(Delays delays, Region scratchpad, Region main, bool stress, uint64_t seed)
      : delays(delays), scratchpad(scratchpad), main(main), stress_(stress), random_(seed) {}

  void tick() { now++, taken_ = 0; }

  bool stalls() { return stress_ && random_() % 4 == 0; }

  // A bank serves one access a cycle. The core, the FPU and stream 0 also share a port. Under
  // stress the scratchpad refuses requests at random, as it does when other cores win a bank.
  bool claim(uint32_t address, bool shared_port) {
    uint64_t wanted = uint64_t(shared_port) << kBanks;
    if (scratchpad.at(address, 1)) {
      if (stress_ && random_() % 100 < kRefusedPercent) return false;
      wanted |= uint64_t(1) << address / 8 % kBanks;
    }
    if (taken_ & wanted) return false;
    taken_ |= wanted;
    return true;
  }

  unsigned load_latency(uint32_t address) const {
    return scratchpad.at(address, 1) ? delays.load : delays.main_memory;
  }

  uint64_t load(uint32_t address, unsigned bytes, uint32_t pc) const {
    uint64_t value = 0;
    std::memcpy(&value, place(address, bytes, pc), bytes);
    return value;
  }

  void store(uint32_t address, unsigned bytes, uint64_t value, uint32_t pc) {
    std::memcpy(place(address, bytes, pc), &value, bytes);
  }

 private:
  static constexpr unsigned kBanks = 32, kRefusedPercent = 40, kLargestFrame = 1 << 16;

  uint8_t *place(uint32_t address, unsigned bytes, uint32_t pc) const {
    if (address % bytes) fault(pc, "an access of %u bytes at 0x%08x is misaligned", bytes, address);
    if (uint8_t *found = scratchpad.at(address, bytes)) return found;
    if (uint8_t *found = main.at(address, bytes)) return found;
    if (scratchpad.base - address <= kLargestFrame) fault(pc, "the stack overflowed");
    fault(pc, "there is no memory at 0x%08x", address);
  }

  const bool stress_;
  std::mt19937_64 random_;
  uint64_t taken_ = 0;
};
