// What all parts of the model share. The model uses no C++ library, so Zig's Clang alone builds it.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "described.h"  // simulation/model/library.py writes the register map and `Sizes` there.

using u8 = uint8_t;
using u32 = uint32_t;
using u64 = uint64_t;
using Cycle = uint64_t;

#define EACH(i, count) for (u32 i = 0, i##_end = (count); i < i##_end; i++)

// What runs in most cycles is inlined into one loop, and what runs once for a job stays out of it.
#define INLINED __attribute__((always_inline))
#define HOT inline INLINED
#define COLD __attribute__((noinline))

inline void *operator new(size_t, void *place) { return place; }

template <class T>
HOT constexpr T least(T a, T b) {
  return a < b ? a : b;
}

template <class T>
HOT constexpr T most(T a, T b) {
  return a < b ? b : a;
}

inline bool hits(u32 offset, u32 first, u32 count) { return offset - first < 4 * count; }

constexpr u32 kUnits = 4, kLongestRow = 4096;
constexpr Cycle kNever = ~Cycle(0);

struct Machine {
  const Sizes sizes;
  Report &report;
  u8 *memory, *arena, *scratchpad;
  Cycle now = 0, stirred_until = 0;

  Machine(const Sizes &given, Report &report, u8 *memory, u8 *arena)
      : sizes(given), report(report), memory(memory), arena(arena) {
    // Every address has memory behind it, so a stream that faults does no harm before the run ends.
    scratchpad = make<u8>(sizes.scratchpad_bytes);
    this->arena = scratchpad + sizes.address_mask + 1 + kLongestRow;
  }

  // Gives zeros. An arena serves run after run, because fresh pages cost more than a short run.
  template <class T>
  T *make(size_t count) {
    const size_t bytes = (count * sizeof(T) + 63) / 64 * 64;
    T *made = static_cast<T *>(__builtin_memset(arena, 0, bytes));
    arena += bytes;
    return made;
  }

  // Says that a job has come, gone or moved on to another block. In most cycles none does, and then
  // nobody looks at flags or queues, and a store that has stalled is not tried again.
  void stir() { stirred_until = now + 2; }
  bool stirred() const { return now <= stirred_until; }

  // Ends the run after this cycle. simulation/stops.py words the message.
  void stop(const char *kind, u32 value = 0, const char *detail = "") {
    if (!report.stop) report.stop = kind, report.value = value, report.detail = detail;
  }

  HOT void fault_if(bool happened, u32 bit) {
    if (__builtin_expect(happened, false)) report.faults |= 1u << bit, stop("fault");
  }

  // The result is null unless all of the range is in main memory.
  u8 *in_memory(u32 address, u32 count) const {
    u64 offset = address - MAIN_MEMORY;
    return offset + count <= sizes.memory_bytes ? memory + offset : nullptr;
  }

  bool in_scratchpad(u32 address) const { return address - sizes.base < sizes.scratchpad_bytes; }

  // Cuts an address to the bits that the hardware keeps. An access outside is a fault.
  u32 placed(u32 address, u32 count) {
    address &= sizes.address_mask;
    if (address + count <= sizes.scratchpad_bytes) return address;
    fault_if(true, NPU_FAULT_POINTER);
    return 0;
  }

  bool fits_bound(u32 count) const { return (count - 1) >> sizes.bound_bits == 0; }
};

// A block of the NPU.
struct Part {
  Machine &m_;
  const Sizes &npu = m_.sizes;

  explicit Part(Machine &m) : m_(m) {}
};

// A FIFO of entries that may each own a buffer. Its users keep it within `capacity`.
template <class T>
class Ring {
 public:
  u32 head = 0, tail = 0;

  Ring(Machine &m, u32 capacity)
      : mask_(~0u >> __builtin_clz(capacity)), items_(m.make<T>(mask_ + 1)) {}

  u32 places() const { return mask_ + 1; }
  u32 size() const { return tail - head; }
  T &operator[](u32 number) { return items_[number & mask_]; }
  T &front() { return (*this)[head]; }
  T &push() { return (*this)[tail++]; }
  T &pop() { return (*this)[head++]; }

 private:
  u32 mask_;
  T *items_;
};

// A ring of buffers that each hold `count` elements.
template <class T>
inline Ring<T *> buffers(Machine &m, u32 capacity, u32 count) {
  Ring<T *> ring(m, capacity);
  EACH(n, ring.places()) ring[n] = m.make<T>(count);
  return ring;
}
