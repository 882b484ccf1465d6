// The PEs' units, for the code that simulation/model/datapaths.py writes.
//
// A unit reads signed operands and keeps the low bits of the exact result. Floats are computed in
// doubles, and rounded to odd wherever a second rounding could do harm.
#pragma once

#include <stdint.h>

#define INLINE static inline __attribute__((always_inline))

template <int Bits>
using U = unsigned _BitInt(Bits);
template <int Bits>
using S = signed _BitInt(Bits);

template <int N>
INLINE U<N> extended(U<N> x, int bits) {
  return S<N>(x << (N - bits)) >> (N - bits);
}

template <int N>
INLINE U<N> shl(U<N> a, U<N> amount) {
  return amount < N ? a << amount : 0;
}

template <int N>
INLINE U<N> shr(U<N> a, U<N> amount) {
  return S<N>(a) >> (amount < N ? amount : N - 1);
}

// The divider works on magnitudes. What it gives for a divisor of 0 is arbitrary.
enum Rounding { kdiv, krem, kfloordiv, kceildiv };

template <int N>
INLINE U<N> divide(Rounding rounding, U<N> a, U<N> b) {
  bool below = S<N>(a) < 0, differ = below != (S<N>(b) < 0);
  U<N> x = below ? -a : a, y = S<N>(b) < 0 ? -b : b;
  U<N> quotient = y ? x / y : ~U<N>(0), remainder = x - quotient * y;
  if (rounding == krem) return below ? -remainder : remainder;
  quotient += remainder && rounding == (differ ? kfloordiv : kceildiv);
  return differ ? -quotient : quotient;
}

template <int Exponent, int Fraction>
struct Float {
  using Bits = U<(Exponent + Fraction < 32 ? 32 : 64)>;

  static constexpr int kBias = (1 << (Exponent - 1)) - 1;
  static constexpr Bits kSign = Bits(1) << (Exponent + Fraction), kUnit = Bits(1) << Fraction;
  static constexpr Bits kInfinity = kSign - kUnit, kNan = kInfinity | kUnit / 2,
                        kOne = kBias * kUnit;

  INLINE double power(int n) { return __builtin_bit_cast(double, uint64_t(n + 1023) << 52); }
  INLINE bool is_nan(Bits a) { return (a & ~kSign) > kInfinity; }

  INLINE double value(Bits a) {
    if constexpr (Fraction == 52) return __builtin_bit_cast(double, a);
    else if constexpr (Exponent == 8)
      return __builtin_bit_cast(float, uint32_t(a << (23 - Fraction)));
    else {
      int field = (a & ~kSign) >> Fraction;
      double size = is_nan(a)                   ? __builtin_nan("")
                    : (a & ~kSign) == kInfinity ? __builtin_inf()
                    : field ? (a % kUnit + kUnit) * power(field - kBias - Fraction)
                            : a % kUnit * power(1 - kBias - Fraction);
      return a & kSign ? -size : size;
    }
  }

  INLINE Bits rounded(double x) {
    if constexpr (Fraction == 52) return x != x ? kNan : __builtin_bit_cast(Bits, x);
    else if constexpr (Fraction == 23)
      return float(x) != float(x) ? kNan : __builtin_bit_cast(Bits, float(x));
    else {
      if (x != x) return kNan;
      uint64_t bits = __builtin_bit_cast(uint64_t, x);
      Bits sign = bits >> 63 ? kSign : 0;
      int exponent = int(bits >> 52 & 0x7ff) - 1023;
      if (exponent > kBias) return sign | kInfinity;
      if (exponent < 1 - kBias) exponent = 1 - kBias;
      double significand = __builtin_fabs(x) * power(Fraction - exponent) + 0x1p52 - 0x1p52;
      return sign | ((exponent + kBias - 1) * kUnit + Bits(significand));
    }
  }

  // With a neutral operand, a unit passes on every bit of the other, also of a NaN.
  INLINE Bits add(Bits a, Bits b) {
    return b == kSign ? a : a == kSign ? b : rounded(value(a) + value(b));
  }
  INLINE Bits mul(Bits a, Bits b) {
    return b == kOne ? a : a == kOne ? b : rounded(value(a) * value(b));
  }
  INLINE Bits div(Bits a, Bits b) { return b == kOne ? a : rounded(value(a) / value(b)); }
  INLINE Bits sqrt(Bits a) { return rounded(__builtin_sqrt(value(a))); }

  INLINE Bits fma(Bits a, Bits b, Bits c) {
    if (c == kSign) return mul(a, b);
    if constexpr (Fraction == 52) return rounded(__builtin_fma(value(a), value(b), value(c)));
    double product = value(a) * value(b), total = product + value(c), part = total - product;
    double error = (product - (total - part)) + (value(c) - part);
    uint64_t bits = __builtin_bit_cast(uint64_t, total);
    if (__builtin_fabs(error) > 0 && !(bits & 1)) bits += (error > 0) == (total > 0) ? 1 : -1;
    return rounded(__builtin_bit_cast(double, bits));
  }

  INLINE uint64_t olt(Bits a, Bits b) { return -uint64_t(value(a) < value(b)); }
  INLINE uint64_t ole(Bits a, Bits b) { return -uint64_t(value(a) <= value(b)); }
  INLINE uint64_t oeq(Bits a, Bits b) { return -uint64_t(value(a) == value(b)); }
  INLINE uint64_t ogt(Bits a, Bits b) { return olt(b, a); }
  INLINE uint64_t oge(Bits a, Bits b) { return ole(b, a); }
  INLINE uint64_t one(Bits a, Bits b) { return olt(a, b) | olt(b, a); }
  INLINE uint64_t ord(Bits a, Bits b) { return ole(a, b) | olt(b, a); }

  INLINE Bits extreme(Bits a, Bits b, bool greatest, bool nan_wins) {
    bool below = (a ^ b) & kSign ? a & kSign : (a < b) != bool(a & kSign);
    return (is_nan(a) ? nan_wins : is_nan(b) ? !nan_wins : below != greatest) ? a : b;
  }

  INLINE Bits minimum(Bits a, Bits b) { return extreme(a, b, false, true); }
  INLINE Bits maximum(Bits a, Bits b) { return extreme(a, b, true, true); }
  INLINE Bits minnum(Bits a, Bits b) { return extreme(a, b, false, false); }
  INLINE Bits maxnum(Bits a, Bits b) { return extreme(a, b, true, false); }

  INLINE Bits whole(Bits a, double x) { return is_nan(a) ? a | kNan : rounded(x); }
  INLINE Bits roundeven(Bits a) { return whole(a, __builtin_rint(value(a))); }
  INLINE Bits round(Bits a) { return whole(a, __builtin_round(value(a))); }
  INLINE Bits floor(Bits a) { return whole(a, __builtin_floor(value(a))); }
  INLINE Bits ceil(Bits a) { return whole(a, __builtin_ceil(value(a))); }
  INLINE Bits trunc(Bits a) { return whole(a, __builtin_trunc(value(a))); }

  template <int N>
  INLINE U<N> to_int(Bits a) {
    int field = (a & ~kSign) >> Fraction, shift = field - kBias - Fraction;
    U<N> significand = field ? a % kUnit + kUnit : 0;
    U<N> size = shift >= 0 ? shl<N>(significand, shift) : shr<N>(significand, -shift);
    return a & kSign ? -size : size;
  }

  template <int N>
  INLINE Bits from_int(U<N> a) {
    if constexpr (N == 32) return rounded(int32_t(a));
    U<N> size = S<N>(a) < 0 ? -a : a;
    int dropped = N - __builtin_clzg(size, N) - (Fraction == 52 ? 63 : 53);
    if (dropped < 0) dropped = 0;
    double x = int64_t(size >> dropped | (size >> dropped << dropped != size)) * power(dropped);
    return rounded(S<N>(a) < 0 ? -x : x);
  }
};
