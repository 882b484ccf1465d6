// The timing of the scratchpad: ports, their taps, and the banks' arbiter. No data passes here.
#pragma once

#include "machine.h"

using Banks = unsigned _BitInt(BANK_BITS);  // This has a bit for each bank, or for each tap.

inline Banks ones(u32 count) { return count < BANK_BITS ? (Banks(1) << count) - 1 : ~Banks(0); }

// Marks the places of `count` consecutive words among `places`, which is a power of two.
inline Banks places_of(u32 word, u32 count, u32 places) {
  Banks run = ones(count);
  u32 first = word & (places - 1);
  return (run << first | run >> 1 >> (places - 1 - first)) & ones(places);
}

// Each row of a port works through the same accesses, and asks again for the words that it lost.
// A reader's rows run independently, and a writer's in step.
class Port {
 public:
  struct Kind {
    u32 rows, taps;
    u32 accesses;        // It holds so many that are unfinished.
    u32 depth;           // A row holds so many beats. A writer has 0.
    bool lanes = false;  // The rows are a shuffler's, which run in step and share any word.
  };

  u32 pushed = 0;
  u32 finished[3] = {}, beats[3] = {};  // These are counts after this cycle and the two before.
  u32 popped = 0;
  bool room = true, conflict = false, urgent = false;
  Banks wanted = 0, ahead = 0, granted = 0;

  Port(Machine &m, Kind kind)
      : kind_(kind),
        banks_(m.sizes.banks),
        taps_(kind.rows > 1 ? least(kind.taps, banks_) : banks_),
        rows_(m.make<Row>(kind.rows)) {
    for (u32 bank = 0; bank < banks_; bank += taps_) repeat_ |= Banks(1) << bank;
  }

  bool has_beat() const { return beats[2] != popped; }

  // Describes one row of the access that `push` then queues.
  void set(u32 row, u32 address, u32 bytes) {
    u32 word = address / 8, count = bytes ? (address + bytes + 7) / 8 - word : 0;
    rows_[row].accesses[pushed % kQueue] = {word, count, places_of(word, count, banks_),
                                            places_of(word, count, taps_)};
  }

  void push(bool ends_beat, bool is_urgent = false) {
    ends_beat_[pushed % kQueue] = ends_beat, urgent_[pushed % kQueue] = is_urgent;
    pushed++;
  }

  // Each tap goes to the first row that wants it, but a row with a beat to spare gives way.
  void request() {
    room = pushed - finished[0] < kind_.accesses;
    finished[2] = finished[1], finished[1] = finished[0], beats[2] = beats[1], beats[1] = beats[0];
    conflict = lost_, lost_ = urgent = false, wanted = granted = 0;
    if (idle()) return;
    const bool in_step = !kind_.depth || kind_.lanes;
    Banks pressed = 0, pressed_before = 0, claimed = 0, asked = 0;
    EACH(r, kind_.rows) {
      Row &row = rows_[r];
      row.active = (in_step ? row.next == finished[0] : row.next != pushed) &&
                   (!kind_.depth || row.beats - popped < kind_.depth);
      row.ahead = !in_step && row.beats - popped > 2;
      if (row.active && !row.ahead) pressed |= row.access().left;
    }
    EACH(r, kind_.rows) {
      Row &row = rows_[r];
      row.served = 0;
      if (!row.active) continue;
      const Access &access = row.access();
      row.served = access.left & ~(row.ahead ? pressed | claimed : pressed_before);
      asked |= access.banks & row.served * repeat_;
      claimed |= access.left;
      if (!row.ahead) pressed_before |= access.left;
      if (row.served != access.left && r && !in_step) share(row, rows_[r - 1]);
    }
    if (kind_.lanes) share_all();
    wanted = asked, ahead = ~(pressed * repeat_), urgent = urgent_[finished[0] % kQueue];
  }

  // These banks hold the very words that `other` is reading.
  Banks shared_with(const Port &other) const {
    Banks same = 0;
    EACH(r, kind_.rows)
      EACH(s, other.kind_.rows) {
        Row &row = rows_[r], &theirs = other.rows_[s];
        if (!row.served || !theirs.served) continue;
        same |= common(row.access(), theirs.access(), banks_) & row.served * repeat_ &
                theirs.served * other.repeat_;
      }
    return same & other.granted;
  }

  void receive() {
    if (idle()) return;
    Banks taps = granted;
    for (u32 half = banks_ / 2; half >= taps_; half /= 2) taps |= taps >> half;
    u32 accesses_done = kQueue, beats_done = kQueue;
    EACH(r, kind_.rows) {
      Row &row = rows_[r];
      if (row.active) {
        if (row.access().left &= ~(row.served & taps)) lost_ = true;
        else row.beats += ends_beat_[row.next++ % kQueue];
      }
      accesses_done = least(accesses_done, row.next - finished[0]);
      beats_done = least(beats_done, row.beats - beats[0]);
    }
    finished[0] += accesses_done, beats[0] += beats_done;
  }

 private:
  static constexpr u32 kQueue = 4;

  struct Access {
    u32 word, count;
    Banks banks, left;  // It still needs the taps in `left`.
  };

  struct Row {
    Access accesses[kQueue];
    Banks served;
    u32 next, beats;
    bool active, ahead;

    Access &access() { return accesses[next % kQueue]; }
  };

  bool idle() const { return pushed == finished[0]; }

  static Banks common(const Access &a, const Access &b, u32 places) {
    u32 first = most(a.word, b.word), end = least(a.word + a.count, b.word + b.count);
    return first < end ? places_of(first, end - first, places) : 0;
  }

  void share(Row &row, Row &other) {
    if (Banks both = row.access().left & other.served) {
      row.served |= both & common(row.access(), other.access(), taps_);
    }
  }

  void share_all() {
    EACH(r, kind_.rows) {
      Row &row = rows_[r];
      if (row.active && row.served != row.access().left)
        EACH(s, kind_.rows) share(row, rows_[s]);
    }
  }

  const Kind kind_;
  const u32 banks_, taps_;
  Row *rows_;
  Banks repeat_ = 0;  // A product with this turns taps into the banks that reach them.
  bool ends_beat_[kQueue] = {}, urgent_[kQueue] = {}, lost_ = false;
};

// This follows npu_arbiter.sv.
class Arbiter {
 public:
  enum Rank { kOperand, kResult, kVectorReader, kVectorWriter, kOther };

  bool favours_results = false, favours_vector = false;

  // Ports are added in their order of priority.
  void add(Port &port, Rank rank) { ports_[count_] = &port, ranks_[count_++] = rank; }

  void step() {
    Banks taken = 0, pressing = 0;
    EACH(p, count_) {
      Port &port = *ports_[p];
      port.request();
      if (!port.wanted) continue;
      if (port.urgent) port.granted = port.wanted & ~taken, taken |= port.wanted;
      if (ranks_[p] == kOperand) pressing |= port.wanted & ~port.ahead;
      else if (ranks_[p] == kResult ? favours_results : ranks_[p] != kOther && favours_vector) {
        pressing |= port.wanted;
      }
    }
    EACH(p, count_) {
      Port &port = *ports_[p];
      if (!port.wanted || port.urgent) continue;
      port.granted = port.wanted & ~taken & ~(ranks_[p] == kOperand ? port.ahead & pressing : 0);
      taken |= port.granted;
      bool follows = ranks_[p] == kVectorReader && p && ranks_[p - 1] == kVectorReader;
      if (follows && port.wanted & ports_[p - 1]->granted) {
        port.granted |= port.shared_with(*ports_[p - 1]);
      }
    }
    EACH(p, count_) ports_[p]->receive();
  }

 private:
  Port *ports_[NPU_ALL_MOVERS + kUnits];
  Rank ranks_[NPU_ALL_MOVERS + kUnits];
  u32 count_ = 0;
};
