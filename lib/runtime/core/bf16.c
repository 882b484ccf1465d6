// LLVM carries a bf16 through a branch as a float, and narrows it again with this. Zig lacks it.

#include <stdint.h>

__bf16 __truncsfbf2(float x) {
  union { float value; uint32_t bits; } wide = {x};
  uint32_t rounding = wide.bits << 1 > 0xFF000000 ? 0 : 0x7FFF + (wide.bits >> 16 & 1);
  union { uint16_t bits; __bf16 value; } narrow = {(wide.bits + rounding) >> 16};
  return narrow.value;
}
