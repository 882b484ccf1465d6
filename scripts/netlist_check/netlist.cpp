// Simulates the cells that cells.py lists in the file CELLS, on the board of lib/soc/sim.
// A cell is evaluated only if one of its inputs has changed.
#include <array>
#include <fstream>
#include <vector>

#include "board.h"

using Nets = std::vector<uint32_t>;

struct Cell {
  char kind;
  std::vector<Nets> lists;
  std::vector<uint8_t> bits;  // These are a memory's contents.
};

class Netlist {
 public:
  unsigned clk_i = 0, compute_clk_i, rst_ni = 0, rx_i = 1, tx_o = 1, running_o = 1;
  unsigned sdram_command_no, sdram_bank_o, sdram_address_o, sdram_mask_o, sdram_drive_o;
  unsigned sdram_data_o, sdram_data_i = 0;

  Netlist() {
    std::ifstream file(CELLS);
    std::string line;
    std::getline(file, line);
    values_.resize(std::stoul(line)), readers_.resize(values_.size());
    values_[1] = 1;
    std::vector<Cell> logic;
    while (std::getline(file, line)) add(parsed(line), logic);
    sort(logic);
    first_clocked_ = cells_.size();
    cells_.insert(cells_.end(), clocked_.begin(), clocked_.end());
    stale_.resize(cells_.size() / 64 + 1);
    for (uint32_t n = 0; n < cells_.size(); n++) {
      for (uint32_t net : inputs(cells_[n])) readers_[net].push_back(n);
      mark(n);
    }
  }

  // The board calls this once for each edge of the clock.
  void eval() {
    put(pins_[0], rst_ni), put(pins_[1], rx_i), put(pins_[9], sdram_data_i);
    settle();
    std::vector<uint32_t> due;
    each_stale(first_clocked_, cells_.size(), [&](uint32_t n) { due.push_back(n); });
    for (uint32_t n : due) {
      bool falls = cells_[n].kind == 'F' && cells_[n].lists[0][1];
      falls == !clk_i ? tick(n) : mark(n);
    }
    for (auto &[nets, value] : updates_) put(*nets, value);
    updates_.clear();
    settle();
    tx_o = get(pins_[2]), sdram_command_no = get(pins_[3]), sdram_bank_o = get(pins_[4]);
    sdram_address_o = get(pins_[5]), sdram_mask_o = get(pins_[6]), sdram_data_o = get(pins_[7]);
    sdram_drive_o = !get(pins_[8]);
  }

 private:
  static Cell parsed(const std::string &line) {
    std::istringstream words(line);
    Cell cell;
    words >> cell.kind;
    for (size_t size; words >> size;) {
      for (uint32_t &number : cell.lists.emplace_back(size)) words >> number;
    }
    return cell;
  }

  // A LUT RAM has a clocked half that writes, and for each bit that it holds a net of its own.
  void add(Cell cell, std::vector<Cell> &logic) {
    auto &l = cell.lists;
    if (cell.kind == 'P') {
      pins_ = l;
    } else if (cell.kind == 'L') {
      Nets held(64);
      for (uint32_t &net : held) net = values_.size(), values_.push_back(0);
      readers_.resize(values_.size());
      clocked_.push_back({'W', {l[0], l[1], l[2], held}});
      logic.push_back({'R', {held, l[3], l[4]}});
    } else {
      if (cell.kind == 'F') values_[l[2][0]] = l[0][0];
      if (cell.kind == 'B') cell.bits.resize(18 * 1024);
      (cell.kind == 'F' || cell.kind == 'B' ? clocked_ : logic).push_back(cell);
    }
  }

  static Nets inputs(const Cell &cell) {
    Nets all;
    for (size_t i = 0; i + 1 < cell.lists.size(); i++) {
      bool settings = !i && (cell.kind == 'F' || cell.kind == 'G');
      if (cell.kind == 'B' ? i % 5 && i != 4 : !settings) all.insert(all.end(), cell.lists[i].begin(), cell.lists[i].end());
    }
    return all;
  }

  void sort(const std::vector<Cell> &logic) {
    std::vector<int> drivers(values_.size(), -1), state(logic.size());
    for (size_t n = 0; n < logic.size(); n++) {
      for (uint32_t net : logic[n].lists.back()) drivers[net] = n;
    }
    auto visit = [&](auto &self, int n) -> void {
      if (n < 0 || state[n] == 2) return;
      if (state[n]++) throw std::logic_error("the netlist has a combinational loop");
      for (uint32_t net : inputs(logic[n])) self(self, drivers[net]);
      state[n] = 2, cells_.push_back(logic[n]);
    };
    for (size_t n = 0; n < logic.size(); n++) visit(visit, n);
  }

  void mark(uint32_t n) { stale_[n / 64] |= 1ull << n % 64; }

  template <class Action>
  void each_stale(uint32_t first, uint32_t end, Action act) {
    for (uint32_t word = first / 64; word <= end / 64; word++) {
      uint64_t mask = word == first / 64 ? ~0ull << first % 64 : ~0ull;
      if (word == end / 64) mask &= (1ull << end % 64) - 1;
      while (uint64_t left = stale_[word] & mask) {
        stale_[word] ^= left & -left;
        act(64 * word + __builtin_ctzll(left));
      }
    }
  }

  uint64_t get(const Nets &nets) const {
    uint64_t value = 0;
    for (size_t i = 0; i < nets.size(); i++) value |= uint64_t{values_[nets[i]]} << i;
    return value;
  }

  void put(const Nets &nets, uint64_t value) {
    for (uint32_t net : nets) {
      if (values_[net] != (value & 1)) {
        values_[net] = value & 1;
        for (uint32_t n : readers_[net]) mark(n);
      }
      value >>= 1;
    }
  }

  int64_t factor(const Nets &nets) const {  // Its last net says that it is signed.
    int64_t value = get(nets);
    return value >> 17 == 3 ? value - (2 << 18) : value & 0x3ffff;
  }

  void settle() {
    each_stale(0, first_clocked_, [&](uint32_t n) {
      const auto &l = cells_[n].lists;
      switch (cells_[n].kind) {
        case 'G': return put(l[2], l[0][0] >> get(l[1]));
        case 'R': return put(l[2], get(l[0]) >> 4 * get(l[1]));
        case 'M': return put(l[2], factor(l[0]) * factor(l[1]));
      }
    });
  }

  void tick(uint32_t n) {
    Cell &cell = cells_[n];
    const auto &l = cell.lists;
    if (cell.kind == 'F') {
      uint64_t pins = get(l[1]);  // They are the data, the enable and the reset.
      if (pins >> 1) updates_.push_back({&l[2], pins >> 2 ? l[0][0] : pins});
    } else if (cell.kind == 'W') {
      unsigned at = 4 * get(l[1]);
      if (get(l[0])) updates_.push_back({&l[3], get(l[3]) & ~(15ull << at) | get(l[2]) << at});
    } else if (block_port(cell, 5) | block_port(cell, 0)) {
      mark(n);  // The same inputs may read something new.
    }
  }

  // Says whether the memory has changed. A row of 9 bits has only 8 for a narrower port.
  bool block_port(Cell &cell, size_t first) {
    const Nets *l = &cell.lists[first];
    unsigned width = l[0][0], mode = l[0][1], controls = get(l[1]), address = get(l[2]);
    unsigned span = width < 9 ? width : width / 9 * 8, aligned = address / span * span;
    uint8_t *bits = &cell.bits[aligned / 8 * 9 + aligned % 8];
    uint64_t old = 0, fresh = 0, data = get(l[3]);
    for (unsigned i = 0; i < width; i++) {
      old |= uint64_t{bits[i]} << i;
      if ((controls & 3) == 3 && (width < 18 || address >> i / 9 & 1)) bits[i] = data >> i & 1;
      fresh |= uint64_t{bits[i]} << i;
    }
    if (controls & 4) updates_.push_back({&l[4], 0});
    else if (controls == 1 || (controls == 3 && mode)) updates_.push_back({&l[4], mode == 1 ? fresh : old});
    return old != fresh;
  }

  std::vector<uint8_t> values_;
  std::vector<Nets> readers_, pins_;
  std::vector<Cell> cells_, clocked_;  // Logic comes first, and each cell after those that it reads.
  std::vector<uint64_t> stale_;
  std::vector<std::pair<const Nets *, uint64_t>> updates_;
  uint32_t first_clocked_;
};

int main(int argc, char **argv) {
  Netlist netlist;
  return serve(netlist, argc, argv);
}
