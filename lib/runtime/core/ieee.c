// The IEEE 754 operations that Zig's builtins lack, or round wrongly when the result is subnormal.

#include <stdint.h>

#define FLOAT float
#define WORD uint32_t
#define FRACTION 23
#define DIGIT_BITS 8
#define DIVIDE __divsf3
#define LIBM(name) name##f
#include "ieee_format.h"

#define FLOAT double
#define WORD uint64_t
#define FRACTION 52
#define DIGIT_BITS 9
#define DIVIDE __divdf3
#define LIBM(name) name
#include "ieee_format.h"

// musl loses the sign of a product that underflows, when it adds zero to it.
double musl_fma(double a, double b, double c);
double fma(double a, double b, double c) {
  return c == 0 && a != 0 && b != 0 ? a * b : musl_fma(a, b, c);
}

// The product is exact as a double. A sum that is rounded to odd can then be rounded again.
float fmaf(float a, float b, float c) {
  double product = (double)a * b;
  union { double value; uint64_t bits; } sum = {product + c};
  double part = sum.value - product;
  double error = (product - (sum.value - part)) + (c - part);
  if ((error < 0 || error > 0) && sum.bits % 2 == 0) {
    sum.bits += (error > 0) == (sum.value > 0) ? 1 : UINT64_MAX;
  }
  return (float)sum.value;
}
