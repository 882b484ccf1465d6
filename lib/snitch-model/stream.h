// One stream semantic register: an address generator with a FIFO, and room for one waiting job.
#pragma once

#include <deque>

#include "machine.h"

class Stream {
 public:
  static constexpr unsigned kCount = 3;

  Stream(Machine &machine, unsigned number) : m_(machine), number_(number) {}

  bool configurable() const { return !waiting_; }

  void configure(unsigned reg, uint32_t value, uint32_t pc) {
    if (reg == 1) {
      if (value >= kRepeats) fault(pc, "a repeat of %u exceeds the limit of 16", value + 1);
      next_.repeat = value;
    } else if (reg >= 2 && reg < 6) {
      if (value >= kBound) fault(pc, "a stream's bound of %d is not from 1 to 131072", value + 1);
      next_.last[reg - 2] = value;
    } else if (reg >= 6 && reg < 10) {
      if (value % 8) fault(pc, "a stream's increment of %d is no multiple of 8 bytes", value);
      next_.increment[reg - 6] = value;
    } else if (reg >= 24) {
      next_.pointer = value, next_.levels = reg % 4 + 1, next_.writes = reg >= 28;
      waiting_ = true;
    } else {
      fault(pc, "stream register %u is not modelled", reg);
    }
    next_.pc = pc;
  }

  uint32_t read_register(unsigned reg, uint32_t pc) const {
    if (reg == 0) {
      return !running_ << 31 | job_.writes << 30 | (job_.levels - 1) << 28 | job_.pointer % kBound;
    }
    if (reg >= 10) fault(pc, "stream register %u is not modelled", reg);
    return reg == 1 ? job_.repeat : reg < 6 ? job_.last[reg - 2] : job_.increment[reg - 6];
  }

  void step() {
    if (!running_) take_next();
    if (!running_) return;
    bool ready = job_.writes ? fetched_.empty() && !results_.empty() : fetched_.size() < kCredits;
    if (!ready || !m_.claim(job_.pointer, number_ == 0)) return;
    if (!m_.scratchpad.at(job_.pointer, 8)) {
      fault(job_.pc, "stream %u reaches 0x%08x, outside the scratchpad", number_, job_.pointer);
    }
    if (job_.writes) {
      m_.store(job_.pointer, 8, results_.front(), job_.pc);
      results_.pop_front();
    } else {
      fetched_.push_back({m_.load(job_.pointer, 8, job_.pc), m_.now + kFetchCycles});
    }
    advance();
  }

  bool has_operand() const { return !fetched_.empty() && fetched_.front().arrives <= m_.now; }

  uint64_t take_operand() {
    uint64_t value = fetched_.front().value;
    if (delivered_++ == job_.repeat) delivered_ = 0, fetched_.pop_front();
    return value;
  }

  bool takes_result() const { return running_ && job_.writes && results_.size() < kCredits; }

  void give_result(uint64_t value) { results_.push_back(value); }

  bool writing() const { return (running_ && job_.writes) || (waiting_ && next_.writes); }

  bool idle() const { return !running_ && !waiting_ && fetched_.empty() && results_.empty(); }

  void check_finished() const {
    if (idle()) return;
    const char *what = !fetched_.empty() ? "has elements that nothing reads"
                       : running_        ? "waits for results that never come"
                                         : "was given more results than it writes";
    fault(job_.pc, "stream %u %s", number_, what);
  }

 private:
  static constexpr unsigned kLevels = 4, kRepeats = 16, kBound = 1 << 17;
  static constexpr unsigned kCredits = 4, kFetchCycles = 2;

  struct Job {
    uint32_t repeat = 0, last[kLevels] = {}, increment[kLevels] = {};
    uint32_t pointer = 0, levels = 1, pc = 0;
    bool writes = false;
  };
  struct Element {
    uint64_t value;
    Cycle arrives;
  };

  // The hardware follows the shadow registers as soon as it has made a job's last address.
  void take_next() {
    if (next_.repeat != job_.repeat && !fetched_.empty()) {
      fault(next_.pc, "the repeat of stream %u changed before its last element was read", number_);
    }
    if (waiting_ && !next_.writes && !results_.empty()) {
      fault(job_.pc, "stream %u was given more results than it writes", number_);
    }
    job_ = next_;
    running_ = waiting_, waiting_ = false;
  }

  void advance() {
    for (unsigned level = 0; level < job_.levels; level++) {
      if (index_[level]++ < job_.last[level]) {
        job_.pointer += job_.increment[level];
        return;
      }
      index_[level] = 0;
    }
    running_ = false;
  }

  Machine &m_;
  const unsigned number_;
  Job job_, next_;
  bool running_ = false, waiting_ = false;
  uint32_t index_[kLevels] = {}, delivered_ = 0;
  std::deque<Element> fetched_;
  std::deque<uint64_t> results_;
};
