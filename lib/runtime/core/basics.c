// What any compiled program may call. All of it is weak: a user's own definitions win.

#include <stddef.h>
#include <stdint.h>

#define WEAK __attribute__((weak))

typedef uint32_t __attribute__((may_alias)) word;

WEAK void npu_assert_failed(const char *message) {
  (void)message;
  __builtin_trap();
}

WEAK void *memset(void *destination, int value, size_t size) {
  uint8_t *to = destination, *end = to + size;
  if (size >= 8) {
    uint32_t four = (uint8_t)value * 0x01010101u;
    while ((uintptr_t)to % 4) *to++ = (uint8_t)value;
    for (uint8_t *stop = to + (size_t)(end - to) / 32 * 32; to != stop; to += 32) {
#pragma GCC unroll 8
      for (int i = 0; i < 8; i++) ((word *)to)[i] = four;
    }
    for (; end - to >= 4; to += 4) *(word *)to = four;
  }
  while (to != end) *to++ = (uint8_t)value;
  return destination;
}

// Copies upwards, and reads each byte before it writes over it, so memmove can use it too.
static void copy_up(uint8_t *to, const uint8_t *from, size_t size) {
  uint8_t *end = to + size;
  if (size >= 12) {
    while ((uintptr_t)to % 4) *to++ = *from++;
    unsigned skew = (uintptr_t)from % 4;
    if (skew) {
      // Each aligned word that is read holds at least one byte of the source, so none can fault.
      uint32_t low = *(const word *)(from - skew);
      for (; end - to >= 4; to += 4, from += 4) {
        uint32_t high = *(const word *)(from - skew + 4);
        *(word *)to = low >> 8 * skew | high << (32 - 8 * skew);
        low = high;
      }
    }
    for (uint8_t *stop = to + (size_t)(end - to) / 32 * 32; to != stop; to += 32, from += 32) {
      uint32_t words[8];  // Loading them all first hides the loads' latency.
#pragma GCC unroll 8
      for (int i = 0; i < 8; i++) words[i] = ((const word *)from)[i];
#pragma GCC unroll 8
      for (int i = 0; i < 8; i++) ((word *)to)[i] = words[i];
    }
    for (; end - to >= 4; to += 4, from += 4) *(word *)to = *(const word *)from;
  }
  while (to != end) *to++ = *from++;
}

WEAK void *memcpy(void *restrict destination, const void *restrict source, size_t size) {
  copy_up(destination, source, size);
  return destination;
}

WEAK void *memmove(void *destination, const void *source, size_t size) {
  if ((uintptr_t)destination - (uintptr_t)source >= size) {
    copy_up(destination, source, size);
  } else {
    while (size--) ((uint8_t *)destination)[size] = ((const uint8_t *)source)[size];
  }
  return destination;
}
