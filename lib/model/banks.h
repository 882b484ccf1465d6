// The timing of the scratchpad: ports, their taps, and the banks' arbiter. No data passes here.
#pragma once

#include "machine.h"

using Banks = unsigned _BitInt(BANK_BITS);  // This has a bit for each bank, or for each tap.

inline Banks ones(u32 count) { return count < BANK_BITS ? (Banks(1) << count) - 1 : ~Banks(0); }

// Consecutive words lie in consecutive banks or taps, of which there is a power of two.
struct Places {
  u32 count;
  Banks all = ones(count);

  Banks of(u32 word, u32 words) const {
    Banks run = (Banks(1) << words) - 1;
    u32 first = word & (count - 1);
    return (run << first | run >> 1 >> (count - 1 - first)) & all;
  }
};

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

  struct Bytes {
    u32 address, count;
  };

  u32 pushed = 0;
  u32 finished[3] = {}, beats[3] = {};  // These are counts after this cycle and the two before.
  u32 popped = 0;
  bool room = true, conflict = false, urgent = false;
  Banks wanted = 0, ahead = 0, granted = 0;

  Port(Machine &m, Kind kind)
      : kind_(kind),
        banks_{m.sizes.banks},
        taps_{kind.rows > 1 ? least(kind.taps, banks_.count) : banks_.count},
        rows_(m.make<Row>(kind.rows)) {
    for (u32 bank = 0; bank < banks_.count; bank += taps_.count) repeat_ |= Banks(1) << bank;
  }

  bool has_beat() const { return beats[2] != popped; }

  // Describes each row of the access that `push` then queues. `place` gives a row's bytes.
  template <class Place>
  void set_rows(Place place) {
    const Places banks = banks_, taps = taps_;
    const u32 entry = pushed % kQueue;
    EACH(r, kind_.rows) rows_[r].accesses[entry] = decoded(place(r), banks, taps);
  }

  void set(u32 row, u32 address, u32 bytes) {
    rows_[row].accesses[pushed % kQueue] = decoded({address, bytes}, banks_, taps_);
  }

  void push(bool ends_beat, bool is_urgent = false) {
    ends_beat_[pushed % kQueue] = ends_beat, urgent_[pushed % kQueue] = is_urgent;
    pushed++;
  }

  void request() {
    room = pushed - finished[0] < kind_.accesses;
    finished[2] = finished[1], finished[1] = finished[0], beats[2] = beats[1], beats[1] = beats[0];
    conflict = lost_, lost_ = urgent = false, wanted = granted = 0;
    if (!idle()) share_taps();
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
    for (u32 half = banks_.count / 2; half >= taps_.count; half /= 2) taps |= taps >> half;
    const u32 first = finished[0], first_beat = beats[0];
    u32 accesses_done = kQueue, beats_done = kQueue;
    bool lost = false;
    EACH(r, kind_.rows) {
      Row &row = rows_[r];
      u32 next = row.next;
      bool short_of_words = (row.access().left &= ~(row.served & taps)) != 0;
      bool done = row.active & !short_of_words;
      lost |= row.active & short_of_words;
      beats_done = least(beats_done, (row.beats += done & ends_beat_[next % kQueue]) - first_beat);
      accesses_done = least(accesses_done, (row.next = next + done) - first);
    }
    lost_ = lost;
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

  static Access decoded(Bytes bytes, const Places &banks, const Places &taps) {
    u32 word = bytes.address / 8;
    u32 count = bytes.count ? (bytes.address + bytes.count + 7) / 8 - word : 0;
    return {word, count, banks.of(word, count), taps.of(word, count)};
  }

  bool idle() const { return pushed == finished[0]; }

  // Each tap goes to the first row that wants it, but a row with a beat to spare gives way.
  void share_taps() {
    const bool in_step = !kind_.depth || kind_.lanes;
    const u32 end = in_step ? finished[0] + 1 : pushed, left = popped, depth = kind_.depth ?: ~0u;
    Banks pressed = 0, claimed = 0, asked = 0, clashes = 0;
    EACH(r, kind_.rows) {
      Row &row = rows_[r];
      const Access &access = row.access();
      u32 held = row.beats - left;
      bool active = row.active = (row.next != end) & (held < depth || !kind_.depth);
      bool is_ahead = row.ahead = !in_step & (held > 2);
      Banks taps = row.served = active ? access.left : 0;
      clashes |= claimed & taps, claimed |= taps, pressed |= is_ahead ? 0 : taps;
      asked |= access.banks & taps * repeat_;
    }
    wanted = clashes ? settle_clashes(pressed, in_step) : asked;
    ahead = ~(pressed * repeat_), urgent = urgent_[finished[0] % kQueue];
  }

  Banks settle_clashes(Banks pressed, bool in_step) {
    Banks pressed_before = 0, claimed = 0, asked = 0;
    EACH(r, kind_.rows) {
      Row &row = rows_[r];
      Banks taps = row.served;
      row.served &= ~(row.ahead ? pressed | claimed : pressed_before);
      asked |= row.access().banks & row.served * repeat_;
      claimed |= taps, pressed_before |= row.ahead ? 0 : taps;
      if (row.served != taps && r && !in_step) share(row, rows_[r - 1]);
    }
    if (kind_.lanes) share_all();
    return asked;
  }

  static Banks common(const Access &a, const Access &b, const Places &places) {
    u32 first = most(a.word, b.word), end = least(a.word + a.count, b.word + b.count);
    return first < end ? places.of(first, end - first) : 0;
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
  const Places banks_, taps_;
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
