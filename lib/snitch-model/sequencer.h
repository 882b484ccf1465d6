// The buffer in front of the FPU, which repeats the bodies of frep.o.
#pragma once

#include <deque>
#include <vector>

#include "arithmetic.h"

class Sequencer {
 public:
  static constexpr unsigned kDepth = 32, kNesting = 2, kIterations = 1 << 16;

  static unsigned body_length(uint32_t frep) { return bits(frep, 31, 20) + 1; }

  bool empty() const { return buffer_.empty(); }

  // Returns false if the instruction must wait.
  bool accept(const Offload &op) {
    if (op.opcode() == kFrep) return open_loop(op);
    if (op.crosses() ? !empty() : buffer_.size() == kDepth) return false;
    buffer_.push_back(op);
    return true;
  }

  bool has_next() const { return next_ < end(); }

  Offload next() const {
    Offload op = buffer_[next_ - first_];
    if (nest_.empty() || !nest_.back().holds(next_)) return op;
    const Loop &loop = nest_.back();
    unsigned offset = loop.done % (bits(loop.word, 14, 12) + 1), field = 0;
    for (unsigned low : {7, 15, 20, 27}) {  // The fields rd, rs1, rs2 and rs3 start at these bits.
      if (loop.word >> (8 + field++) & 1) {
        op.word = (op.word & ~(31u << low)) | ((op.word >> low) + offset) % 32 << low;
      }
    }
    return op;
  }

  void advance() {
    next_++;
    for (auto loop = nest_.rbegin(); loop != nest_.rend(); loop++) {
      if (next_ != loop->end) continue;
      loop->done = (loop->done + 1) % loop->iterations;
      if (loop->done) next_ = loop->begin;
      if (loop->done) break;
    }
    if (!nest_.empty() && next_ == nest_[0].end) nest_.clear();
    while (first_ < next_ && (nest_.empty() || first_ < nest_[0].begin)) {
      buffer_.pop_front(), first_++;
    }
  }

 private:
  struct Loop {
    uint64_t begin, end;  // Instructions are numbered as they arrive.
    uint32_t iterations, done, word;

    bool holds(uint64_t number) const { return begin <= number && number < end; }
  };

  uint64_t end() const { return first_ + buffer_.size(); }

  bool open_loop(const Offload &op) {
    unsigned length = body_length(op.word);
    if (length > kDepth) fault(op.pc, "a body of %u instructions exceeds the limit of 32", length);
    if (op.integer >= kIterations) {
      fault(op.pc, "frep.o is given %d iterations, but takes from 1 to 65536", op.integer + 1);
    }
    if (!nest_.empty() && !nest_[0].holds(end())) return false;
    if (nest_.size() == kNesting) fault(op.pc, "a nest of frep.o holds more than 2 loops");
    if (!nest_.empty() && end() + length > nest_[0].end) {
      fault(op.pc, "an inner frep.o ends after the outer one");
    }
    nest_.push_back({end(), end() + length, op.integer + 1, 0, op.word});
    return true;
  }

  std::deque<Offload> buffer_;
  std::vector<Loop> nest_;
  uint64_t first_ = 0, next_ = 0;
};
