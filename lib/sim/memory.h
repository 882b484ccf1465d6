// Main memory: the bytes, and an AXI4 slave in front of them.
#pragma once

#include <fcntl.h>
#include <sys/mman.h>

#include <cstdlib>
#include <cstring>
#include <deque>

#include "npu.h"

// Ends the simulation. `kind` and `value` go to the Python side, which words the message.
struct Stop {
  const char *kind;
  uint32_t value = 0;
  const char *detail = "";
};

// Random stalls, which come in stretches of different density. Without stress there are none.
class Chance {
 public:
  Chance(bool stress, uint64_t seed) : stress_(stress), state_(seed) {}

  uint64_t next() {  // This is SplitMix64.
    uint64_t x = state_ += 0x9e3779b97f4a7c15;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
  }

  bool passes() {
    if (!stress_) return true;
    uint64_t x = next();
    if (x % 128 == 0) stalled_sixteenths_ = "\0\0\2\4\4\10\14\17"[x >> 61];
    return (x >> 8) % 16 >= stalled_sixteenths_;
  }

  Chance fork() { return Chance(stress_, next()); }

 private:
  bool stress_;
  uint64_t state_;
  unsigned stalled_sixteenths_ = 4;
};

class Memory {
 public:
  // With a file, the bytes are those of the file, so they last from run to run.
  explicit Memory(uint32_t size, const char *file = nullptr) : size_(size) {
    int flags = file ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS;
    void *at = mmap(nullptr, size, PROT_READ | PROT_WRITE, flags, file ? open(file, O_RDWR) : -1, 0);
    if (at == MAP_FAILED) throw Stop{"host", 0, "there is no room for the simulated main memory"};
    bytes_ = (uint8_t *)at;
  }

  // The result is null unless all of the range is in memory.
  uint8_t *at(uint32_t address, uint64_t count) const {
    uint32_t offset = address - MAIN_MEMORY;
    return offset + count <= size_ ? bytes_ + offset : nullptr;
  }

 private:
  uint32_t size_;
  uint8_t *bytes_;
};

// Moves one beat a cycle each way, and holds any number of bursts. Read data come `latency` cycles
// after their address. A write takes effect with its response, as long after its last beat.
class AxiSlave {
 public:
  AxiSlave(Memory &memory, unsigned bus_bytes, unsigned latency, Chance chance)
      : memory_(memory), bus_(bus_bytes), latency_(latency), ar_(chance.fork()), r_(chance.fork()),
        aw_(chance.fork()), w_(chance.fork()), b_(chance.fork()) {}

  bool idle() const { return reads_.empty() && writes_.empty() && beats_.empty(); }

  void drive(NpuInputs &in, uint64_t now) {
    in.arready = ar_.passes();
    in.awready = aw_.passes();
    in.wready = w_.passes();
    if (!in.rvalid && !reads_.empty() && reads_.front().due <= now && r_.passes()) {
      const Burst &burst = reads_.front().burst;
      std::memcpy(in.rdata, memory_.at(beat_address(burst, read_beat_) / bus_ * bus_, bus_), bus_);
      in.rlast = read_beat_ == burst.length;
      in.rvalid = true;
    }
    if (!in.bvalid && whole_writes_ && writes_.front().due <= now && b_.passes()) {
      commit_write();
      in.bvalid = true;
    }
  }

  // Takes the cycle's handshakes, and says whether there was one.
  bool sample(NpuInputs &in, const NpuOutputs &out, uint64_t now) {
    bool ar = held_ar_.taken(out.arvalid, in.arready, out.ar, "a read address changed in a stall");
    bool aw = held_aw_.taken(out.awvalid, in.awready, out.aw, "a write address changed in a stall");
    bool w = held_w_.taken(out.wvalid, in.wready, out.w, "write data changed in a stall");
    bool r = in.rvalid && out.rready, b = in.bvalid && out.bready;
    if (ar) reads_.push_back({checked(out.ar), now + latency_});
    if (aw) writes_.push_back({checked(out.aw), 0});
    if (w) beats_.push_back(out.w);
    if (aw || w) match_beats(now);
    if (r) {
      in.rvalid = false;
      read_beat_ = in.rlast ? 0 : read_beat_ + 1;
      if (in.rlast) reads_.pop_front();
    }
    if (b) {
      in.bvalid = false;
      writes_.pop_front();
      whole_writes_--;
    }
    return ar || aw || w || r || b;
  }

 private:
  struct Request {
    Burst burst;
    uint64_t due;
  };

  static bool same(const Burst &a, const Burst &b) {
    return a.address == b.address && a.length == b.length && a.size == b.size && a.kind == b.kind;
  }
  static bool same(const WriteBeat &a, const WriteBeat &b) {
    return !std::memcmp(&a, &b, sizeof a);
  }

  // An offer is never withdrawn or changed.
  template <class Payload>
  struct Held {
    bool stalled = false;
    Payload payload;

    bool taken(bool valid, bool ready, const Payload &now, const char *complaint) {
      if (stalled && !(valid && same(payload, now))) throw Stop{"axi", 0, complaint};
      stalled = valid && !ready;
      if (stalled) payload = now;
      return valid && ready;
    }
  };

  static uint32_t beat_address(const Burst &burst, unsigned beat) {
    return beat ? ((burst.address >> burst.size) + beat) << burst.size : burst.address;
  }

  const Burst &checked(const Burst &burst) const {
    auto require = [&](bool holds, const char *complaint) {
      if (!holds) throw Stop{"axi", burst.address, complaint};
    };
    uint32_t last = beat_address(burst, burst.length);
    require(burst.kind == 1, "a burst is not incrementing");
    require(1u << burst.size <= bus_, "a burst's beats are wider than the bus");
    require(burst.address >> 12 == last >> 12, "a burst crosses a 4 KiB boundary");
    require(memory_.at(burst.address, 1), "a burst lies outside main memory");
    return burst;
  }

  // Write data may come before their address.
  void match_beats(uint64_t now) {
    while (whole_writes_ < writes_.size() && matched_beats_ < beats_.size()) {
      Request &write = writes_[whole_writes_];
      bool last = write_beat_ == write.burst.length;
      if (beats_[matched_beats_++].last != last) {
        throw Stop{"axi", write.burst.address, "WLAST does not mark a burst's last beat"};
      }
      write_beat_ = last ? 0 : write_beat_ + 1;
      if (last) write.due = now + latency_, whole_writes_++;
    }
  }

  void commit_write() {
    const Burst &burst = writes_.front().burst;
    for (unsigned beat = 0; beat <= burst.length; beat++, matched_beats_--, beats_.pop_front()) {
      uint32_t first = beat_address(burst, beat), last = first | ((1u << burst.size) - 1);
      uint8_t *row = memory_.at(first / bus_ * bus_, bus_);
      const WriteBeat &w = beats_.front();
      for (unsigned lane = 0; lane < bus_; lane++) {
        if (!(w.strobes[lane / 8] >> lane % 8 & 1)) continue;
        if (lane < first % bus_ || lane > last % bus_) {
          throw Stop{"axi", first, "a write strobe is set outside its beat's bytes"};
        }
        row[lane] = w.data[lane];
      }
    }
  }

  Memory &memory_;
  const unsigned bus_, latency_;
  Chance ar_, r_, aw_, w_, b_;
  Held<Burst> held_ar_, held_aw_;
  Held<WriteBeat> held_w_;
  std::deque<Request> reads_, writes_;
  std::deque<WriteBeat> beats_;
  unsigned read_beat_ = 0, write_beat_ = 0;
  // These count the writes that have all their beats, and the beats seen of the next one.
  size_t whole_writes_ = 0, matched_beats_ = 0;
};
