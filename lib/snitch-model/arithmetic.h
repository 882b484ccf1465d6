// The instructions of RISC-V's F and D extensions: their operands, latencies and results.
#pragma once

#include <cfenv>
#include <cmath>
#include <limits>

#include "machine.h"

enum Opcode : uint32_t {
  kLoad = 0x03, kFloatLoad = 0x07, kFrep = 0x0b, kFence = 0x0f, kImmediate = 0x13, kAuipc = 0x17,
  kStore = 0x23, kFloatStore = 0x27, kStreamConfig = 0x2b, kRegister = 0x33,
  kLui = 0x37, kMadd = 0x43, kMsub = 0x47, kNmsub = 0x4b, kNmadd = 0x4f, kFloat = 0x53,
  kBranch = 0x63, kJalr = 0x67, kJal = 0x6f, kSystem = 0x73,
};

enum FloatFunction : uint32_t {
  kAdd = 0, kSubtract = 1, kMultiply = 2, kDivide = 3, kSign = 4, kExtreme = 5, kResize = 8,
  kRoot = 11, kCompare = 20, kToInteger = 24, kFromInteger = 26, kToBits = 28, kFromBits = 30,
};

// An offload is an instruction from the integer core, with what it took from integer registers.
struct Offload {
  uint32_t word, pc, integer, second;

  uint32_t opcode() const { return bits(word, 6, 0); }
  uint32_t mode() const { return bits(word, 14, 12); }
  uint32_t rd() const { return bits(word, 11, 7); }
  uint32_t rs(unsigned n) const { return word >> (n == 0 ? 15 : n == 1 ? 20 : 27) & 31; }
  bool is(FloatFunction function) const { return opcode() == kFloat && word >> 27 == function; }
  bool fused() const { return opcode() >= kMadd && opcode() <= kNmadd; }
  bool in_memory() const { return opcode() == kFloatLoad || opcode() == kFloatStore; }
  bool gives_integer() const { return is(kCompare) || is(kToInteger) || is(kToBits); }
  bool takes_integer() const { return is(kFromInteger) || is(kFromBits); }
  bool crosses() const { return gives_integer() || takes_integer() || opcode() == kSystem; }
  bool gives_float() const {
    return !gives_integer() && opcode() != kFloatStore && opcode() != kSystem;
  }

  bool reads(unsigned n) const {
    if (opcode() != kFloat) return fused() || (opcode() == kFloatStore && n == 1);
    return n == 0 ? !takes_integer() : n == 1 && (word >> 27 <= kExtreme || is(kCompare));
  }

  unsigned latency(const Delays &delays) const {
    if (fused() || word >> 27 <= kMultiply) return bits(word, 25, 25) ? delays.f64 : delays.f32;
    return is(kResize) || is(kToInteger) || is(kFromInteger) ? delays.convert : delays.move;
  }
};

constexpr uint64_t kBox = 0xffffffff00000000;  // These bits stand above an f32 in a register.

template <typename T>
class Arithmetic {
  static constexpr bool kSingle = sizeof(T) == 4;
  static constexpr uint64_t kSignBit = uint64_t(1) << (8 * sizeof(T) - 1);
  static constexpr uint64_t kNan = kSingle ? kBox | 0x7fc00000 : 0x7ff8000000000000;
  static constexpr uint64_t kQuietBit = uint64_t(1) << (std::numeric_limits<T>::digits - 2);

 public:
  static uint64_t unboxed(uint64_t raw) { return kSingle && raw < kBox ? kNan : raw; }

  static T value(uint64_t raw) {
    T number;
    raw = unboxed(raw);
    std::memcpy(&number, &raw, sizeof number);
    return number;
  }

  static uint64_t result(const Offload &op, const uint64_t (&raw)[3], unsigned rounding) {
    T a = value(raw[0]), b = value(raw[1]), c = value(raw[2]);
    if (op.fused()) {
      bool minus_product = op.opcode() >= kNmsub, minus_addend = op.opcode() & 4;
      return rounded(op, rounding, [&] {
        return std::fma(minus_product ? -a : a, b, minus_addend ? -c : c);
      });
    }
    switch (op.word >> 27) {
      case kAdd: return rounded(op, rounding, [&] { return a + b; });
      case kSubtract: return rounded(op, rounding, [&] { return a - b; });
      case kMultiply: return rounded(op, rounding, [&] { return a * b; });
      case kSign: return with_sign(unboxed(raw[0]), unboxed(raw[1]), op.mode());
      case kExtreme: return boxed(extreme(a, b, op.mode()));
      case kCompare: return op.mode() == 2 ? a == b : op.mode() == 1 ? a < b : a <= b;
      case kToInteger: return to_integer(a, op.rs(1), rounding);
      case kToBits: return op.mode() ? 1u << kind(a, raw[0]) : uint32_t(raw[0]);
      case kFromBits: return kBox | op.integer;
      case kResize: {
        using Other = std::conditional_t<kSingle, double, float>;
        return rounded(op, rounding, [&] { return T(Arithmetic<Other>::value(raw[0])); });
      }
      case kFromInteger:
        return rounded(op, rounding,
                       [&] { return op.rs(1) ? T(op.integer) : T(int32_t(op.integer)); });
      case kDivide:
      case kRoot: fault(op.pc, "the default Snitch has no divider or square root");
    }
    fault(op.pc, "0x%08x is an illegal instruction", op.word);
  }

 private:
  static uint64_t boxed(T number) {
    uint64_t raw = kSingle ? kBox : 0;
    std::memcpy(&raw, &number, sizeof number);
    return std::isnan(number) ? kNan : raw;
  }

  // This stays out of line, so that the compiler cannot move the arithmetic across a change of mode.
  template <typename Compute>
  [[gnu::noipa]] static T apart(Compute compute) {
    return compute();
  }

  template <typename Compute>
  static uint64_t rounded(const Offload &op, unsigned rounding, Compute compute) {
    static constexpr int kModes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
    if (rounding == 0) return boxed(compute());
    if (rounding > 3) {  // The host cannot round ties away, but an exact result needs no rounding.
      uint64_t up = rounded(op, 3, compute);
      if (value(up) == value(rounded(op, 2, compute)) || up == kNan) return up;
      fault(op.pc, "rounding mode %u is modelled only for exact results", rounding);
    }
    std::fesetround(kModes[rounding]);
    T number = apart(compute);
    std::fesetround(FE_TONEAREST);
    return boxed(number);
  }

  static uint64_t with_sign(uint64_t a, uint64_t b, unsigned mode) {
    return (a & ~kSignBit) | ((mode == 0 ? b : mode == 1 ? ~b : a ^ b) & kSignBit);
  }

  static T extreme(T a, T b, bool largest) {
    if (std::isnan(a) || std::isnan(b)) return std::isnan(a) ? b : a;
    bool less = a == b ? std::signbit(a) : a < b;
    return less == largest ? b : a;
  }

  static uint32_t to_integer(double a, bool is_unsigned, unsigned rounding) {
    double wholes[] = {std::nearbyint(a), std::trunc(a), std::floor(a), std::ceil(a), std::round(a)};
    double least = is_unsigned ? 0 : INT32_MIN, most = is_unsigned ? UINT32_MAX : INT32_MAX;
    return int64_t(std::fmax(least, std::fmin(most, wholes[rounding % 5])));  // NaN gives `most`.
  }

  static unsigned kind(T a, uint64_t raw) {
    if (std::isnan(a)) return unboxed(raw) & kQuietBit ? 9 : 8;
    unsigned size = std::isinf(a) ? 3 : std::isnormal(a) ? 2 : a != 0;
    return std::signbit(a) ? 3 - size : 4 + size;
  }
};
