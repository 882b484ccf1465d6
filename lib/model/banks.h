// The timing of the scratchpad's ports and their taps. No data passes here.
#pragma once

#include "simd.h"

#if BANK_BITS == 64
using Banks = u64;  // This has a bit for each bank.
#else
using Banks = unsigned _BitInt(BANK_BITS);
#endif

HOT constexpr Banks ones(u32 count) {
  return count < BANK_BITS ? (Banks(1) << count) - 1 : ~Banks(0);
}

enum Role { kVectorReader, kVectorWriter, kA, kB, kResult, kInitial, kDmaIn, kDmaOut, kLoads };

constexpr bool has_rows(Role role) { return role <= kB || role == kDmaOut; }

// So many rows of a port step together, in one of the host's vector registers.
constexpr u32 width_of(Role role) {
  return BANK_BITS > 64 || !has_rows(role) ? 1 : role <= kVectorWriter ? 2 : 8;
}

// How far a port has come. It keeps the times of events, so an idle port needs no step.
class Progress : protected Part {
 public:
  u64 pushed = 0, finished = 0;  // These count accesses.
  u64 beats = 0, popped = 0;

  explicit Progress(Machine &m) : Part(m) {}

  bool idle() const { return pushed == finished; }

  // The first `count` accesses had finished `age` cycles ago.
  bool landed(u64 count, u32 age) const {
    return finished >= count &&
           (finished - count >= kQueue || finished_at_[count % kQueue] + age <= m_.now);
  }

  bool has_beat(u32 age = 2) const {
    return beats != popped && beat_at_[popped % kBeats] + age <= m_.now;
  }

 protected:
  static constexpr u32 kQueue = 4, kBeats = 16;

  Cycle finished_at_[kQueue] = {}, beat_at_[kBeats] = {};
};

// Each row of a port works through the same accesses, and asks again for the words that it lost.
// A reader's rows run independently. A writer's run in step, and so do a shuffler's lanes.
template <Role R>
class Port : public Progress {
 public:
  static constexpr Role kRole = R;
  static constexpr u32 kWidth = width_of(R);
  static constexpr bool kOperand = R == kA || R == kB;
  using Words = Simd<u32, kWidth>;

  const StreamerSizes sizes = npu.ports[R];
  Banks wanted, pressed, granted;  // A row with no beat to spare needs the taps in `pressed`.

  Port(Machine &m, Cycle &conflict_at)
      : Progress(m), conflict_at_(conflict_at), groups_(m.make<Group>(groups())) {
    for (u32 bank = 0; bank < banks_; bank += taps_) repeat_ |= Banks(1) << bank;
  }

  // The rows that fill up the last group ask for nothing.
  u32 groups() const { return has_rows(R) ? (sizes.rows + kWidth - 1) / kWidth : 1; }

  // An access that finishes makes room from the next cycle on.
  bool room() const {
    return pushed - finished + (finished_at_[finished % kQueue] == m_.now) < sizes.accesses;
  }
  bool urgent() const { return R >= kDmaIn && urgent_[finished % kQueue]; }

  // These three describe the rows of the access that `push` then queues.
  HOT void set_group(u32 g, Words address, Words bytes) {
    Words word = groups_[g].words[pushed % kQueue] = address >> 3;
    Words count = bytes != 0 ? ((address + bytes + 7) >> 3) - word : 0;
    groups_[g].banks[pushed % kQueue] = banks_of<kWidth>(word, count);
  }

  void set(u32 r, u32 address, u32 bytes) {
    Group &group = groups_[r / kWidth];
    u32 word = element<u32>(group.words[pushed % kQueue], r % kWidth) = address / 8;
    element<Banks>(group.banks[pushed % kQueue], r % kWidth) =
        banks_of<1>(word, (address + bytes + 7) / 8 - word);
  }

  void clear() { EACH(g, groups()) groups_[g].banks[pushed % kQueue] = 0; }

  HOT void push(bool ends_beat, bool is_urgent = false) {
    u32 entry = pushed++ % kQueue;
    ends_beat_ = (ends_beat_ & ~(1u << entry)) | ends_beat << entry;
    if (R >= kDmaIn) urgent_[entry] = is_urgent;
  }

  // The arbiter calls this and `receive` in every cycle in which the port is not idle.
  HOT void request() {
    if (lost_) conflict_at_ = m_.now;
    const u64 end = kInStep ? finished + 1 : pushed;
    Banks asked = 0, needed = 0;
    bool clash = false;
    EACH(g, groups()) {
      Group &rows = groups_[g];
      const Counts held = rows.beats - popped;
      rows.active = rows.next != end;
      if constexpr (kReads) rows.active &= held < u64(sizes.depth);
      if constexpr (R == kVectorReader) rows.entry = rows.next;
      rows.left = current(rows) & ~rows.got;
      const Masks served = rows.served = rows.active ? rows.left : 0;
      const Banks banks = united<kWidth>(served, clash);
      clash |= (asked & banks) != 0, asked |= banks;
      if constexpr (kOperand) needed |= united<kWidth>(held > kPressedUpTo ? 0 : served);
    }
    if constexpr (kOperand) pressed = taps_of(needed) * repeat_;
    if (has_rows(R)) taps_of(asked, clash);
    wanted = has_rows(R) && clash ? settle_clashes() : asked;
  }

  HOT void receive() {
    u32 lost = 0, behind = 0, without_beat = 0;
    EACH(g, groups()) {
      Group &rows = groups_[g];
      const Masks got = rows.served & granted;
      const Truths complete = rows.left == got, done = rows.active & complete;
      lost |= bits<kWidth>(rows.active & !complete);
      rows.got = done ? 0 : rows.got | got;
      if constexpr (kReads) {
        rows.beats += done ? Counts(ends_beat_) >> (rows.next & (kQueue - 1)) & 1 : 0;
        without_beat |= bits<kWidth>(rows.beats == beats);
      }
      rows.next = done ? rows.next + 1 : rows.next;
      behind |= bits<kWidth>(rows.next == finished);
    }
    lost_ = lost;
    finished += !behind;
    Cycle &at = finished_at_[finished % kQueue];
    at = behind ? at : m_.now;
    if constexpr (kReads) beat_at_[beats % kBeats] = m_.now, beats += !without_beat;
  }

  // These banks hold the very words that `other` has read in this cycle.
  COLD Banks shared_with(const Port &other) const {
    Banks same = 0;
    EACH(r, sizes.rows)
      EACH(s, sizes.rows) same |= row(r).served & other.row(s).served & common(r, other, s);
    return same & other.granted;
  }

 private:
  static constexpr bool kReads = R != kVectorWriter && R != kResult && R != kDmaIn;
  static constexpr bool kInStep = !kReads || R == kDmaOut;
  static constexpr u64 kPressedUpTo = 2;  // A row with more beats than this is ahead.

  using Masks = Simd<Banks, kWidth>;
  using Counts = Simd<u64, kWidth>;
  using Truths = decltype(Counts() == Counts());

  struct Group {
    Masks banks[kQueue];
    Masks got, left, served;  // These are parts of the current access. Taps serve the last now.
    Counts next, entry, beats;
    Truths active;
    Words words[kQueue];
  };

  struct Row {
    Banks left, &served;
    bool ahead;
    u32 word, count;
  };

  // Consecutive words lie in consecutive banks, of which there is a power of two.
  template <u32 Width>
  HOT Simd<Banks, Width> banks_of(Simd<u32, Width> word, Simd<u32, Width> count) const {
    using Wide = Simd<Banks, Width>;
    const u32 last = banks_ - 1;
    const auto first = resized<u64, Width>(word & last);
    const Wide run = (Wide(1) << resized<u64, Width>(count)) - 1;
    return (run << first | run >> 1 >> (u64(last) - first)) & all_;
  }

  HOT Banks taps_of(Banks banks, bool &clash) const {
    for (u32 half = banks_ / 2; half >= taps_; half /= 2) {
      clash |= (banks & banks >> half) != 0;
      banks = (banks | banks >> half) & ones(half);
    }
    return banks;
  }

  HOT Banks taps_of(Banks banks) const {
    bool clash = false;
    return taps_of(banks, clash);
  }

  HOT Masks current(const Group &rows) const {
    if constexpr (kInStep) return rows.banks[finished % kQueue];
    else if constexpr (kWidth == 1) return rows.banks[rows.next % kQueue];
    else {
      const Truths odd = (rows.next & 1) != 0, high = (rows.next & 2) != 0;
      const Masks a = rows.banks[0], b = rows.banks[1], c = rows.banks[2], d = rows.banks[3];
      return high ? (odd ? d : c) : (odd ? b : a);
    }
  }

  HOT Row row(u32 r) const {
    Group &rows = groups_[r / kWidth];
    r %= kWidth;
    const u32 entry = element<u64>(R == kVectorReader ? rows.entry : rows.next, r) % kQueue;
    return {element<Banks>(rows.left, r), element<Banks>(rows.served, r),
            !kInStep && element<u64>(rows.beats, r) - popped > kPressedUpTo,
            element<u32>(rows.words[entry], r),
            u32(__builtin_popcountg(element<Banks>(rows.banks[entry], r)))};
  }

  // The accesses of two rows have the same word in these banks.
  HOT Banks common(u32 r, const Port &other, u32 s) const {
    const Row a = row(r), b = other.row(s);
    const u32 first = most(a.word, b.word), end = least(a.word + a.count, b.word + b.count);
    return first < end ? banks_of<1>(first, end - first) : 0;
  }

  // Each tap goes to the first row that wants it, but a row with a beat to spare gives way.
  COLD Banks settle_clashes() {
    Banks needed = 0, needed_before = 0, claimed = 0, asked = 0;
    u64 losers = 0;
    EACH(r, sizes.rows) needed |= row(r).ahead ? 0 : row(r).served;
    needed = taps_of(needed);
    EACH(r, sizes.rows) {
      const Row each = row(r);
      const Banks before = each.served, taps = taps_of(before);
      asked |= each.served &= ~((each.ahead ? needed | claimed : needed_before) * repeat_);
      claimed |= taps, needed_before |= each.ahead ? 0 : taps;
      if (each.served == before) continue;
      if (R == kDmaOut) losers |= u64(1) << r;
      else if (r && !kInStep) share(r, r - 1);
    }
    for (; losers; losers &= losers - 1)
      EACH(s, sizes.rows) share(__builtin_ctzll(losers), s);
    return asked;
  }

  // Neighbours that want the same word share it, and so do any of a shuffler's lanes.
  HOT void share(u32 r, u32 s) {
    if (Banks both = row(r).left & row(s).served) row(r).served |= both & common(r, *this, s);
  }

  const u32 banks_ = npu.banks, taps_ = sizes.rows > 1 ? least(sizes.taps, banks_) : banks_;
  const Banks all_ = ones(banks_);
  Banks repeat_ = 0;  // A product with this turns taps into the banks that reach them.
  Cycle &conflict_at_;
  Group *const groups_;
  u64 ends_beat_ = 0;
  bool urgent_[kQueue] = {}, lost_ = false;
};
