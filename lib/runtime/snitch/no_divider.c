// Division and square roots in software, under names that LLVM never turns into instructions.

#include <stdint.h>

float sqrtf(float);
double __divdf3(double, double), sqrt(double);

#define FMA __builtin_elementwise_fma  // This is the instruction; __builtin_fma would be a call.

typedef union { double value; uint64_t bits; } Double;

// Says whether x is so far from overflow and underflow that nothing below meets either.
static int is_moderate(Double x) { return (uint32_t)(x.bits >> 52 & 0x7ff) - 623 < 800; }

// Newton's method runs on the FPU. Its answer counts only if the remainder proves it the nearest.
double npu_divide_double(double a, double b) {
  Double above = {a}, below = {b};
  if (is_moderate(above) && is_moderate(below)) {
    // Subtracting b's bits from a constant gives its reciprocal to 4 bits.
    double inverse = (Double){.bits = (0x7fde6238 - (below.bits >> 32)) << 32}.value;
    double error = FMA(-b, inverse, 1.0);
    for (int i = 0; i < 4; i++, error *= error) inverse = FMA(inverse, error, inverse);
    double quotient = a * inverse;
    quotient = FMA(FMA(-b, quotient, a), inverse, quotient);
    Double half_step = {quotient * 0x1.fffffffffffffp-1};  // Steps halve below a power of two.
    half_step.bits = ((half_step.bits >> 52 & 0x7ff) - 53) << 52;
    double remainder = FMA(-b, quotient, a);
    if (__builtin_fabs(remainder) < __builtin_fabs(b) * half_step.value) return quotient;
  }
  return __divdf3(a, b);
}

// A double has digits enough that rounding twice does no harm.
float npu_divide_float(float a, float b) { return (float)npu_divide_double(a, b); }

float npu_sqrt_float(float x) { return sqrtf(x); }
double npu_sqrt_double(double x) { return sqrt(x); }
