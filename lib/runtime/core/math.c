// The math functions that no PE has, under names that LLVM does not know. This file and the libm
// behind it are built for the core and for the host, so that both compute the same bits.

#include <stdint.h>

#define UNARY(name)                                                \
  float name##f(float);                                            \
  double name(double);                                             \
  float npu_math_##name##f(float x) { return name##f(x); }         \
  double npu_math_##name(double x) { return name(x); }

#define BINARY(name)                                                    \
  float name##f(float, float);                                          \
  double name(double, double);                                          \
  float npu_math_##name##f(float x, float y) { return name##f(x, y); }  \
  double npu_math_##name(double x, double y) { return name(x, y); }

UNARY(tan) UNARY(asin) UNARY(acos) UNARY(atan) BINARY(atan2)
UNARY(sinh) UNARY(cosh) UNARY(asinh) UNARY(atanh)
UNARY(erfc) UNARY(cbrt) BINARY(pow)

// Zig's port of acosh goes wrong on some negative numbers.
float acoshf(float);
double acosh(double);

float npu_math_acoshf(float x) { return x < 1 ? __builtin_nanf("") : acoshf(x); }
double npu_math_acosh(double x) { return x < 1 ? __builtin_nan("") : acosh(x); }

// Returns a float that rounds to any narrower type as `x` itself would.
float npu_math_round_to_odd(double x) {
  union { float value; uint32_t bits; } near = {(float)x};
  if (near.value < x || near.value > x) {
    near.bits = (near.bits - ((near.value > x) == (x > 0))) | 1;
  }
  return near.value;
}

// Returns a double that rounds to any narrower type as the exact sum would.
double npu_math_sum_to_odd(double a, double b) {
  union { double value; uint64_t bits; } sum = {a + b};
  double part = sum.value - a;
  double error = (a - (sum.value - part)) + (b - part);
  if (error < 0 || error > 0) sum.bits = (sum.bits - ((error > 0) != (sum.value > 0))) | 1;
  return sum.value;
}
