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

inline void *operator new(size_t, void *place) { return place; }

template <class T>
inline T least(T a, T b) {
  return a < b ? a : b;
}

template <class T>
inline T most(T a, T b) {
  return a < b ? b : a;
}

inline bool hits(u32 offset, u32 first, u32 count) { return offset - first < 4 * count; }

constexpr u32 kUnits = 4;
constexpr u32 kSlack = 16;  // A copy may run so many bytes past the end of any buffer.

struct Machine {
  const Sizes &sizes;
  Report &report;
  u8 *memory, *arena;  // Both start as zeros.
  u8 *scratchpad = make<u8>(sizes.scratchpad_bytes);
  Cycle now = 0;

  template <class T>
  T *make(size_t count) {
    T *made = reinterpret_cast<T *>(arena);
    arena += (count * sizeof(T) + kSlack + 63) / 64 * 64;
    return made;
  }

  // Ends the run after this cycle. simulation/stops.py words the message.
  void stop(const char *kind, u32 value = 0, const char *detail = "") {
    if (!report.stop) report.stop = kind, report.value = value, report.detail = detail;
  }

  void fault_if(bool happened, u32 bit) {
    if (happened) report.faults |= 1u << bit, stop("fault");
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

// Elements of `bytes` bytes that lie `step` bytes apart.
struct Cells {
  void *at;
  u32 bytes, step;
};

template <class To, class From>
inline void convert(const Cells &to, const Cells &from, u32 count) {
  u8 *target = static_cast<u8 *>(to.at), *source = static_cast<u8 *>(from.at);
  const u32 to_step = to.step, from_step = from.step;
  for (; count--; target += to_step, source += from_step) {
    From given;
    __builtin_memcpy(&given, source, sizeof given);
    To made = given;
    __builtin_memcpy(target, &made, sizeof made);
  }
}

template <class To>
inline void convert(const Cells &to, const Cells &from, u32 count) {
  if (from.bytes == 1) return convert<To, u8>(to, from, count);
  if (from.bytes == 4) return convert<To, u32>(to, from, count);
  if (from.bytes == 8) return convert<To, u64>(to, from, count);
  convert<To, uint16_t>(to, from, count);
}

// Copies elements, each zero-extended or cut.
inline void convert(const Cells &to, const Cells &from, u32 count) {
  if (to.bytes == 1) return convert<u8>(to, from, count);
  if (to.bytes == 4) return convert<u32>(to, from, count);
  if (to.bytes == 8) return convert<u64>(to, from, count);
  convert<uint16_t>(to, from, count);
}

inline Cells wide(u64 *at) { return {at, 8, 8}; }
