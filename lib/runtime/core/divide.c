// 64-bit division that, like the core's own, ends for a divisor of zero. Zig's never would.

#include <stdint.h>

uint64_t __udivmoddi4(uint64_t a, uint64_t b, uint64_t *rest);

static uint64_t signed_as(int64_t sign, uint64_t x) { return sign < 0 ? -x : x; }

uint64_t __udivdi3(uint64_t a, uint64_t b) { return b ? __udivmoddi4(a, b, 0) : UINT64_MAX; }

uint64_t __umoddi3(uint64_t a, uint64_t b) {
  if (b) __udivmoddi4(a, b, &a);
  return a;
}

int64_t __divdi3(int64_t a, int64_t b) {
  return b ? (int64_t)signed_as(a ^ b, __udivdi3(signed_as(a, a), signed_as(b, b))) : -1;
}

int64_t __moddi3(int64_t a, int64_t b) {
  return (int64_t)signed_as(a, __umoddi3(signed_as(a, a), signed_as(b, b)));
}
