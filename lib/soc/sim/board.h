// The board around the system: a clock, the SDRAM, and the host's end of the serial line.
//
//   simulator SDRAM_BYTES ROW_BITS LOWEST_MHZ HIGHEST_MHZ CYCLES_A_BIT WAVES
//
// Each line of its input, `WANTED PATIENCE HEX`, sends some bytes. It then waits until WANTED bytes
// have come back, or none has for PATIENCE cycles, and prints them as a line of hex.
#pragma once

#include <cstdio>
#include <iostream>
#include <memory>
#include <sstream>
#include <string>

#include "sdram.h"
#if VM_TRACE
#include "verilated_vcd_c.h"
#endif

template <class Soc>
class Board {
 public:
  Board(Soc &soc, std::unique_ptr<Sdram> sdram, double cycles_a_bit, const char *waves)
      : soc_(soc), sdram_(std::move(sdram)), bit_(cycles_a_bit) {
#if VM_TRACE
    soc_.trace(&waves_, 99);
    waves_.open(waves);
#endif
    soc_.rx_i = 1, soc_.rst_ni = 0;
    for (int i = 0; i < 16; i++) soc_.rst_ni = i >= 8, cycle();
  }

  std::string exchange(const std::string &hex, size_t wanted, uint64_t patience) {
    heard_.clear();
    double due = now_;
    for (size_t at = 0; at < hex.size(); at += 2) {
      unsigned frame = std::stoul(hex.substr(at, 2), nullptr, 16) << 1 | 1 << 9;
      for (int bit = 0; bit < 10; bit++) {
        soc_.rx_i = frame >> bit & 1;
        for (due += bit_; now_ < due;) cycle();
      }
    }
    for (heard_at_ = now_; heard_.size() < 2 * wanted && now_ - heard_at_ < patience;) cycle();
    for (due = now_ + 2 * bit_ + 4; now_ < due;) cycle();  // No host answers within a stop bit.
#if VM_TRACE
    waves_.flush();
#endif
    return heard_;
  }

 private:
  void cycle() {
    // The core and the NPU do not change while they are in reset, so most of those edges are spared.
    asleep_for_ = soc_.running_o || !soc_.rst_ni ? 0 : asleep_for_ + 1;
    soc_.clk_i = 1, soc_.compute_clk_i = asleep_for_ < 16;
    soc_.eval();
    dump(2 * now_);
    soc_.clk_i = soc_.compute_clk_i = 0;
    soc_.eval();
    if (sdram_ && soc_.rst_ni) {
      soc_.sdram_data_i = sdram_->edge({soc_.sdram_command_no, soc_.sdram_bank_o,
                                        soc_.sdram_address_o, soc_.sdram_mask_o, soc_.sdram_data_o,
                                        (bool)soc_.sdram_drive_o});
    }
    dump(2 * now_++ + 1);
    if (soc_.rst_ni) listen();
  }

  void listen() {
    if (!bits_left_) {
      if (!soc_.tx_o) bits_left_ = 9, sample_at_ = now_ + 1.5 * bit_ - 0.5;
    } else if (now_ >= sample_at_) {
      frame_ = frame_ >> 1 | soc_.tx_o << 8, sample_at_ += bit_;
      if (--bits_left_ || !soc_.tx_o) return;
      heard_ += {"0123456789abcdef"[frame_ >> 4 & 15], "0123456789abcdef"[frame_ & 15]};
      heard_at_ = now_;
    }
  }

  void dump([[maybe_unused]] uint64_t half_cycles) {
#if VM_TRACE
    if (soc_.running_o) waves_.dump(half_cycles);
#endif
  }

  Soc &soc_;
#if VM_TRACE
  VerilatedVcdC waves_;
#endif
  std::unique_ptr<Sdram> sdram_;
  const double bit_;
  double sample_at_ = 0;
  uint64_t now_ = 0, heard_at_ = 0, asleep_for_ = 0;
  unsigned bits_left_ = 0, frame_ = 0;
  std::string heard_;
};

template <class Soc>
int serve(Soc &soc, int argc, char **argv) {
  if (argc < 7) return std::fputs("npu-run starts this program\n", stderr), 2;
  auto number = [&](int i) { return std::stod(argv[i]); };
  try {
    std::unique_ptr<Sdram> sdram;
    if (number(1)) sdram = std::make_unique<Sdram>(number(1), number(2), number(3), number(4));
    Board board(soc, std::move(sdram), number(5), argv[6]);
    for (std::string line; std::getline(std::cin, line);) {
      std::string hex;
      uint64_t wanted = 0, patience = 0;
      std::istringstream(line) >> wanted >> patience >> hex;
      std::cout << board.exchange(hex, wanted, patience) << std::endl;
    }
  } catch (const std::runtime_error &error) {
    return std::fprintf(stderr, "a rule of the SDRAM was broken: %s\n", error.what()), 1;
  }
  return 0;
}
