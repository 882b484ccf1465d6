// Streamers. A reader reads the scratchpad as it queues an access, and a writer writes it likewise.
#pragma once

#include "addresses.h"
#include "copies.h"

// Delivers beats of rows x columns elements of `cell` bytes, or the job's constant.
template <Role R>
class Reader : public Streamer<R> {
  using Base = Streamer<R>;
  using Base::m_, Base::npu, Base::sizes, Base::stream_, Base::address, Base::count;

 public:
  using Base::port, Base::stream_of;

  Reader(Machine &m, Queue &queue, const StreamerSizes &given)
      : Base(m, queue, given), beats_(m.make<u8>((kTokens + 1) * pitch_)) {}

  HOT void step() {
    if (!this->has_access() || given_ - taken_ == kTokens) return;
    if (!same_ && !(port.room() && this->access())) return;
    const bool nibbles = stream_->nibbles, reads = !same_ || nibbles;
    u8 *beat = beats_ + (read_ += reads) % kTokens * pitch_;
    if (reads) read(beat);
    if (nibbles) keep_halves(beat);
    Token &token = tokens_[given_++ % kTokens] = {beat, this->uniform_, false};
    same_ = this->next_beat(), token.last_use = !same_;
  }

  // These serve the job that the engine is on.
  HOT bool valid(u32 number) {
    return !stream_of(number).memory || (given_ != taken_ && port.has_beat());
  }
  bool uniform(u32 number) { return !stream_of(number).memory || front().uniform; }

  HOT u8 *data(u32 number) {
    const Stream &stream = stream_of(number);
    if (stream.memory) return front().beat;
    u8 *constants = beats_ + kTokens * pitch_;
    if (spread_ != stream.constant) {
      spread_ = stream.constant;
      convert({constants, sizes.cell, sizes.cell}, {&spread_, 8, 0}, sizes.rows * sizes.columns);
    }
    return constants;
  }

  HOT void take(u32 number) {
    if (stream_of(number).memory) port.popped += front().last_use, taken_++;
  }

 private:
  static constexpr u32 kTokens = 8;

  struct Token {
    u8 *beat;
    bool uniform, last_use;
  };

  Token &front() { return tokens_[taken_ % kTokens]; }
  u32 line() const { return sizes.columns * cell(); }
  u32 cell() const { return R == kVectorReader ? sizeof(u64) : sizes.cell; }

  // Positions that are out of bounds get whatever lies there.
  HOT void read(u8 *beat) {
    const u8 *scratchpad = m_.scratchpad;
    const u32 size = stream_->size, rows = sizes.rows, columns = sizes.columns, line = this->line();
    const bool straight = this->whole_ && !this->transposed_;
    if (R == kVectorReader && straight) {
      with_type(size, [&](auto given) {
        EACH(r, rows) {
          u64 *to = reinterpret_cast<u64 *>(beat + r * line), value;
          if (this->broadcast_) {
            copy<u64, decltype(given)>(&value, scratchpad + address(r));
            const Simd<u64, kOverrun / 8> values = value;
            for (u32 c = 0; c < columns; c += kOverrun / 8)
              __builtin_memcpy(to + c, &values, kOverrun);
          } else {
            auto *from = reinterpret_cast<const decltype(given) *>(scratchpad + address(r));
            for (u32 c = 0; c < columns; c += 8) copy<u64, decltype(given), 8>(to + c, from + c);
          }
        }
      });
    } else if (straight && !this->broadcast_ && size == cell()) {
      const u32 *addresses = this->addresses();
      if (line == 8 && rows == 8) {
#pragma unroll
        EACH(r, 8) copy<u64, u64>(beat + r * 8, scratchpad + addresses[r]);
      } else {
        EACH(r, rows) overrun(beat + r * line, scratchpad + addresses[r], line);
      }
    } else {
      read_elements(beat);
    }
  }

  COLD void read_elements(u8 *beat) {
    const u32 size = stream_->size, cell = this->cell(), line = this->line();
    for (u32 r = 0; r < sizes.rows && count(r); r++) {
      if (this->whole_) {
        Cells to = this->transposed_ ? Cells{beat + r * cell, cell, line}
                                     : Cells{beat + r * line, cell, cell};
        convert(to, {m_.scratchpad + address(r), size, this->broadcast_ ? 0 : size}, sizes.columns);
        continue;
      }
      EACH(c, count(r)) {
        u8 *from = m_.scratchpad + ((address(r) + c * this->column_stride_) & npu.address_mask);
        convert({beat + r * line + c * cell, cell, 0}, {from, size, 0}, 1);
      }
    }
  }

  HOT void keep_halves(u8 *beat) {
    const u32 shift = this->nest_.index(0) % 2 * 4;
    auto *words = reinterpret_cast<Simd<u32, kOverrun / 4> *>(beat);
    EACH(n, pitch_ / kOverrun - 1) words[n] = words[n] >> shift & 0x0f0f0f0f;
  }

  const u32 pitch_ = (sizes.rows * line() + 2 * kOverrun - 1) & -kOverrun;
  Token tokens_[kTokens];
  u8 *const beats_;  // The last is full of the constant `spread_`.
  u64 spread_ = 0;
  u32 given_ = 0, taken_ = 0, read_ = 0;
  bool same_ = false;
};

template <Role R>
class Writer : public Streamer<R> {
  using Base = Streamer<R>;
  using Base::m_, Base::npu, Base::sizes, Base::address, Base::count;

 public:
  using Base::Base;

  // Makes one access for the beat, and says whether all of it has been taken.
  HOT bool put(u32 number, const u64 *beat) {
    if (!this->stream_of(number).memory) return true;
    if (!this->has_access() || !this->port.room()) return false;
    const u32 first = this->element_, offset = first * this->column_stride_;
    const bool ends = this->access(), whole = this->whole_;
    with_type(this->stream_->size, [&](auto made) {
      EACH(r, sizes.rows) {
        if (count(r) <= first) break;
        u8 *to = m_.scratchpad + ((address(r) + offset) & npu.address_mask);
        copy<decltype(made), u64>(to, beat + r * sizes.columns + first, whole ? count(r) : 1);
      }
    });
    if (ends) this->next_beat();
    return ends;
  }
};
