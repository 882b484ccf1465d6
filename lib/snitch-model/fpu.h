// The floating-point side: it issues in order, and writes back one result a cycle.
#pragma once

#include <algorithm>
#include <functional>
#include <set>

#include "sequencer.h"
#include "stream.h"

class Fpu {
 public:
  Sequencer sequencer;
  Stream streams[Stream::kCount];
  std::multiset<uint32_t> pending_words;  // The core must not overtake loads and stores of these.
  unsigned rounding = 0;
  uint64_t operations = 0;

  Fpu(Machine &m, std::function<void(unsigned, uint32_t)> answer)
      : streams{{m, 0}, {m, 1}, {m, 2}}, m_(m), answer_(answer) {}

  void step() {
    for (unsigned n = 0; n < Stream::kCount; n++) streams[(m_.now + n) % Stream::kCount].step();
    if (sequencer.has_next() && !m_.stalls() && issue(sequencer.next())) {
      sequencer.advance();
      m_.progress = m_.now;
    }
    write_back();
  }

  bool idle() const {
    auto is_idle = [](const Stream &stream) { return stream.idle(); };
    return sequencer.empty() && in_flight_.empty() &&
           std::all_of(streams, streams + Stream::kCount, is_idle);
  }

  bool writing() const {
    return std::any_of(streams, streams + Stream::kCount, std::mem_fn(&Stream::writing));
  }

  bool streaming() const { return streaming_; }

  // Names the cause, if it lies here, of a machine that has stopped moving.
  void explain_hang() const {
    for (const Result &result : in_flight_) {
      fault(result.op.pc, "ft%u is written, but its stream takes no more", result.op.rd());
    }
    if (sequencer.has_next()) {
      Offload op = sequencer.next();
      for (unsigned n = 0; n < 3; n++) {
        if (!op.reads(n) || operand_ready(op.rs(n))) continue;
        fault(op.pc, "ft%u is read, but its stream has no more elements", op.rs(n));
      }
    }
    for (const Stream &stream : streams) stream.check_finished();
  }

 private:
  static constexpr unsigned kInFlight = 8;

  struct Result {
    Offload op;
    uint64_t value;
    Cycle due;
    bool streamed;
  };

  bool is_stream(unsigned reg) const { return streaming_ && reg < Stream::kCount; }

  bool operand_ready(unsigned reg) const {
    return is_stream(reg) ? streams[reg].has_operand() : !busy_[reg];
  }

  bool issue(const Offload &op) {
    if (op.opcode() == kSystem) return streaming_ = op.integer, true;
    for (unsigned n = 0; n < 3; n++) {
      if (op.reads(n) && !operand_ready(op.rs(n))) return false;
    }
    bool streamed = op.gives_float() && is_stream(op.rd());
    if (in_flight_.size() == kInFlight || (op.gives_float() && busy_[op.rd()])) return false;
    if (op.in_memory() && !m_.claim(op.integer, true)) return false;

    uint64_t operands[3] = {};
    for (unsigned n = 0; n < 3; n++) {
      if (op.reads(n)) operands[n] = take(op, n, operands);
    }
    Result result = op.in_memory() ? access(op, operands[1]) : compute(op, operands);
    if (op.opcode() == kFloatStore) return true;
    result.streamed = streamed;
    if (streamed) check_order(result);
    if (op.gives_float() && !streamed) busy_[op.rd()] = true;
    in_flight_.push_back(result);
    return true;
  }

  // An instruction that names a stream twice takes one element.
  uint64_t take(const Offload &op, unsigned n, const uint64_t (&earlier)[3]) {
    for (unsigned k = 0; k < n; k++) {
      if (op.reads(k) && op.rs(k) == op.rs(n)) return earlier[k];
    }
    return is_stream(op.rs(n)) ? streams[op.rs(n)].take_operand() : registers_[op.rs(n)];
  }

  Result compute(const Offload &op, const uint64_t (&operands)[3]) {
    unsigned format = bits(op.word, 26, 25), mode = op.mode() == 7 ? rounding : op.mode();
    if (format > 1) fault(op.pc, "0x%08x is not an instruction of rv32imafd", op.word);
    operations++;
    uint64_t value = format ? Arithmetic<double>::result(op, operands, mode)
                            : Arithmetic<float>::result(op, operands, mode);
    return {op, value, m_.now + op.latency(m_.delays), false};
  }

  Result access(const Offload &op, uint64_t stored) {
    if (op.mode() / 2 != 1) fault(op.pc, "0x%08x is not an instruction of rv32imafd", op.word);
    unsigned bytes = 1 << op.mode();
    auto pending = pending_words.find(op.integer / 8);
    if (pending != pending_words.end()) pending_words.erase(pending);
    if (op.opcode() == kFloatStore) return m_.store(op.integer, bytes, stored, op.pc), Result{};
    if (is_stream(op.rd())) fault(op.pc, "a load cannot write to the stream ft%u", op.rd());
    uint64_t value = m_.load(op.integer, bytes, op.pc) | (bytes == 4 ? kBox : 0);
    return {op, value, m_.now + m_.load_latency(op.integer), false};
  }

  // Streams have no scoreboard, so a quick operation would overtake a slow one.
  void check_order(const Result &result) const {
    for (const Result &older : in_flight_) {
      if (older.streamed && older.op.rd() == result.op.rd() && older.due >= result.due) {
        fault(result.op.pc, "this result would reach ft%u before an earlier one", result.op.rd());
      }
    }
  }

  void write_back() {
    auto result = std::min_element(in_flight_.begin(), in_flight_.end(),
                                   [](const Result &a, const Result &b) { return a.due < b.due; });
    if (result == in_flight_.end() || result->due > m_.now) return;
    if (result->streamed && !streams[result->op.rd()].takes_result()) {
      // A full stream holds up loads and its own pipeline. The FPU's other pipelines may pass it.
      unsigned held = result->op.latency(m_.delays);
      result = std::find_if(in_flight_.begin(), in_flight_.end(), [&](const Result &r) {
        return !r.streamed && !r.op.in_memory() && r.op.latency(m_.delays) != held;
      });
      if (result == in_flight_.end() || result->due > m_.now) return;
    }
    unsigned rd = result->op.rd();
    if (result->streamed) streams[rd].give_result(result->value);
    if (result->op.gives_integer()) {
      answer_(rd, result->value);
    } else {  // A streamed result overwrites its register too.
      registers_[rd] = result->value, busy_[rd] = false;
    }
    in_flight_.erase(result);
  }

  Machine &m_;
  const std::function<void(unsigned, uint32_t)> answer_;  // This writes an integer register.
  uint64_t registers_[32] = {};
  bool busy_[32] = {}, streaming_ = false;
  std::vector<Result> in_flight_;
};
