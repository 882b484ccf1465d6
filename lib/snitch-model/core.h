// The integer core: one instruction a cycle, with a scoreboard for results that come later.
#pragma once

#include "fetch.h"
#include "fpu.h"
#include "test_bench.h"

class Core {
 public:
  Cycle called = 0, returned = 0;
  uint64_t instructions = 0, fpu_operations = 0;  // Both count the timed call only.

  Core(Machine &m, uint32_t entry)
      : m_(m), fetch_(m), pc_(entry), fpu_(m, [this](unsigned rd, uint32_t value) {
          write(rd, value, m_.delays.offload + 1);
        }) {}

  void step() {
    fpu_.step();
    if (!offloads_.empty() && offloads_.front().arrives <= m_.now && hand_on(offloads_.front().op)) {
      offloads_.pop_front();
    }
    if (fetch_.ready(pc_) && !m_.stalls()) try_next();
    if (m_.now - m_.progress > kHangCycles) {
      fpu_.explain_hang();
      fault(pc_, "nothing moves any more");
    }
  }

 private:
  static constexpr unsigned kHangCycles = 1000, kOffloads = 2, kStreamCsr = 0x7c0;
  static constexpr Cycle kNever = ~Cycle(0);

  struct Queued {
    Offload op;
    Cycle arrives;
  };

  void write(unsigned rd, uint32_t value, unsigned latency = 0) {
    if (rd) x_[rd] = value, ready_[rd] = m_.now + latency;
  }

  void try_next() {
    Offload op{uint32_t(m_.load(pc_, 4, pc_)), pc_, 0, 0};
    op.integer = x_[op.rs(0)], op.second = x_[op.rs(1)];
    uint32_t next = pc_ + 4;
    if (!registers_ready(op) || !execute(op, next)) return;
    check_body(op);
    pc_ = next, m_.progress = m_.now;
    instructions += called && !returned;
  }

  bool registers_ready(const Offload &op) const {
    uint32_t code = op.opcode();
    bool is_float = op.fused() || code == kFloat;
    bool first = is_float ? op.takes_integer()
                          : code != kLui && code != kAuipc && code != kJal &&
                                !(code == kSystem && op.mode() >= 4);
    bool second = code == kRegister || code == kStore || code == kBranch ||
                  (code == kStreamConfig && names_register(op));
    bool result = is_float ? op.gives_integer()
                           : code != kStore && code != kBranch && code != kFrep &&
                                 !op.in_memory() && !(code == kStreamConfig && op.mode() == 2);
    auto waits = [&](bool uses, unsigned reg) { return uses && ready_[reg] > m_.now; };
    return !waits(first, op.rs(0)) && !waits(second, op.rs(1)) && !waits(result, op.rd());
  }

  void check_body(const Offload &op) {
    if (op.opcode() == kFrep) {
      body_left_ = std::max(body_left_, Sequencer::body_length(op.word));
    } else if (body_left_) {
      body_left_--;
      if (op.fused() || op.in_memory() || (op.opcode() == kFloat && !op.crosses())) return;
      fault(pc_, "the body of frep.o holds an instruction that uses the integer core");
    }
  }

  // Returns false, having done nothing, if the instruction must wait.
  bool execute(Offload op, uint32_t &next) {
    uint32_t word = op.word, a = op.integer, immediate = int32_t(word) >> 20;
    uint32_t store_offset = (immediate & ~31u) | op.rd();
    switch (op.opcode()) {
      case kLui: write(op.rd(), word & ~0xfffu); return true;
      case kAuipc: write(op.rd(), pc_ + (word & ~0xfffu)); return true;
      case kImmediate: write(op.rd(), alu(op, immediate)); return true;
      case kFence: return fpu_.pending_words.empty();
      case kLoad: return load(op, a + immediate);
      case kStore: return store(op, a + store_offset);
      case kSystem: return control_register(op);
      case kJalr: write(op.rd(), next), next = (a + immediate) & ~1u; return true;
      case kJal:
        write(op.rd(), next);
        next = pc_ + ((immediate & 0xfff007fe) | (immediate & 1) << 11 | (word & 0xff000));
        return true;
      case kBranch:
        if (taken(op)) next = pc_ + ((store_offset & ~0x801u) | (store_offset & 1) << 11);
        return true;
      case kRegister:
        if (word >> 25 == 1) return offload(op, true);
        if (word >> 25 & ~0x20) break;
        write(op.rd(), alu(op, op.second));
        return true;
      case kFloatLoad:
      case kFloatStore:
        op.integer += op.opcode() == kFloatLoad ? immediate : store_offset;
        if (!offload(op, false)) return false;
        fpu_.pending_words.insert(op.integer / 8);
        return true;
      case kStreamConfig:
        if (op.mode() != 1 && op.mode() != 2) break;
        if (op.mode() == 1 && !names_register(op)) {
          fault(pc_, "the default Snitch takes scfgri for a float comparison, and never answers it");
        }
        if (!names_register(op)) op.second = word >> 20;
        return offload(op, op.mode() == 1);
      case kFrep:
        if (!(word & 0x80)) break;
        [[fallthrough]];
      case kMadd: case kMsub: case kNmsub: case kNmadd: case kFloat:
        return offload(op, op.gives_integer());
    }
    fault(pc_, "0x%08x is an illegal instruction, or one that is not modelled", word);
  }

  // scfgw and scfgr take the address from a register, where scfgwi and scfgri hold it themselves.
  static bool names_register(const Offload &op) { return op.mode() == 2 ? op.rd() : op.rs(0); }

  static uint32_t alu(const Offload &op, uint32_t b) {
    uint32_t a = op.integer;
    bool other = op.word >> 30 & 1;
    switch (op.mode()) {
      case 0: return other && op.opcode() == kRegister ? a - b : a + b;
      case 1: return a << b % 32;
      case 2: return int32_t(a) < int32_t(b);
      case 3: return a < b;
      case 4: return a ^ b;
      case 5: return other ? int32_t(a) >> b % 32 : a >> b % 32;
      case 6: return a | b;
      default: return a & b;
    }
  }

  static uint32_t multiply_or_divide(const Offload &op) {
    unsigned mode = op.mode();
    bool plain_a = mode == 3 || mode == 5 || mode == 7, plain_b = plain_a || mode == 2;
    __int128 a = plain_a ? int64_t(op.integer) : int32_t(op.integer);
    __int128 b = plain_b ? int64_t(op.second) : int32_t(op.second);
    if (mode < 4) return a * b >> (mode ? 32 : 0);
    return mode < 6 ? (b ? a / b : -1) : (b ? a % b : a);
  }

  static bool taken(const Offload &op) {
    uint32_t a = op.integer, b = op.second;
    bool holds = op.mode() < 4 ? a == b : op.mode() < 6 ? int32_t(a) < int32_t(b) : a < b;
    return holds != (op.mode() & 1);
  }

  bool may_access(uint32_t address) {
    return !fpu_.pending_words.count(address / 8) && m_.claim(address, true);
  }

  bool load(const Offload &op, uint32_t address) {
    if (!may_access(address)) return false;
    unsigned bytes = 1 << op.mode() % 4, unused = 32 - 8 * bytes;
    uint32_t value = m_.load(address, bytes, pc_);
    if (op.mode() < 2) value = int32_t(value << unused) >> unused;
    write(op.rd(), value, m_.load_latency(address) + 1);
    return true;
  }

  bool store(const Offload &op, uint32_t address) {
    if (address - TEST_BENCH < 0x100) return tell_bench(address - TEST_BENCH, op.second);
    if (!may_access(address)) return false;
    m_.store(address, 1 << op.mode(), op.second, pc_);
    return true;
  }

  bool quiet() const { return offloads_.empty() && fpu_.idle(); }

  // The timed call lies between two fences. Its results must be complete when it returns, unless
  // the caller writes something other than 0 there, to time code that leaves the waiting to it.
  bool tell_bench(uint32_t offset, uint32_t value) {
    if (offset == TEST_BENCH_ASSERT) throw Stop{"assert", value, ""};
    if (offset == TEST_BENCH_RETURN && !value) check_complete();
    if (!quiet()) return false;
    if (offset == TEST_BENCH_EXIT) throw Stop{"exit", value, ""};
    if (offset == TEST_BENCH_CALL) {
      called = m_.now, fpu_.operations = 0;
      fetch_.forget(pc_);
    } else if (offset == TEST_BENCH_RETURN) {
      if (fpu_.streaming()) fault(pc_, "the function returned with the streams enabled");
      returned = m_.now, fpu_operations = fpu_.operations;
    }
    return true;
  }

  // A stream may finish during the cycle that the return spends in the request register.
  void check_complete() {
    if (!returning_) returning_ = m_.now;
    if (m_.now > returning_ && fpu_.writing()) {
      fault(pc_, "the function returned while a stream was still writing its results");
    }
  }

  bool control_register(Offload op) {
    unsigned number = op.word >> 20, verb = op.mode() % 4;  // 1 writes, 2 sets and 3 clears.
    if (verb == 0) fault(pc_, "the program trapped");
    uint32_t given = op.mode() < 4 ? op.integer : op.rs(0);
    if (number == kStreamCsr) {
      if (op.mode() < 6 || given != 1) fault(pc_, "streams are switched by csrsi or csrci with 1");
      op.integer = verb == 2;
      return offload(op, false);
    }
    bool is_rounding = number == 2;
    if (number <= 3 && !(offloads_.empty() && fpu_.sequencer.empty())) return false;
    uint32_t old = is_rounding ? fpu_.rounding : number == 0xb00 ? m_.now : 0;  // 0xb00 is mcycle.
    if (is_rounding) fpu_.rounding = (verb == 1 ? given : verb == 2 ? old | given : old & ~given) % 8;
    write(op.rd(), old);
    return true;
  }

  // The multiplier, the streams' registers and the FPU lie behind one queue.
  bool offload(const Offload &op, bool answers) {
    if (offloads_.size() == kOffloads) return false;
    offloads_.push_back({op, m_.now + m_.delays.offload});
    if (answers && op.rd()) ready_[op.rd()] = kNever;
    return true;
  }

  bool hand_on(const Offload &op) {
    if (op.opcode() == kStreamConfig) return configure(op);
    if (op.opcode() != kRegister) return fpu_.sequencer.accept(op);
    write(op.rd(), multiply_or_divide(op), op.mode() < 4 ? m_.delays.multiply : m_.delays.divide);
    return true;
  }

  bool configure(const Offload &op) {
    unsigned first = op.second % 32, last = first, reg = op.second / 32;
    if (first == 31) first = 0, last = Stream::kCount - 1;
    if (last >= Stream::kCount || reg >= 32) fault(op.pc, "there is no stream register %u", op.second);
    if (op.mode() == 1) {
      write(op.rd(), fpu_.streams[first].read_register(reg, op.pc), m_.delays.offload + 2);
      return true;
    }
    for (unsigned n = first; n <= last; n++) {
      if (!fpu_.streams[n].configurable()) return false;
    }
    for (unsigned n = first; n <= last; n++) fpu_.streams[n].configure(reg, op.integer, op.pc);
    return true;
  }

  Machine &m_;
  Fetch fetch_;
  uint32_t pc_, x_[32] = {};
  Cycle ready_[32] = {}, returning_ = 0;
  unsigned body_left_ = 0;
  std::deque<Queued> offloads_;
  Fpu fpu_;
};
