// The NPU as the test bench sees it, so that the bench is compiled once for all NPUs.
#pragma once

#include <cstdint>

class VerilatedVcdC;

constexpr unsigned kWidestBus = 128;  // It is counted in bytes.
constexpr unsigned kUnits = 4;

struct Burst {
  uint32_t address;
  uint8_t length, size, kind;  // AXI calls these AxLEN, AxSIZE and AxBURST.
};

struct WriteBeat {
  uint8_t data[kWidestBus];
  uint8_t strobes[kWidestBus / 8];
  bool last;
};

struct NpuInputs {
  bool reset;
  bool measured;  // The cycle lies between the call and its return.
  bool req, we;
  uint8_t be;
  uint32_t addr, wdata;
  bool arready, awready, wready, bvalid, rvalid, rlast;
  uint8_t rdata[kWidestBus];
};

struct NpuOutputs {
  // These hold for the cycle that has just ended.
  bool arvalid, awvalid, wvalid, bready, rready;
  Burst ar, aw;
  WriteBeat w;
  uint8_t pending, running, moving, done;  // Each has a bit for each queue.
  bool fault;
  // These hold for the cycle that begins.
  bool gnt, rvalid, err;
  uint32_t rdata;
};

// npu.cpp defines these for a Verilated NPU, and no_npu.cpp for a core on its own.
void npu_create(VerilatedVcdC *waves);
void npu_settle(const NpuInputs &in, NpuOutputs &out);  // The clock is low.
void npu_edge(NpuOutputs &out);
