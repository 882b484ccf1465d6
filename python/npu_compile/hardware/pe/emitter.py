"""A staged netlist as CIRCT operations."""

from collections.abc import Sequence
from itertools import groupby

from npu_compile.hardware import circt
from npu_compile.hardware.circt import comb, ir
from npu_compile.hardware.pe.netlist import RAM, TABLE, Cell
from npu_compile.hardware.pe.stages import Staging
from npu_compile.kernel.bits import CONSTANT, ONE, ZERO, Bits, Run, runs, source_of, wire

PREDICATES = {"eq": 0, "slt": 2}  # `comb.icmp` numbers them so.


class CellEmitter:
    """Builds the cells stage by stage. A register holds only the bits that are read later."""

    def __init__(
        self,
        module: circt.Module,
        cells: Sequence[Cell],
        staging: Staging,
        ram: ir.OpView | None = None,
    ) -> None:
        self.module, self.cells, self.staging = module, cells, staging
        self.ram = ram  # This declares the module of the cells that are `RAM`.
        self.places: dict[int, tuple[ir.Value, int]] = {}  # The current stage has these bits.
        self.built: dict[int, ir.Value] = {}  # These are the values in each cell's own stage.
        self.made: dict[Bits, ir.Value] = {}

    def emit(self, results: Sequence[Bits]) -> list[ir.Value]:
        stages = self.staging.stages
        order = sorted(stages, key=lambda number: (stages[number], number))
        by_stage = {stage: list(cells) for stage, cells in groupby(order, stages.__getitem__)}
        for stage in range(self.staging.registers + 1):
            if stage:
                self._register(stage - 1)
            for number in by_stage.get(stage, ()):
                self.built[number] = self._cell(self.cells[number])
                self._place(wire(number, self.cells[number].width), self.built[number])
        return [self._vector(bits) for bits in results]

    def _place(self, bits: Bits, value: ir.Value) -> None:
        self.places |= {bit: (value, position) for position, bit in enumerate(bits)}

    def _register(self, stage: int) -> None:
        enable = circt.extract(self.module["enable_i"], stage, 1)
        held = sorted(bit for bit in self.places if self.staging.last_reads.get(bit, 0) > stage)
        words = [tuple(bits) for _, bits in groupby(held, source_of)]
        values = [self._vector(bits) for bits in words]
        steady = self.staging.steady
        self.places = {bit: at for bit, at in self.places.items() if source_of(bit) in steady}
        self.made = {}
        for bits, value in zip(words, values, strict=True):
            name = f"{self.cells[source_of(bits[0])].name.removesuffix('_i')}_q{stage}"
            self._place(bits, circt.register(value, self.module["clk_i"], enable, name))

    def _cell(self, cell: Cell) -> ir.Value:
        if not cell.operands:
            return self.module[cell.name]
        if cell.operation == TABLE:
            return circt.named(self._table(cell.operands[0], cell.operands[1:]), cell.name)
        operands = [self._vector(bits) for bits in cell.operands]
        if cell.operation == RAM:
            ports = {"clk_i": self.module["clk_i"], "index_i": operands[0], "store_i": operands[1]}
            sizes = {"Entries": 1 << len(cell.operands[0])}
            name = f"u_{cell.name}_{len(self.built)}"
            return circt.instance(self.ram, name, ports, sizes)["byte_o"]
        if cell.operation in PREDICATES:
            predicate = ir.IntegerAttr.get(circt.integer(64), PREDICATES[cell.operation])
            op = comb.ICmpOp(predicate, *operands)
        else:
            op = ir.Operation.create(
                f"comb.{cell.operation}", [circt.integer(cell.width)], operands
            )
        return circt.named(op.result, cell.name)

    def _table(self, index: Bits, entries: Sequence[Bits]) -> ir.Value:
        """A tree of multiplexers, which synthesis makes the most of as its leaves are constants."""
        if len(set(entries)) == 1:
            return self._vector(entries[0])
        half = len(entries) // 2
        low, high = (self._table(index[:-1], part) for part in (entries[:half], entries[half:]))
        return circt.mux(self._vector(index[-1:]), high, low)

    def _vector(self, bits: Bits) -> ir.Value:
        """A bit that this stage does not have feeds only gates that nothing reads."""
        bits = tuple(bit if bit <= ONE or bit & ~1 in self.places else ZERO for bit in bits)
        if bits not in self.made:
            self.made[bits] = circt.concat([self._run(run) for run in runs(bits)])
        return self.made[bits]

    def _run(self, run: Run) -> ir.Value:
        length = len(run.bits)
        if run.source == CONSTANT:
            return circt.constant(length, run.pattern)
        value = circt.extract(*self.places[run.bits[0] & ~1], 1 if run.repeats else length)
        if run.inverts:
            value = comb.XorOp([value, circt.constant(circt.width(value), -1)]).result
        return comb.ReplicateOp(circt.integer(length), value).result if run.repeats else value
