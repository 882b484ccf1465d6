"""Fuses by cost: a body stays in several jobs where that makes area times time smaller.

The choice is an allowance, such as one multiplier and three streams for a job. It starts at what
the fully fused bodies need. Each step lowers one count, for as long as the product falls and the
cycles stay within `vector.slack` per cent of the fully fused program's. An operation
whose own body exceeds the allowance is cut at each of its large units.
"""

import math
from collections.abc import Callable, Iterator
from copy import copy
from typing import NamedTuple

from pydantic import BaseModel
from torch_mlir import ir

from npu_compile.fusion.allowance import (
    Allowance,
    body_of,
    cut_at_large_units,
    fused_within,
    is_within,
    needs,
    one_of_each,
)
from npu_compile.fusion.fuse import fuse, fuse_pairs
from npu_compile.fusion.graph import NestGraph, NestNode
from npu_compile.hardware.worth import Weigher
from npu_compile.kernel.kernel import Kernel
from npu_compile.nest.read import has_static_shapes
from npu_compile.nest.tables import Index
from npu_compile.pe.split import fits_some_pe
from npu_compile.support.units import Unit


class Splitting(BaseModel):
    """What a program's bodies were cut into. Every figure is a rough estimate."""

    jobs: dict[str, list[str]]  # Each fused body is these jobs instead.
    fused_needs: dict[str, int]  # One job would have had so many large units and streams.
    needs: dict[str, int]  # It has at most so many.
    fused_transistors: int  # This is the whole NPU, with its scratchpad.
    transistors_saved: int
    fused_cycles: int
    cycles_paid: int


class Form(NamedTuple):
    graph: NestGraph
    cuts: dict[ir.Operation, list[Kernel]]  # These operations' own bodies take several jobs.
    allowance: Allowance
    area: float
    cycles: float

    @property
    def cost(self) -> float:
        return self.area * self.cycles


class FusionByCost:
    """Fuses the weigher's graph. `for_the_pe` gives a body the form that hardware is made for."""

    def __init__(self, weigher: Weigher, for_the_pe: Callable[[Kernel], Kernel]) -> None:
        self.weigher, self.for_the_pe = weigher, for_the_pe
        self.unfused = copy(weigher.graph)
        self.unfused.nodes = dict(weigher.graph.nodes)
        self.most_cycles = math.inf
        self.cuts: dict[ir.Operation, list[Kernel]] = {}  # `run` sets this to the best form's.

    def run(self, may_split: bool = True) -> Splitting | None:
        graph, slack = self.weigher.graph, self.weigher.architecture.vector.slack
        fuse(graph, self.weigher.intents)
        least, most = self._least(), needs(map(body_of, self._in_lanes(graph)))
        if not (slack and may_split) or most <= least or not (whole := self._weighed(graph, most)):
            return None
        best, self.most_cycles = whole, whole.cycles * (1 + slack / 100)
        while better := [form for form in self._smaller(best, least) if form.cost < best.cost]:
            best = min(better, key=lambda form: form.cost)
        if best is whole:
            return None
        said = _described(whole, best)
        graph.nodes, self.cuts = best.graph.nodes, best.cuts
        return said

    def run_within(self, multipliers: int, streams: int) -> None:
        """Fuses a program whose sizes mean nothing. A job gets one of each other large unit."""
        graph, intents = self.weigher.graph, self.weigher.intents
        allowance = one_of_each(needs(map(body_of, self._in_lanes(graph))))
        allowance |= Allowance({k: multipliers for k in allowance if k.endswith("multiplier")})
        allowance["stream"] = streams
        fuse_pairs(graph, intents, lambda node: is_within(node, intents, allowance))
        for node in self._in_lanes(graph):
            if needs([body := body_of(node)]) - allowance and (cut := cut_at_large_units(body)):
                self.cuts[node.op] = [piece.kernel for piece in cut.pieces]

    def _in_lanes(self, graph: NestGraph) -> list[NestNode]:
        meant = (n for op, n in graph.nodes.items() if self.weigher.intents[op].unit == Unit.VECTOR)
        return [node for node in meant if fits_some_pe(body_of(node))]

    def _least(self) -> Allowance:
        """No step goes below this. A reduction stays whole, and an operation keeps its streams."""
        alone = self._in_lanes(self.unfused)
        whole = [node for node in alone if node.nest.reduced or _is_indexed(node)]
        whole += [node for node in self._in_lanes(self.weigher.graph) if not _is_sized(node)]
        return needs(map(body_of, whole)) | one_of_each(needs(map(body_of, alone)))

    def _smaller(self, form: Form, least: Allowance) -> Iterator[Form]:
        for kind in form.allowance:
            tried: Form | None = form
            while tried and tried.allowance[kind] > least[kind]:
                allowance = form.allowance | least
                allowance[kind] = tried.allowance[kind] - 1
                fused = fused_within(self.unfused, self.weigher.intents, allowance)
                tried = self._weighed(fused or self.weigher.graph, allowance)
                if tried is None or tried.allowance[kind] > allowance[kind]:
                    break
                yield tried

    def _weighed(self, graph: NestGraph, allowance: Allowance) -> Form | None:
        """Cuts the bodies that exceed the allowance. It gives up if that is too slow, or fails."""
        cycles, cuts, kernels = self.weigher.cycles(graph), {}, []
        for node in self._in_lanes(graph):
            body, job = body_of(node), self.weigher.further_job(node)
            if excess := needs([body]) - allowance:
                quick = cycles + job * max(excess.values()) <= self.most_cycles
                if not quick or (cut := cut_at_large_units(body)) is None:
                    return None
                cuts[node.op] = [piece.kernel for piece in cut.pieces]
                cycles += job * (len(cut.pieces) - 1)
            kernels += cuts.get(node.op, [body])
        if cycles > self.most_cycles:
            return None
        area = self.weigher.area(map(self.for_the_pe, kernels))
        return Form(graph, cuts, needs(kernels), area, cycles)


def _described(whole: Form, best: Form) -> Splitting:
    def jobs(op: ir.Operation) -> list[str]:
        if (node := best.graph.nodes.get(op)) is None:
            return []
        return [f"{node.name}/{n + 1}" for n in range(len(best.cuts.get(op, ())))] or [node.name]

    parts = {
        node.name: list(dict.fromkeys(job for op in (*node.fused, node.op) for job in jobs(op)))
        for node in whole.graph.nodes.values()
    }
    return Splitting(
        jobs={name: names for name, names in parts.items() if len(names) > 1},
        fused_needs=dict(whole.allowance),
        needs=dict(best.allowance),
        fused_transistors=round(whole.area),
        transistors_saved=round(whole.area - best.area),
        fused_cycles=round(whole.cycles),
        cycles_paid=round(best.cycles - whole.cycles),
    )


def _is_indexed(node: NestNode) -> bool:
    """A body with `linalg.index` has a second form for tiles, which would stay whole."""
    return any(isinstance(operand.source, Index) for operand in node.nest.inputs)


def _is_sized(node: NestNode) -> bool:
    """A body that a loop repeats, or whose size is open, may be most of the work."""
    return node.op.parent.name == "func.func" and has_static_shapes(node.op)
