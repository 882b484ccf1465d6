// The body of ieee.c for one format. It is included once for f32 and once for f64, with:
//   FLOAT, WORD     the type, and an unsigned integer of its size
//   FRACTION        the bits of its fraction
//   DIGIT_BITS      quotient bits for each step of a division
//   DIVIDE, LIBM()  the compiler's name for its division, and libm's name for a function

#define BITS ((int)sizeof(WORD) * 8)
#define SIGN ((WORD)1 << (BITS - 1))
#define ONE ((WORD)1 << FRACTION)
#define INFINITE (SIGN - ONE)
#define QUIET_NAN (SIGN - ONE / 2)
#define AS_WORD(x) ((union { FLOAT value; WORD bits; }){.value = (x)}.bits)
#define AS_FLOAT(x) ((union { FLOAT value; WORD bits; }){.bits = (x)}.value)

// Replaces a finite, non-zero magnitude by its significand, and returns its exponent.
static int LIBM(unpack)(WORD *x) {
  int exponent = (int)(*x >> FRACTION);
  if (exponent) {
    *x = *x % ONE + ONE;
    return exponent;
  }
  for (exponent = 1; *x < ONE; exponent--) *x <<= 1;
  return exponent;
}

// Divides magnitudes by long division, in digits that the core's 32-bit divider can find.
static WORD LIBM(quotient)(WORD a, WORD b) {
  const int top = (int)(INFINITE >> FRACTION);
  if (a > INFINITE || b > INFINITE) return QUIET_NAN;
  if (a == INFINITE || b == 0) return a == b ? QUIET_NAN : INFINITE;
  if (a == 0 || b == INFINITE) return 0;

  int exponent = LIBM(unpack)(&a) - LIBM(unpack)(&b) + top / 2;
  if (a < b) a <<= 1, exponent--;
  if (exponent >= top) return INFINITE;
  if (exponent < -FRACTION) return 0;

  WORD q = 1, rest = a - b;  // The loop adds the fraction and a rounding bit to q.
  for (int left = FRACTION + 1; left > 0; left -= DIGIT_BITS) {
    int bits = left < DIGIT_BITS ? left : DIGIT_BITS;
    rest <<= bits;
    uint32_t digit = (uint32_t)(rest >> (BITS - 32)) / (uint32_t)(b >> (BITS - 32));
    digit -= (WORD)digit * b > rest;  // A guess from the upper words may be one too large.
    rest -= (WORD)digit * b;
    q = q << bits | digit;
  }
  if (exponent < 1) {
    rest |= q << (BITS - 1 + exponent);
    q >>= 1 - exponent;
    exponent = 1;
  }
  return ((WORD)(exponent - 1) << FRACTION) + (q >> 1) + (q & (rest != 0 || (q & 2)));
}

FLOAT DIVIDE(FLOAT x, FLOAT y) {
  WORD a = AS_WORD(x), b = AS_WORD(y);
  return AS_FLOAT(LIBM(quotient)(a & ~SIGN, b & ~SIGN) | ((a ^ b) & SIGN));
}

static FLOAT LIBM(extreme)(FLOAT x, FLOAT y, int greater) {
  WORD a = AS_WORD(x), b = AS_WORD(y);
  if ((a & ~SIGN) > INFINITE || (b & ~SIGN) > INFINITE) return AS_FLOAT(QUIET_NAN);
  int x_is_greater = (a | b) & SIGN ? a < b : a > b;
  return x_is_greater == greater ? x : y;
}

FLOAT LIBM(fmaximum)(FLOAT x, FLOAT y) { return LIBM(extreme)(x, y, 1); }
FLOAT LIBM(fminimum)(FLOAT x, FLOAT y) { return LIBM(extreme)(x, y, 0); }

FLOAT LIBM(roundeven)(FLOAT x) {
  const FLOAT whole = (FLOAT)ONE;  // From here on, floats have no fraction.
  FLOAT magnitude = AS_FLOAT(AS_WORD(x) & ~SIGN);
  if (!(magnitude < whole)) return x;
  return AS_FLOAT(AS_WORD(magnitude + whole - whole) | (AS_WORD(x) & SIGN));
}

#undef FLOAT
#undef WORD
#undef FRACTION
#undef DIGIT_BITS
#undef DIVIDE
#undef LIBM
