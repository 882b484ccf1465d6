// Samples the NPU's registers and inputs in pairs of consecutive cycles, to estimate its energy.
//
// probes.in has a line for each variable: SCOPE NAME BYTES. probes.out gets the number of measured
// cycles in 8 bytes, and then the samples, each with the variables' bytes in one cycle and the next.
#pragma once

#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iostream>
#include <random>
#include <string>
#include <vector>

#include "verilated.h"
#include "verilated_syms.h"

class Probe {
 public:
  Probe() {
    std::ifstream list("probes.in");
    std::string scope, name;
    for (size_t bytes; list >> scope >> name >> bytes; bytes_ += bytes) {
      const VerilatedScope *found = Verilated::defaultContextp()->scopeFind(scope.c_str());
      const VerilatedVar *variable = found ? found->varFind(name.c_str()) : nullptr;
      if (!variable || variable->totalSize() != bytes) {
        std::cerr << "it cannot observe " << scope << "." << name << "\n";
        std::exit(1);
      }
      variables_.push_back({variable->datap(), bytes});
    }
  }

  ~Probe() {
    std::ofstream out("probes.out", std::ios::binary);
    out.write((const char *)&cycles_, sizeof cycles_);
    for (const auto &sample : samples_) out.write(sample.data(), sample.size());
  }

  // Reservoir sampling gives each measured cycle the same chance, however long the run is.
  void observe(bool measured) {
    if (open_ < kSamples) copy(samples_[open_].data() + bytes_);
    open_ = kSamples;
    if (!measured) return;
    cycles_++;
    open_ = cycles_ <= kSamples ? cycles_ - 1 : random_() % cycles_;
    if (cycles_ <= kSamples) samples_.emplace_back(2 * bytes_);
    if (open_ < kSamples) copy(samples_[open_].data());
  }

 private:
  static constexpr uint64_t kSamples = 2048;

  void copy(char *to) const {
    for (auto [from, bytes] : variables_) std::memcpy(to, from, bytes), to += bytes;
  }

  std::vector<std::pair<const void *, size_t>> variables_;
  std::vector<std::vector<char>> samples_;
  size_t bytes_ = 0;
  uint64_t cycles_ = 0, open_ = kSamples;  // The open sample waits for its second cycle.
  std::mt19937_64 random_;
};
