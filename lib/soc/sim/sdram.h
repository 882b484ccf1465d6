// A 16-bit SDRAM, as its data sheets describe it. It checks each command against the chip's rules
// at both ends of the range of clock rates, and shares nothing with the controller.
#pragma once

#include <algorithm>
#include <cstdint>
#include <stdexcept>
#include <vector>

class Sdram {
 public:
  struct Pins {
    unsigned command, bank, address, mask, data;
    bool driven;
  };

  Sdram(uint32_t bytes, unsigned row_bits, double lowest_mhz, double highest_mhz)
      : cells_(bytes / 2), rows_(1u << row_bits), columns_(bytes / 8 / rows_),
        longest_ns_(1000 / lowest_mhz), shortest_ns_(1000 / highest_mhz) {
    for (uint32_t i = 0; i < cells_.size(); i++) cells_[i] = i * 0x9e37 >> 3;
  }

  // Takes a rising edge of its clock, and returns what it drives until the next.
  uint16_t edge(const Pins &pins) {
    now_++;
    require(!(pins.driven && now_ <= bus_busy_until_), "both sides drive the data lines");
    if (pins.command != kNop) obey(pins);
    if (mode_) require(refreshes_ + 8 >= (now_ - ready_) * longest_ns_ / kRefreshNs, "it forgets");
    uint16_t out = read_ >= 0 ? cells_[read_] : now_ * 0x6d2b;
    if (read_ >= 0) bus_busy_until_ = now_ + 2;
    read_ = -1;
    if (beats_) beat(pins);
    return out;
  }

 private:
  enum { kSetMode, kRefresh, kPrecharge, kActivate, kWrite, kRead, kNop = 7 };
  static constexpr double kRefreshNs = 64e6 / 8192;

  struct Bank {
    bool open = true;  // Its state is unknown at power-up.
    unsigned row = 0;
    uint64_t activated = 0, precharged = 0, written = 0;
  };

  static void require(bool holds, const char *complaint) {
    if (!holds) throw std::runtime_error(complaint);
  }

  bool after(uint64_t then, double ns) const { return (now_ - then) * shortest_ns_ >= ns; }

  void obey(const Pins &pins) {
    require(after(0, 200e3), "a command comes before the power is steady");
    require(after(refreshed_, 70) && now_ >= ready_ + 2, "a command comes while it is busy");
    require(!beats_, "a command cuts a burst short");
    Bank &bank = banks_[pins.bank];
    switch (pins.command) {
      case kSetMode:
        require_idle();
        require(refreshes_ >= 8 && !pins.bank, "it was not started up");
        require(pins.address == (2 << 4 | 1), "only a latency of 2 and bursts of 2 are modelled");
        mode_ = true, ready_ = now_, refreshes_ = 0;
        break;
      case kRefresh: require_idle(), refreshed_ = now_, refreshes_++; break;
      case kPrecharge:
        for (Bank &each : banks_) {
          if (&each != &bank && !(pins.address >> 10 & 1)) continue;
          require(after(each.activated, 50) && now_ >= each.written + 2, "a row closes too soon");
          each.open = false, each.precharged = now_;
        }
        break;
      case kActivate:
        require(mode_ && !bank.open, "a row opens in a bank that is not idle");
        require(after(bank.precharged, 20) && after(bank.activated, 70), "a row opens too soon");
        bank.open = true, bank.row = pins.address, bank.activated = now_;
        break;
      case kWrite:
      case kRead:
        require(mode_ && bank.open && after(bank.activated, 20), "an access finds no open row");
        require(pins.address < columns_, "there is no such column");
        cell_ = (pins.bank * rows_ + bank.row) * columns_ + pins.address;
        beats_ = 2, writes_ = pins.command == kWrite, bank_ = &bank;
        break;
      default: require(false, "this command is not modelled");
    }
  }

  void require_idle() const {
    for (const Bank &bank : banks_) {
      require(!bank.open && after(bank.precharged, 20), "a bank is not idle");
    }
  }

  void beat(const Pins &pins) {
    if (writes_) {
      require(pins.driven, "a write has no data");
      uint16_t kept = (pins.mask & 1 ? 0x00ff : 0) | (pins.mask & 2 ? 0xff00 : 0);
      cells_[cell_] = (cells_[cell_] & kept) | (pins.data & ~kept);
      bank_->written = now_;
    } else {
      require(!pins.mask, "a read is masked");
      read_ = cell_;
    }
    beats_--, cell_ ^= 1;
  }

  std::vector<uint16_t> cells_;
  const uint32_t rows_, columns_;
  const double longest_ns_, shortest_ns_;
  Bank banks_[4], *bank_ = nullptr;
  uint64_t now_ = 0, ready_ = 0, refreshed_ = 0, refreshes_ = 0, bus_busy_until_ = 0;
  uint32_t cell_ = 0;
  int64_t read_ = -1;  // This cell goes out after the next edge.
  unsigned beats_ = 0;
  bool mode_ = false, writes_ = false;
};
