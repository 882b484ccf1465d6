// An rv32imc core with the timing of the Ibex in lib/sim/sim_core.sv. A trap ends the run.
//
// An instruction takes a cycle, but none starts before the last load or store has been answered,
// and one that reads a loaded value starts a cycle after that.
#pragma once

#include "compressed.h"
#include "npu.h"
#include "test_bench.h"

class Core {
 public:
  u32 pc = BOOT_ADDRESS + 0x80, trapped_at = 0;

  Core(Machine &m, Npu *npu) : m_(m), npu_(npu) {}

  // `answered` says that the NPU answers an access in this cycle.
  HOT void step(bool answered) {
    if (waiting_ && answered) waiting_ = false, complete();
    if (!waiting_ && m_.now >= free_at_) fetch();
  }

 private:
  COLD void fetch() {
    const u8 *code = m_.in_memory(pc, 4);
    if (!code) return trap(kFetchFault, pc);
    u32 word, size = 4;
    __builtin_memcpy(&word, code, 4);
    if (~word & 3) {
      u32 &known = expansions_[word & 0xffff];
      word = known = known ?: expanded(word & 0xffff), size = 2;
    }
    if (m_.now < loaded_at_ && reads(word, rd_)) return;
    next_ = pc + size;
    execute(word);
    x_[0] = 0, pc = next_, retired_++;
  }

  enum Cause {
    kFetchFault = 1,
    kBadInstruction,
    kBreak,
    kLoadFault = 5,
    kStoreFault = 7,
    kCall = 11
  };
  static constexpr u32 kDivideCycles = 37, kCycleCsr = 0xb00, kRetiredCsr = 0xb02, kHighHalf = 0x80;

  static bool reads(u32 word, u32 number) {
    u32 code = word & 0x7f;
    bool second = code == kRegister || code == kStore || code == kBranch;
    bool first = code != kLui && code != kAuipc && code != kJal;
    return number &&
           ((first && (word >> 15 & 31) == number) || (second && (word >> 20 & 31) == number));
  }

  void trap(u32 cause, u32 value, u32 at = 0) {
    if (!m_.report.stop) trapped_at = at ?: pc, m_.report.trap_value = value;
    m_.stop("trap", cause);
  }

  void execute(u32 word) {
    const u32 mode = word >> 12 & 7, a = x_[word >> 15 & 31], b = x_[word >> 20 & 31];
    const u32 immediate = int32_t(word) >> 20, split = (immediate & ~31u) | (word >> 7 & 31);
    u32 &rd = x_[word >> 7 & 31];
    switch (word & 0x7f) {
      case kLui: rd = word & ~0xfffu; return;
      case kAuipc: rd = pc + (word & ~0xfffu); return;
      case kImmediate: rd = compute(mode, mode == 5 && word >> 30 & 1, a, immediate); return;
      case kFence: return;
      case kJalr: rd = next_; return jump((a + immediate) & ~1u);
      case kJal:
        rd = next_;
        return jump(pc + ((immediate & 0xfff007fe) | (immediate & 1) << 11 | (word & 0xff000)));
      case kBranch:
        if (mode / 2 == 1) break;
        if ((mode < 2 ? a == b : mode < 6 ? int32_t(a) < int32_t(b) : a < b) != (mode & 1)) {
          jump(pc + ((split & ~0x801u) | (split & 1) << 11));
        }
        return;
      case kRegister:
        if (word >> 25 == 1) rd = multiply(mode, a, b);
        else if (word >> 25 & ~0x20) break;
        else rd = compute(mode, word >> 30, a, b);
        return;
      case kLoad:
        if (mode == 3 || mode > 5) break;
        return start(a + immediate, mode, word >> 7 & 31, false, 0);
      case kStore:
        if (mode > 2) break;
        return start(a + split, mode, 0, true, b);
      case kSystem:
        if (word == kEbreak || word == kEcall) return trap(word == kEcall ? kCall : kBreak, 0);
        if (!mode) break;
        rd = counter(word >> 20);
        return;
    }
    trap(kBadInstruction, word);
  }

  static u32 compute(u32 mode, bool other, u32 a, u32 b) {
    switch (mode) {
      case 0: return other ? a - b : a + b;
      case 1: return a << b % 32;
      case 2: return int32_t(a) < int32_t(b);
      case 3: return a < b;
      case 4: return a ^ b;
      case 5: return other ? int32_t(a) >> b % 32 : a >> b % 32;
      case 6: return a | b;
      default: return a & b;
    }
  }

  u32 multiply(u32 mode, u32 a, u32 b) {
    if (!mode) return a * b;
    free_at_ = m_.now + (mode < 4 || !b ? 2 : kDivideCycles);
    int64_t x = mode == 3 || mode == 5 || mode == 7 ? int64_t(a) : int32_t(a);
    int64_t y = mode == 1 || mode == 4 || mode == 6 ? int32_t(b) : int64_t(b);
    if (mode < 4) return u64(x) * u64(y) >> 32;
    return mode < 6 ? (b ? x / y : -1) : (b ? x % y : a);
  }

  // Every other CSR reads as 0, and ignores what is written.
  u32 counter(u32 csr) const {
    u32 low = csr & ~kHighHalf;
    return (low == kCycleCsr     ? m_.now
            : low == kRetiredCsr ? retired_
                                 : 0) >>
           (csr & kHighHalf ? 32 : 0);
  }

  // The target takes a cycle to fetch, or two if it lies in two words.
  void jump(u32 target) {
    const u8 *code = m_.in_memory(target, 1);
    next_ = target, free_at_ = m_.now + 2 + (target & 2 && code && (*code & 3) == 3);
  }

  void start(u32 address, u32 mode, u32 rd, bool writes, u32 value) {
    u32 size = 1u << mode % 4, first = address % 4;
    mode_ = mode, rd_ = rd;
    if (u8 *at = m_.in_memory(address, size)) {
      with_type(size, [&](auto stored) {
        if (writes) copy<decltype(stored), u32>(at, &value);
        else copy<u32, decltype(stored)>(&value, at);
      });
      free_at_ = m_.now + 1 + (first + size > 4);
      return deliver(value, free_at_);
    }
    if (npu_ && address - m_.sizes.base < WINDOW_BYTES) {
      address_ = address, issued_pc_ = pc, value_ = u64(value) << 8 * first;
      strobes_ = ((1u << size) - 1) << first, access_.writes = writes;
      return request(0);
    }
    if (writes && address - TEST_BENCH <= TEST_BENCH_WRONG_NPU)
      return tell_bench(address - TEST_BENCH, value);
    trap(writes ? kStoreFault : kLoadFault, address);
  }

  // An access that is not aligned may take a second word.
  void request(u32 part) {
    access_ = {(address_ & ~3u) + 4 * part, u32(value_ >> 32 * part), strobes_ >> 4 * part & 15,
               access_.writes, false};
    part_ = part, waiting_ = true, npu_->request(access_);
  }

  void complete() {
    if (access_.error) return trap(access_.writes ? kStoreFault : kLoadFault, address_, issued_pc_);
    if (!access_.writes) value_ |= u64(access_.data) << 32 * part_;
    if (!part_ && strobes_ >> 4) return request(1);
    deliver(value_ >> address_ % 4 * 8, m_.now);
  }

  void deliver(u32 value, Cycle answered_at) {
    u32 spare = 32 - (8u << mode_ % 4);
    if (rd_) x_[rd_] = mode_ < 4 ? int32_t(value << spare) >> spare : value << spare >> spare;
    loaded_at_ = answered_at + 1;
  }

  void tell_bench(u32 offset, u32 value) {
    switch (offset) {
      case TEST_BENCH_CALL: m_.report.called = m_.now + 1; break;
      case TEST_BENCH_RETURN:
        m_.report.returned = m_.now;
        if (npu_ && npu_->pending()) m_.stop("unfinished");
        break;
      case TEST_BENCH_EXIT: return m_.stop("exit", value);
      case TEST_BENCH_TRAP: return trap(value, 0);
      case TEST_BENCH_ASSERT: return m_.stop("assert", value);
      case TEST_BENCH_WRONG_NPU: return m_.stop("wrong_npu");
    }
  }

  Machine &m_;
  Npu *const npu_;
  static inline u32 expansions_[1 << 16];
  u32 x_[32] = {}, next_;
  Cycle free_at_ = 0, loaded_at_ = 0, retired_ = 0;
  // These describe the latest load or store.
  Access access_;
  u32 address_, issued_pc_, strobes_, part_, mode_, rd_ = 0;
  u64 value_;
  bool waiting_ = false;
};
