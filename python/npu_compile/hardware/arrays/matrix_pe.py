"""The arithmetic of one output position of the matrix array: K combines and their reduction."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil

from npu_compile.hardware import circt
from npu_compile.hardware.arrays import matrix_sum as sums
from npu_compile.hardware.arrays.matrix_sum import Addend, Integer
from npu_compile.hardware.arrays.settings import settings_words, split_settings
from npu_compile.hardware.circt import ir
from npu_compile.hardware.pe.delays import DELAYS, Margins, logic_levels
from npu_compile.hardware.pe.module import Pe, build_pe
from npu_compile.kernel.queries import reduction_identity
from npu_compile.pe.datapath import Datapath
from npu_compile.target.architecture import Architecture

STREAMER_LEVELS = 18  # An operand that the array does not register arrives so late.


@dataclass(frozen=True)
class MatrixArithmetic:
    """The two programmable parts of `acc = reduce(acc, combine(a, b))`."""

    combine: Datapath
    reduce: Datapath

    @property
    def accumulator_bits(self) -> int:
        return max(*self.reduce.streams, *self.reduce.results)

    @property
    def associative(self) -> bool:
        return all(reduction_identity(each.kernel) is not None for each in self.reduce.kernels)

    @cached_property
    def adds(self) -> bool:
        """Every reduction is an integer sum, so its initial value may be added last."""
        return sums.only_adds(self.reduce)

    @property
    def parts(self) -> tuple[Datapath, Datapath]:
        return self.combine, self.reduce


@dataclass(frozen=True)
class Surroundings:
    """What the array puts around a PE."""

    registered: bool = True  # The operands come from registers at the array's edge.
    sharers: int = 1  # So many PEs share an operand's wire, and its square share the control.


@dataclass(frozen=True)
class MatrixPe:
    op: ir.OpView
    arithmetic: MatrixArithmetic
    combine: Pe | None  # A PE of `factors` multiplies by itself,
    reduce: Pe | None  # and one that only adds needs no module for that.
    factors: tuple[Integer, Integer] | None
    stages: int
    depth: int  # The longest stage has about so many levels, with its register.
    cycles: Mapping[str, int]  # Each port carries a step's value so long after the step starts.

    @property
    def latency(self) -> int:
        """Counts the cycles from reading an accumulator until its next value can be read."""
        return self.cycles["sum_o"] - self.cycles["accumulator_i"] + 1


def build_matrix_pe(
    architecture: Architecture,
    arithmetic: MatrixArithmetic,
    depth: int,
    link: int,
    around: Surroundings = Surroundings(),
) -> MatrixPe:
    """Reduces `depth` elements a cycle, with `link` registers between neighbours along K."""
    prefix, stages = architecture.name, architecture.matrix.stages
    target, bits = architecture.pipeline.depth, arithmetic.accumulator_bits
    budget = Budget.of(target, around, arithmetic)
    merges = arithmetic.adds and stages is None
    factors = sums.narrow_factors(arithmetic.combine, bits) if merges else None
    fpga = architecture.pipeline.technology == "fpga"
    product = sums.whole_product if fpga else sums.product
    if factors and not budget.fits([product((), factors, budget.arrival)], bits):
        factors = None
    shares = (None, None) if stages is None else (stages - stages // 2, stages // 2)
    combine = reduce = None
    if not factors:
        margins = Margins(before=budget.arrival)
        combine = build_pe(
            arithmetic.combine, f"{prefix}_combine", shares[0], target, margins, fpga
        )
    if not merges:
        margins = Margins(before=budget.fetch, after=budget.store)
        reduce = build_pe(arithmetic.reduce, f"{prefix}_reduce", shares[1], target, margins, fpga)

    inputs = {"clk_i": 1, "settings_i": 32 * settings_words(arithmetic.parts)}
    inputs["accumulator_i"] = bits
    for k in range(depth):
        inputs |= {f"a_{k}_i": arithmetic.combine.streams[0]}
        inputs |= {f"b_{k}_i": arithmetic.combine.streams[1]}
        inputs |= {f"active_{k}_i": 1} if k and not factors else {}
    with circt.module(f"{prefix}_matrix_pe", inputs) as module:
        body = Body(module, arithmetic, budget, combine)
        if reduce:
            total = Reducer(body, reduce, stages is None).total(depth, link)
        else:
            total = Summer(body, factors, product).total(depth, link)
        module.outputs({"sum_o": total.value})
    cycles = body.cycles | {"sum_o": total.cycle}
    stages = total.cycle if stages is None else stages
    own = ceil(max(body.longest, total.levels + budget.store) + DELAYS.register)
    longest = max([own, *(pe.depth for pe in (combine, reduce) if pe)])
    return MatrixPe(module.op, arithmetic, combine, reduce, factors, stages, longest, cycles)


@dataclass(frozen=True)
class Budget:
    """The levels of logic that a stage has, and those that the array takes from it."""

    levels: float
    arrival: float  # They lie before the operands.
    fetch: float  # They lie before the accumulator.
    store: float  # They lie after the sum.

    @staticmethod
    def of(target: int, around: Surroundings, arithmetic: MatrixArithmetic) -> "Budget":
        loads = around.sharers * max(arithmetic.combine.streams)
        arrival = DELAYS.fan_out(loads) + (0 if around.registered else STREAMER_LEVELS)
        selects = around.sharers**2 * arithmetic.accumulator_bits
        fetch = DELAYS.fan_out(selects) + DELAYS.mux * (2 if arithmetic.adds else 3)
        return Budget(logic_levels(target), arrival, fetch, DELAYS.fan_out(4) + DELAYS.enable)

    def fits(self, addends: Sequence[Addend], most_bits: int) -> bool:
        return sums.sum_levels(addends, sums.sum_type(addends, most_bits).bits) <= self.levels


@dataclass(frozen=True)
class Timed:
    value: ir.Value
    cycle: int
    levels: float  # So much logic lies behind it since the last register.


class Body:
    """The module under construction. It notes the cycle in which it needs each input."""

    def __init__(
        self, module: circt.Module, arithmetic: MatrixArithmetic, budget: Budget, combine: Pe | None
    ) -> None:
        self.module, self.arithmetic, self.budget, self.combine = (
            module,
            arithmetic,
            budget,
            combine,
        )
        settings = split_settings(module["settings_i"], arithmetic.parts)
        self.combine_settings, self.reduce_settings = settings
        self.bits = arithmetic.accumulator_bits
        self.cycles: dict[str, int] = {}
        self.longest = 0.0  # So much logic lies before any of the module's own registers.

    @property
    def combine_stages(self) -> int:
        return self.combine.stages if self.combine else 0

    @property
    def element_levels(self) -> float:
        own = self.combine.last if self.combine else 0
        return own + (0 if self.combine_stages else self.budget.arrival)

    def element(self, k: int, due: int = 0) -> Timed:
        """Builds `combine(a[k], b[k])`, to be ready in cycle `due` or as soon after as it can."""
        assert self.combine
        start = max(0, due - self.combine.stages)
        streams = self.operands(k, start)
        value = self.instance(self.combine, f"u_combine_{k}", self.combine_settings, streams)
        return Timed(value, start + self.combine.stages, self.element_levels)

    def operands(self, k: int, cycle: int) -> tuple[ir.Value, ir.Value]:
        return self.input(f"a_{k}_i", cycle), self.input(f"b_{k}_i", cycle)

    def input(self, port: str, cycle: int) -> ir.Value:
        self.cycles[port] = cycle
        return self.module[port]

    def register(self, value: ir.Value, levels: float) -> ir.Value:
        self.longest = max(self.longest, levels)
        return circt.register(value, self.module["clk_i"], name="partial_q")

    def instance(
        self, pe: Pe, name: str, settings: Mapping[str, ir.Value], streams: Sequence[ir.Value]
    ) -> ir.Value:
        ports = {**settings, "stream_0_i": streams[0], "stream_1_i": streams[1]}
        if pe.stages:
            ports |= {"clk_i": self.module["clk_i"], "enable_i": circt.constant(pe.stages, -1)}
        return circt.zero_extend(circt.instance(pe.op, name, ports)["result_0_o"], self.bits)


class Summer:
    """Adds as many elements at once as a stage allows. Those past K's bound count as zero.

    The accumulator joins in the last adder, so it can be used again in the next cycle.
    """

    def __init__(
        self, body: Body, factors: tuple[Integer, Integer] | None, product: sums.Product
    ) -> None:
        self.body, self.budget, self.factors, self.product = body, body.budget, factors, product

    def total(self, depth: int, link: int) -> Timed:
        cycle, bits = self.body.combine_stages, self.body.bits
        addends = [self._element(k, cycle) for k in range(1 if link else depth)]
        for k in range(1, depth if link else 1):
            addends, cycle = [self._delayed(addends, link)], cycle + link
            element = self._element(k, cycle)
            if not self.budget.fits([*addends, element], bits):
                element = self._delayed([self._element(k, cycle - 1)], 1)
            addends.append(element)
        accumulator = sums.number(self.body.module["accumulator_i"], False, self.budget.fetch)
        room = self.budget.levels - self.budget.store
        while sums.sum_levels([accumulator, *addends], bits) > room:
            if len(addends) == 1 and not addends[0].levels:
                break
            addends, cycle = [self._delayed(group, 1) for group in self._groups(addends)], cycle + 1
        self.body.input("accumulator_i", cycle)
        addends = [accumulator, *addends]
        return Timed(sums.summed(addends, bits), cycle, sums.sum_levels(addends, bits))

    def _groups(self, addends: list[Addend]) -> list[list[Addend]]:
        """Makes the fewest groups that fit a stage. Fresh from registers, two always do."""
        size = len(addends)
        least = 1 if any(addend.levels for addend in addends) else 2
        while size > least and not self.budget.fits(addends[:size], self.body.bits):
            size -= 1
        count = -(-len(addends) // size)
        return [addends[first::count] for first in range(count)]

    def _delayed(self, addends: Sequence[Addend], cycles: int) -> Addend:
        kind = sums.sum_type(addends, self.body.bits)
        value = sums.summed(addends, kind.bits)
        for _ in range(cycles):
            value = self.body.register(value, sums.sum_levels(addends, kind.bits))
        low, high = sum(each.low for each in addends), sum(each.high for each in addends)
        return replace(sums.number(value, kind.signed, 0), low=low, high=high)

    def _element(self, k: int, cycle: int) -> Addend:
        """It builds nothing until its rows are asked for."""
        body = self.body
        if self.factors:  # The engine gives zeros past the bound.
            return self.product(body.operands(k, cycle), self.factors, self.budget.arrival)
        kind = sums.type_of(body.arithmetic.combine, body.bits)

        def rows(width: int) -> list[ir.Value]:
            value = circt.extract(body.element(k, cycle).value, 0, kind.bits)
            if k:
                value = sums.masked(value, body.input(f"active_{k}_i", cycle))
            return sums.number(value, kind.signed, 0).rows(width)

        return Addend(rows, kind.low, kind.high, body.element_levels + DELAYS.gate)


class Reducer:
    """Wires combines and reduces together. Those past K's bound are bypassed."""

    def __init__(self, body: Body, reduce: Pe, adds_registers: bool) -> None:
        self.body, self.reduce, self.adds_registers = body, reduce, adds_registers

    def total(self, depth: int, link: int) -> Timed:
        if not self.body.arithmetic.associative:
            return self._chain(self._accumulated(self.body.element(0)), depth, link)
        if link:
            return self._accumulated(self._chain(self.body.element(0), depth, link))
        return self._accumulated(self._tree(0, depth))

    def _tree(self, first: int, stop: int) -> Timed:
        if stop - first == 1:
            return self.body.element(first)
        middle = (first + stop + 1) // 2
        return self._join(self._tree(first, middle), self._tree(middle, stop), middle)

    def _chain(self, partial: Timed, stop: int, link: int) -> Timed:
        for k in range(1, stop):
            partial = self._with_time_to_reduce(self._at(partial, partial.cycle + link))
            due = partial.cycle - self._too_deep(self.body.element_levels)
            partial = self._join(partial, self.body.element(k, due), k)
        return partial

    def _accumulated(self, element: Timed) -> Timed:
        element = self._with_time_to_reduce(element)
        value = self.body.input("accumulator_i", element.cycle)
        accumulator = Timed(value, element.cycle, self.body.budget.fetch)
        return self._reduced(accumulator, element, "u_accumulate")

    def _join(self, left: Timed, right: Timed, k: int) -> Timed:
        """Reduces the two, unless `right`, which starts at position `k`, is past the bound."""
        left, right = self._with_time_to_reduce(left), self._with_time_to_reduce(right)
        start = max(left.cycle, right.cycle)
        left, right = self._at(left, start), self._at(right, start)
        both = self._reduced(left, right, f"u_reduce_{k}")
        active = self.body.input(f"active_{k}_i", both.cycle)
        value = circt.mux(active, both.value, self._at(left, both.cycle).value)
        return Timed(circt.named(value, f"partial_{k}"), both.cycle, both.levels + DELAYS.mux)

    def _reduced(self, left: Timed, right: Timed, name: str) -> Timed:
        body, reduce = self.body, self.reduce
        streams = map(circt.zero_extend, (left.value, right.value), body.arithmetic.reduce.streams)
        value = body.instance(reduce, name, body.reduce_settings, tuple(streams))
        before = 0 if reduce.stages else max(left.levels, right.levels)
        return Timed(value, left.cycle + reduce.stages, before + reduce.last)

    def _too_deep(self, levels: float) -> bool:
        """Says whether a value behind so much logic needs a register before it is reduced."""
        after = 0 if self.reduce.stages else DELAYS.mux + self.body.budget.store
        needed = levels + self.reduce.first + after
        return self.adds_registers and levels > 0 and needed > self.body.budget.levels

    def _with_time_to_reduce(self, timed: Timed) -> Timed:
        return self._at(timed, timed.cycle + self._too_deep(timed.levels))

    def _at(self, timed: Timed, cycle: int) -> Timed:
        while timed.cycle < cycle:
            timed = Timed(self.body.register(timed.value, timed.levels), timed.cycle + 1, 0)
        return timed
