"""The arithmetic of one output position of the matrix array: K combines and their reduction."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from npu_compile.hardware import circt
from npu_compile.hardware.arrays.settings import settings_words, split_settings
from npu_compile.hardware.circt import ir
from npu_compile.hardware.pe.module import Pe, build_pe
from npu_compile.kernel.queries import reduction_identity
from npu_compile.pe.datapath import Datapath
from npu_compile.target.architecture import Architecture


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

    @property
    def parts(self) -> tuple[Datapath, Datapath]:
        return self.combine, self.reduce


@dataclass(frozen=True)
class MatrixPe:
    op: ir.OpView
    combine: Pe
    reduce: Pe
    cycles: Mapping[str, int]  # Each port carries a step's value so long after the step starts.

    @property
    def latency(self) -> int:
        """Counts the cycles from reading an accumulator until its next value can be read."""
        return self.cycles["sum_o"] - self.cycles["accumulator_i"] + 1


def build_matrix_pe(
    architecture: Architecture, arithmetic: MatrixArithmetic, depth: int, link: int
) -> MatrixPe:
    """Reduces `depth` elements a cycle, with `link` registers between neighbours along K."""
    prefix, stages = architecture.name, architecture.matrix.stages
    target = architecture.pipeline.depth
    shares = (None, None) if stages is None else (stages - stages // 2, stages // 2)
    combine = build_pe(arithmetic.combine, f"{prefix}_combine", shares[0], target)
    reduce = build_pe(arithmetic.reduce, f"{prefix}_reduce", shares[1], target)

    inputs = {"clk_i": 1, "settings_i": 32 * settings_words(arithmetic.parts)}
    inputs["accumulator_i"] = arithmetic.accumulator_bits
    for k in range(depth):
        inputs |= {f"a_{k}_i": arithmetic.combine.streams[0]}
        inputs |= {f"b_{k}_i": arithmetic.combine.streams[1]}
        inputs |= {f"active_{k}_i": 1} if k else {}
    with circt.module(f"{prefix}_matrix_pe", inputs) as module:
        reducer = Reducer(module, arithmetic, combine, reduce, target if stages is None else None)
        if not arithmetic.associative:
            total = reducer.chain(reducer.accumulate(reducer.element(0)), depth, link)
        elif link:
            total = reducer.accumulate(reducer.chain(reducer.element(0), depth, link))
        else:
            total = reducer.accumulate(reducer.tree(0, depth))
        module.outputs({"sum_o": total.value})
    return MatrixPe(module.op, combine, reduce, reducer.cycles | {"sum_o": total.cycle})


@dataclass(frozen=True)
class Timed:
    value: ir.Value
    cycle: int
    levels: int  # So many gate levels lie behind it since the last register.


class Reducer:
    """Wires combines and reduces together, and notes when it needs each input."""

    def __init__(
        self,
        module: circt.Module,
        arithmetic: MatrixArithmetic,
        combine: Pe,
        reduce: Pe,
        target: int | None,
    ) -> None:
        self.module, self.arithmetic = module, arithmetic
        self.combine, self.reduce, self.target = combine, reduce, target
        settings = split_settings(module["settings_i"], arithmetic.parts)
        self.combine_settings, self.reduce_settings = settings
        self.cycles: dict[str, int] = {}

    def element(self, k: int, due: int = 0) -> Timed:
        """Builds `combine(a[k], b[k])`, to be ready in cycle `due` or as soon after as it can."""
        start = max(0, due - self.combine.stages)
        streams = self._input(f"a_{k}_i", start), self._input(f"b_{k}_i", start)
        value = self._instance(self.combine, f"u_combine_{k}", self.combine_settings, streams)
        return Timed(value, start + self.combine.stages, self.combine.depth)

    def tree(self, first: int, stop: int) -> Timed:
        if stop - first == 1:
            return self.element(first)
        middle = (first + stop + 1) // 2
        return self._join(self.tree(first, middle), self.tree(middle, stop), middle)

    def chain(self, partial: Timed, stop: int, link: int) -> Timed:
        for k in range(1, stop):
            partial = self._with_time_to_reduce(self._at(partial, partial.cycle + link))
            partial = self._join(partial, self.element(k, self._combined_by(partial.cycle)), k)
        return partial

    def accumulate(self, element: Timed) -> Timed:
        element = self._with_time_to_reduce(element)
        accumulator = Timed(self._input("accumulator_i", element.cycle), element.cycle, 0)
        return self._reduced(accumulator, element, "u_accumulate")

    def _combined_by(self, cycle: int) -> int:
        """Says when a combine must finish, for its result to be reduced in `cycle`."""
        return cycle - self._too_deep(self.combine.depth)

    def _join(self, left: Timed, right: Timed, k: int) -> Timed:
        """Reduces the two, unless `right`, which starts at position `k`, is past the bound."""
        left, right = self._with_time_to_reduce(left), self._with_time_to_reduce(right)
        start = max(left.cycle, right.cycle)
        left, right = self._at(left, start), self._at(right, start)
        both = self._reduced(left, right, f"u_reduce_{k}")
        active = self._input(f"active_{k}_i", both.cycle)
        value = circt.mux(active, both.value, self._at(left, both.cycle).value)
        return Timed(circt.named(value, f"partial_{k}"), both.cycle, both.levels + 1)

    def _reduced(self, left: Timed, right: Timed, name: str) -> Timed:
        streams = map(circt.zero_extend, (left.value, right.value), self.arithmetic.reduce.streams)
        value = self._instance(self.reduce, name, self.reduce_settings, tuple(streams))
        before = 0 if self.reduce.stages else max(left.levels, right.levels)
        return Timed(value, left.cycle + self.reduce.stages, before + self.reduce.depth)

    def _too_deep(self, levels: int) -> bool:
        return self.target is not None and levels > 0 and levels + self.reduce.depth > self.target

    def _with_time_to_reduce(self, timed: Timed) -> Timed:
        return self._at(timed, timed.cycle + self._too_deep(timed.levels))

    def _at(self, timed: Timed, cycle: int) -> Timed:
        while timed.cycle < cycle:
            value = circt.register(timed.value, self.module["clk_i"], name="partial_q")
            timed = replace(timed, value=value, cycle=timed.cycle + 1, levels=0)
        return timed

    def _input(self, port: str, cycle: int) -> ir.Value:
        self.cycles[port] = cycle
        return self.module[port]

    def _instance(
        self, pe: Pe, name: str, settings: Mapping[str, ir.Value], streams: tuple[ir.Value, ...]
    ) -> ir.Value:
        ports = {**settings, "stream_0_i": streams[0], "stream_1_i": streams[1]}
        if pe.stages:
            ports |= {"clk_i": self.module["clk_i"], "enable_i": circt.constant(pe.stages, -1)}
        result = circt.instance(pe.op, name, ports)["result_0_o"]
        return circt.zero_extend(result, self.arithmetic.accumulator_bits)
