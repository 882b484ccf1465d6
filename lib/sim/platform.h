// The core, the NPU and main memory, stepped together.
#pragma once

#include <vector>

#include "Vcore.h"
#include "memory.h"
#include "test_bench.h"
#if VM_TRACE
#include "verilated_vcd_c.h"
#endif

struct Settings {
  uint32_t memory_bytes, bus_bytes, latency;
  bool stress;
  uint64_t seed, max_cycles;
  const char *waves;
};

struct Span {
  unsigned unit;
  uint64_t start, end, moving;
};

// Responses wait here on their way to the core, in order.
class Responses {
 public:
  explicit Responses(Chance chance) : chance_(chance) {}

  void push(uint32_t data, bool error) { queue_[tail_++ % 4] = {data, error}; }

  void deliver(CData &valid, IData &data, CData &error) {
    valid = head_ != tail_ && chance_.passes();
    error = valid && queue_[head_ % 4].error;
    if (valid) data = queue_[head_++ % 4].data;
  }

 private:
  struct { uint32_t data; bool error; } queue_[4];  // Ibex has at most two requests under way.
  unsigned head_ = 0, tail_ = 0;
  Chance chance_;
};

class Platform {
 public:
  Memory memory;
  NpuOutputs npu{};
  std::vector<Span> spans;
  uint64_t now = 0, called = 0, returned = 0;
  uint32_t trap_pc = 0, trap_value = 0;

  explicit Platform(const Settings &settings)
      : memory(settings.memory_bytes, "main"), settings_(settings),
        chance_(settings.stress, settings.seed),
        axi_(memory, settings.bus_bytes, settings.latency, chance_.fork()),
        fetches_(chance_.fork()), data_(chance_.fork()), fetch_gate_(chance_.fork()) {
#if VM_TRACE
    waves_ = new VerilatedVcdC;
#endif
    npu_create(waves_);
#if VM_TRACE
    core_.trace(waves_, 99);  // Newer Verilators trace only models that exist by the first call.
    waves_->open(settings.waves);
#endif
    reset();
  }

  ~Platform() {
#if VM_TRACE
    waves_->close();
#endif
  }

  uint32_t pc() const { return core_.fetch_addr_o; }

  [[noreturn]] void run() {
    for (;; now++) {
      uint64_t limit = settings_.max_cycles + (called ? 0 : kStartUpCycles);
      if (!returned && now - called > limit) throw Stop{"limit"};
      step();
    }
  }

  // Reads an NPU register in the core's place, unless a stalled access holds the port.
  bool read_register(uint32_t address, uint32_t &value) {
    if (npu_accesses_) return false;
    in_ = {};
    in_.req = true, in_.be = 0xf, in_.addr = address;
    for (int patience = 100; patience--;) {
      bool granted = npu.gnt;
      npu_settle(in_, npu);
      npu_edge(npu);
      in_.req &= !granted;
      if (npu.rvalid) return value = npu.rdata, !npu.err;
    }
    return false;
  }

 private:
  static constexpr unsigned kQuietCycles = 16;    // After these, an idle NPU's clock stops.
  static constexpr unsigned kStartUpCycles = 1 << 26;  // They can fill any scratchpad.
  static constexpr unsigned kHangCycles = 20000;  // Main memory's latency is added to these.

  void reset() {
    core_.next_fetch_gnt_i = core_.next_fetch_rvalid_i = core_.next_data_rvalid_i = 0;
    core_.next_fetch_err_i = core_.next_data_err_i = core_.next_data_open_i = 0;
    core_.next_npu_gnt_i = 0;
    for (int cycle = 0; cycle < 4; cycle++) {
      core_.rst_ni = core_.clk_i = 0;
      core_.eval();
      core_.clk_i = 1;
      core_.eval();
      in_.reset = true;
      npu_settle(in_, npu);
      npu_edge(npu);
    }
    core_.rst_ni = 1;
    in_.reset = false;
  }

  void step() {
    if (core_.fetch_o) fetch();
    if (core_.memory_o) access();
    core_.clk_i = 0;
    core_.eval();
    if (core_.npu_req_o) quiet_ = 0;
    if (quiet_ < kQuietCycles || waves_) step_npu();

    // A request that the NPU has seen stays until it is granted.
    core_.next_data_open_i = request_waits_ || chance_.passes();
    core_.next_fetch_gnt_i = fetch_gate_.passes();
    core_.next_npu_gnt_i = npu.gnt;
    fetches_.deliver(core_.next_fetch_rvalid_i, core_.next_fetch_rdata_i, core_.next_fetch_err_i);
    data_.deliver(core_.next_data_rvalid_i, core_.next_data_rdata_i, core_.next_data_err_i);
    core_.clk_i = 1;
    core_.eval();
    dump_waves(2 * now + 2);
  }

  void fetch() {
    const uint8_t *word = memory.at(core_.fetch_addr_o, 4);
    fetches_.push(word ? *(const uint32_t *)word : 0, !word);
  }

  void access() {
    uint32_t address = core_.data_addr_o;
    uint8_t *word = memory.at(address, 4);
    if (word && core_.data_we_o) {
      for (unsigned lane = 0; lane < 4; lane++) {
        if (core_.data_be_o >> lane & 1) word[lane] = core_.data_wdata_o >> 8 * lane;
      }
      stuck_ = 0;
    }
    bool for_bench = core_.data_we_o && address - TEST_BENCH <= TEST_BENCH_WRONG_NPU;
    if (for_bench) write_bench_register(address - TEST_BENCH, core_.data_wdata_o);
    data_.push(word ? *(uint32_t *)word : 0, !word && !for_bench);
  }

  void write_bench_register(uint32_t offset, uint32_t value) {
    switch (offset) {
      case TEST_BENCH_CALL: called = now + 1; break;
      case TEST_BENCH_RETURN: returned = now, check_return_ = true, quiet_ = 0; break;
      case TEST_BENCH_TRAP_PC: trap_pc = value; break;
      case TEST_BENCH_TRAP_VALUE: trap_value = value; break;
      case TEST_BENCH_EXIT: throw Stop{"exit", value};
      case TEST_BENCH_TRAP: throw Stop{"trap", value};
      case TEST_BENCH_ASSERT: throw Stop{"assert", value};
      case TEST_BENCH_WRONG_NPU: throw Stop{"wrong_npu"};
    }
  }

  void step_npu() {
    in_.req = core_.npu_req_o, in_.we = core_.data_we_o, in_.be = core_.data_be_o;
    in_.addr = core_.data_addr_o, in_.wdata = core_.data_wdata_o;
    in_.measured = called && !returned;
    bool granted = in_.req && npu.gnt;
    request_waits_ = in_.req && !granted;
    axi_.drive(in_, now);
    npu_settle(in_, npu);
    dump_waves(2 * now + 1);
    bool beat = axi_.sample(in_, npu, now);
    npu_edge(npu);
    npu_accesses_ += granted - npu.rvalid;
    if (npu.rvalid) data_.push(npu.rdata, npu.err);

    record_spans();
    bool active = npu.pending || npu_accesses_ || in_.req || !axi_.idle();
    quiet_ = active ? 0 : quiet_ + (quiet_ < kQuietCycles);
    // A core that accesses the scratchpad is making progress, unlike one that polls a register.
    bool progress = beat || npu.moving || npu.done || (granted && in_.addr < NPU_REGISTERS);
    stuck_ = progress || !(npu.pending || npu_accesses_ || request_waits_) ? 0 : stuck_ + 1;
    if (npu.fault) throw Stop{"fault"};
    if (stuck_ > kHangCycles + settings_.latency) throw Stop{"hang"};
    if (check_return_ && npu.pending) throw Stop{"unfinished"};
    check_return_ = false;
  }

  void record_spans() {
    for (unsigned unit = 0; unit < kUnits; unit++) {
      Span &span = open_[unit];
      if (!span.start && (npu.running | npu.done) >> unit & 1) span.start = now;
      span.moving += npu.moving >> unit & 1;
      if (npu.done >> unit & 1) {
        spans.push_back({unit, span.start, now + 1, span.moving});
        span = {};
      }
    }
  }

  void dump_waves([[maybe_unused]] uint64_t half_cycles) {
#if VM_TRACE
    waves_->dump(half_cycles);
#endif
  }

  const Settings settings_;
  Vcore core_{"core"};
  VerilatedVcdC *waves_ = nullptr;
  Chance chance_;
  AxiSlave axi_;
  Responses fetches_, data_;
  Chance fetch_gate_;
  NpuInputs in_{};
  Span open_[kUnits] = {};  // This is each queue's oldest unfinished job.
  unsigned quiet_ = 0, stuck_ = 0, npu_accesses_ = 0;
  bool request_waits_ = false, check_return_ = false;
};
