// Copies elements between sizes. Each is zero-extended or cut.
#pragma once

#include "simd.h"

constexpr u32 kOverrun = 64;

// Calls `use` with a value of the unsigned type that has so many bytes.
template <class Use>
HOT void with_type(u32 bytes, Use use) {
  if (bytes == 1) [[clang::always_inline]] use(u8());
  else if (bytes == 4) [[clang::always_inline]] use(u32());
  else if (bytes == 8) [[clang::always_inline]] use(u64());
  else [[clang::always_inline]] use(uint16_t());
}

template <class To, class From, u32 Width = 1>
HOT void copy(void *to, const void *from) {
  Simd<From, Width> given;
  __builtin_memcpy(&given, from, sizeof given);
  Simd<To, Width> made = resized<To, Width>(given);
  __builtin_memcpy(to, &made, sizeof made);
}

// Both sides are contiguous.
template <class To, class From>
HOT void copy(void *to, const void *from, u32 count) {
  To *target = static_cast<To *>(to);
  const From *source = static_cast<const From *>(from);
  for (; count >= 8; count -= 8, target += 8, source += 8) copy<To, From, 8>(target, source);
  while (count--) copy<To, From>(target++, source++);
}

// Copies at least one byte, and may go on for almost `kOverrun` more than were asked for.
HOT void overrun(void *to, const void *from, u32 bytes) {
  u32 n = 0;
  do copy<u8, u8, kOverrun>(static_cast<u8 *>(to) + n, static_cast<const u8 *>(from) + n);
  while ((n += kOverrun) < bytes);
}

// Elements of `bytes` bytes that lie `step` bytes apart.
struct Cells {
  void *at;
  u32 bytes, step;
};

inline void convert(const Cells to, const Cells from, u32 count) {
  with_type(to.bytes, [&](auto made) {
    with_type(from.bytes, [&](auto given) {
      u8 *target = static_cast<u8 *>(to.at), *source = static_cast<u8 *>(from.at);
      for (; count--; target += to.step, source += from.step)
        copy<decltype(made), decltype(given)>(target, source);
    });
  });
}
