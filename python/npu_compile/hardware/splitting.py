"""Fuses by cost: a body stays in several jobs where that makes area times time smaller.

The choice is an allowance, such as one multiplier and three streams for a job. It starts at what
the fully fused bodies need. Each step lowers one count, for as long as the product falls and the
cycles stay within `vector.slack` per cent of the fully fused program's.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from typing import NamedTuple

from pydantic import BaseModel

from npu_compile.fusion.allowance import Allowance, body_of, fused_within, needs
from npu_compile.fusion.fuse import fuse
from npu_compile.fusion.graph import NestGraph, NestNode
from npu_compile.hardware.worth import Scales
from npu_compile.kernel.kernel import Kernel
from npu_compile.nest.read import has_static_shapes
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
    allowance: Allowance
    area: float
    cycles: float

    @property
    def cost(self) -> float:
        return self.area * self.cycles


def fuse_by_cost(
    scales: Scales, kernels_of: Callable[[NestNode], Iterable[Kernel]]
) -> Splitting | None:
    """Fuses the graph of `scales`, and says what it left apart. `kernels_of` go into the PE."""
    graph, intents = scales.graph, scales.intents

    def in_lanes(nodes: Iterable[NestNode]) -> list[NestNode]:
        return [n for n in nodes if intents[n.op].unit == Unit.VECTOR and fits_some_pe(body_of(n))]

    def weighed(fused: NestGraph) -> Form:
        nodes = in_lanes(fused.nodes.values())
        area = scales.area(kernel for node in nodes for kernel in kernels_of(node))
        return Form(fused, needs(map(body_of, nodes)), area, scales.cycles(fused))

    def smaller(form: Form) -> Iterator[Form]:
        for kind, count in form.allowance.items():
            for less in range(1, count - least[kind] + 1):
                fused = fused_within(unfused, intents, form.allowance - Counter({kind: less}))
                if fused is None or (tried := weighed(fused)).cycles > most_cycles:
                    break
                yield tried

    unfused = copy(graph)
    unfused.nodes = dict(graph.nodes)
    fuse(graph, intents)
    bodies = in_lanes(graph.nodes.values())
    fixed = [*in_lanes(unfused.nodes.values()), *(node for node in bodies if not _is_sized(node))]
    least, slack = needs(map(body_of, fixed)), scales.architecture.vector.slack
    if not slack or needs(map(body_of, bodies)) <= least:
        return None
    best = whole = weighed(graph)
    most_cycles = whole.cycles * (1 + slack / 100)
    while better := [form for form in smaller(best) if form.cost < best.cost]:
        best = min(better, key=lambda form: form.cost)
    if best is whole:
        return None
    graph.nodes = best.graph.nodes
    jobs = {
        node.name: [graph.nodes[op].name for op in (*node.fused, node.op) if op in graph.nodes]
        for node in bodies
    }
    return Splitting(
        jobs={name: list(dict.fromkeys(parts)) for name, parts in jobs.items() if len(parts) > 1},
        fused_needs=dict(whole.allowance),
        needs=dict(best.allowance),
        fused_transistors=round(whole.area),
        transistors_saved=round(whole.area - best.area),
        fused_cycles=round(whole.cycles),
        cycles_paid=round(best.cycles - whole.cycles),
    )


def _is_sized(node: NestNode) -> bool:
    """A body that a loop repeats, or whose size is open, may be most of the work."""
    return node.op.parent.name == "func.func" and has_static_shapes(node.op)
