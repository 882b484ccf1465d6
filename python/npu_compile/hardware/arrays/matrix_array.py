"""The matrix engine's M x N grid of PEs and accumulators, linked as its dataflow says."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from npu_compile.hardware import circt
from npu_compile.hardware.arrays.dataflow import Dataflow, Shape
from npu_compile.hardware.arrays.matrix_pe import MatrixArithmetic, MatrixPe
from npu_compile.hardware.arrays.matrix_sum import masked
from npu_compile.hardware.arrays.settings import settings_words
from npu_compile.hardware.circt import comb, ir
from npu_compile.target.description import Window

M, N, K = range(3)
LEAST_INTERLEAVE = 2  # Two steps then share one operand, which halves its bandwidth.
STATIONARY_INTERLEAVE = 8  # Where M runs in time, `b` stays in the PEs for this many steps.
DEEP = 4  # A PE is deep if it reduces more elements than this a cycle.
WINDOW_BITS = 2  # These are the top bits of a step, one for each stride.


@dataclass(frozen=True)
class Grid:
    """The array's timing, and the buffers that it needs to run without stalls."""

    shape: Shape
    dataflow: Dataflow
    arithmetic: MatrixArithmetic
    pe: MatrixPe
    lead: int  # So many registers lie between the engine and the first PE.
    window: Window | None

    def skew(self, loop: int, position: int) -> int:
        """Counts the cycles that an operand takes to reach `position` along M or N."""
        hops = self.dataflow.path(loop, self.shape[loop]).index(position)
        return hops * abs(self.dataflow.delays[loop])

    @cached_property
    def crossing(self) -> int:
        """Counts the cycles from the first PE to the last."""
        return sum((self.shape[loop] - 1) * abs(self.dataflow.delays[loop]) for loop in (M, N))

    @property
    def fetch_delay(self) -> int:
        return self.lead + self.crossing + self.pe.cycles["accumulator_i"]

    @property
    def store_delay(self) -> int:
        return self.lead + self.crossing + self.pe.cycles["sum_o"]

    @property
    def interleave(self) -> int:
        least = LEAST_INTERLEAVE if self.dataflow.in_space(M) else STATIONARY_INTERLEAVE
        return max(least, 1 << (self.pe.latency - 1).bit_length())

    @property
    def initial_entries(self) -> int:
        """An array that only adds keeps none, because the drain adds the initial values."""
        return 0 if self.arithmetic.adds else self._entries(self.fetch_delay + 1)

    @property
    def result_entries(self) -> int:
        """Deep PEs end blocks about as fast as they drain, so a spare entry saves them a stall."""
        return max(self._entries(self.store_delay + 1), self.interleave + (self.shape[K] > DEEP))

    def _entries(self, delay: int) -> int:
        """A block takes M cycles to load or drain, and holds its entry `delay` cycles longer."""
        return max(self.interleave, 1 + -(-delay // self.shape[M]))

    @property
    def entry_bits(self) -> int:
        return (max(self.initial_entries, self.result_entries) - 1).bit_length()


def build_matrix_array(prefix: str, grid: Grid, group_rows: int, slot_bits: int) -> ir.OpView:
    """Results leave `group_rows` rows at a time."""
    rows, columns, depth = grid.shape
    a_bits, b_bits = grid.arithmetic.combine.streams
    bits = grid.arithmetic.accumulator_bits
    # This is the width of npu_pkg's step_t.
    step_bits = WINDOW_BITS + 3 + slot_bits + 2 * grid.entry_bits
    accumulator = circt.extern(
        f"{prefix}_accumulator",
        {"clk_i": 1, "load_i": 1, "load_entry_i": grid.entry_bits, "initial_i": bits}
        | {"fetch_i": step_bits, "store_i": step_bits, "sum_i": bits}
        | {"drain_entry_i": grid.entry_bits},
        {"accumulator_o": bits, "result_o": bits},
    )
    inputs = {
        "clk_i": 1,
        "settings_i": 32 * settings_words(grid.arithmetic.parts),
        "step_i": step_bits,
        "depths_i": depth,
        "a_i": rows * depth * a_bits,
        "b_i": depth * columns * b_bits,
        "load_rows_i": rows,
        "load_entry_i": grid.entry_bits,
        "initial_i": columns * bits,
        "drain_group_i": rows // group_rows,
        "drain_entry_i": grid.entry_bits,
    }
    with circt.module(f"{prefix}_matrix_array", inputs) as array:
        wiring = Wiring(array, grid, accumulator)
        results = [[wiring.position(i, j) for j in range(columns)] for i in range(rows)]
        group = [
            _one_of(array["drain_group_i"], [row[j] for row in results[i::group_rows]])
            for i in range(group_rows)
            for j in range(columns)
        ]
        array.outputs({"group_o": circt.concat(group)})
    return array.op


def _one_of(one_hot: ir.Value, values: Sequence[ir.Value]) -> ir.Value:
    if len(values) == 1:
        return values[0]
    legs = [masked(value, circt.extract(one_hot, n, 1)) for n, value in enumerate(values)]
    return comb.OrOp(legs).result


class Wiring:
    """Gives each position its operands and control in the cycle in which it needs them.

    `a` enters at one end of each row and `b` at one end of each column, after a delay that lines
    them up; then they pass from PE to PE. Control is tapped from one delay line.
    """

    def __init__(self, array: circt.Module, grid: Grid, accumulator: ir.OpView) -> None:
        self.array, self.grid, self.accumulator = array, grid, accumulator
        self.lines: dict[str, list[ir.Value]] = {}

    def position(self, i: int, j: int) -> ir.Value:
        """Builds the PE and the accumulator at row `i` and column `j`, and returns the result."""
        array, pe, bits = self.array, self.grid.pe, self.grid.arithmetic.accumulator_bits
        skew = self.grid.lead + self.grid.skew(M, i) + self.grid.skew(N, j)
        due = {port: skew + cycle for port, cycle in pe.cycles.items()}
        total = circt.Backedge(bits)
        state = circt.instance(
            self.accumulator,
            f"u_accumulator_{i}_{j}",
            {port: array[port] for port in ("clk_i", "load_entry_i", "drain_entry_i")}
            | {
                "load_i": circt.extract(array["load_rows_i"], i, 1),
                "initial_i": circt.extract(array["initial_i"], j * bits, bits),
                "fetch_i": self._tap("step", "step_i", 0, None, due["accumulator_i"]),
                "store_i": self._tap("step", "step_i", 0, None, due["sum_o"]),
                "sum_i": total.value,
            },
        )
        ports = {port: array[port] for port in ("clk_i", "settings_i")}
        ports |= {"accumulator_i": state["accumulator_o"]} | self._operands(i, j, due)
        total.drive(circt.instance(pe.op, f"u_pe_{i}_{j}", ports)["sum_o"])
        return state["result_o"]

    def _operands(self, i: int, j: int, due: Mapping[str, int]) -> dict[str, ir.Value]:
        """One delay line for each element serves both to line it up and to link the PEs."""
        _, columns, depth = self.grid.shape
        b_bits = self.grid.arithmetic.combine.streams[1]
        ports = {}
        for k in range(depth):
            a, b, active = f"a_{k}_i", f"b_{k}_i", f"active_{k}_i"
            ports[a] = self._a_or_window(i, j, k, due[a])
            ports[b] = self._tap(f"b_{k}_{j}", "b_i", k * columns + j, b_bits, due[b])
            if active in due:
                ports[active] = self._tap(f"active_{k}", "depths_i", k, 1, due[active])
        return ports

    def _a_or_window(self, i: int, j: int, k: int, delay: int) -> ir.Value:
        """A window's multiplexer lies before the last register, so it costs the PE no time."""
        (rows, _, depth), window = self.grid.shape, self.grid.window
        if window is None or k >= window.taps or j >= depth or i + k >= rows:
            return self._a(i, k, delay)
        early = max(0, delay - 1)
        value, step = self._a(i, k, early), self._tap("step", "step_i", 0, None, early)
        for stride in range(1, window.stride + 1):
            if i * stride + k < rows:
                chosen = circt.extract(step, circt.width(step) - WINDOW_BITS + stride - 1, 1)
                value = circt.mux(chosen, self._a(i * stride + k, j, early), value)
        if delay == early:
            return value
        return circt.register(value, self.array["clk_i"], name=f"tap_{i}_{j}_{k}_q")

    def _a(self, i: int, k: int, delay: int) -> ir.Value:
        bits = self.grid.arithmetic.combine.streams[0]
        return self._tap(f"a_{i}_{k}", "a_i", i * self.grid.shape[K] + k, bits, delay)

    def _tap(self, name: str, port: str, index: int, bits: int | None, delay: int) -> ir.Value:
        """Gives element `index` of an input (all of it with no `bits`), `delay` cycles late."""
        if name not in self.lines:
            whole = self.array[port]
            self.lines[name] = [circt.extract(whole, index * bits, bits) if bits else whole]
        line = self.lines[name]
        while len(line) <= delay:
            line.append(circt.register(line[-1], self.array["clk_i"], name=f"{name}_q{len(line)}"))
        return line[delay]
