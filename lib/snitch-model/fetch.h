// The instruction cache. It starts cold, fetches one line ahead, and is too large to fill.
#pragma once

#include <algorithm>
#include <vector>

#include "machine.h"

class Fetch {
 public:
  explicit Fetch(Machine &machine) : m_(machine) { forget(0); }

  // Drops every line but the one that is running.
  void forget(uint32_t pc) {
    arrives_.assign(m_.main.size / m_.delays.line_bytes + 2, 0);
    if (m_.main.at(pc, 4)) arrives_[line_of(pc)] = m_.now;
  }

  bool ready(uint32_t pc) {
    if (pc % 4 || !m_.main.at(pc, 4)) fault(pc, "there is no instruction here");
    if (request(line_of(pc)) > m_.now) return false;
    request(line_of(pc) + 1);
    return true;
  }

 private:
  size_t line_of(uint32_t pc) const { return (pc - m_.main.base) / m_.delays.line_bytes; }

  Cycle request(size_t line) {
    if (!arrives_[line]) arrives_[line] = m_.now + m_.delays.miss;
    return arrives_[line];
  }

  Machine &m_;
  std::vector<Cycle> arrives_;  // A line that was never asked for has 0.
};
