"""The pass that says which bodies an NPU is made for."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import ClassVar

from torch_mlir import ir

from npu_compile.dialects import marks
from npu_compile.dialects.base import error_at, source_location, walk
from npu_compile.dialects.passes import Pass
from npu_compile.fusion.allowance import Allowance, body_of, needs
from npu_compile.fusion.fuse import fused_apart_from_epilogues
from npu_compile.fusion.gathers import computing_parts
from npu_compile.fusion.graph import NestGraph, NestNode
from npu_compile.fusion.helpers import helper_kernels
from npu_compile.fusion.intents import intents
from npu_compile.fusion.lookups import adopt, looking_up
from npu_compile.fusion.weights import as_product_with_ones, weights_of
from npu_compile.hardware.arrays.matrix_window import note_windows, windows_of
from npu_compile.hardware.moves import add_moves, note_awkward_operands, note_moves
from npu_compile.hardware.splitting import FusionByCost
from npu_compile.hardware.tables import earning_a_table
from npu_compile.hardware.worth import Weigher
from npu_compile.kernel.float_forms import cheapest_form
from npu_compile.kernel.kernel import Kernel
from npu_compile.kernel.learned import with_learned_constants, with_wired_headroom
from npu_compile.kernel.queries import describe, reduction_identity
from npu_compile.nest.contraction import as_contraction, separate
from npu_compile.nest.read import read_nest
from npu_compile.nest.write import with_index_tables
from npu_compile.pe.dialect import write_kernel
from npu_compile.pe.split import split_kernel
from npu_compile.support.units import Unit
from npu_compile.target.architecture import Architecture

_LOG = logging.getLogger(__name__)
GENERAL_STREAMS = 4  # A general NPU needs so many anyway, to gather the shares of an argmax.


@dataclass(frozen=True)
class LinalgToPhs(Pass):
    """Replaces the module's functions by one `phs.pe` for each body that an engine should run."""

    name: ClassVar[str] = "linalg-to-phs"
    removes: ClassVar[tuple[str, ...]] = ("linalg.generic",)
    fuse: bool = True
    strict: bool = False
    warn: bool = False  # With this, the pass warns of operations that no PE can do.
    architecture: Architecture = field(default_factory=Architecture)

    def apply(self, module: ir.Module) -> None:
        program = list(module.body.operations)
        kernels = [k for op in walk(module, "func.func") for k in self._kernels(op, module)]
        for op in reversed(program):
            op.erase()
        symbols = ir.SymbolTable(module.operation)
        for name, engine, kernel in kernels:
            with ir.InsertionPoint(module.body):
                symbols.insert(write_kernel(kernel, name, engine))

    def _kernels(
        self, function: ir.Operation, module: ir.Module
    ) -> Iterator[tuple[str, str, Kernel]]:
        general = marks.number(module.operation, marks.GENERAL)
        strict = self.strict or bool(general)
        graph = NestGraph(function, move_biases=self.fuse or bool(general), any_size=True)
        meant = intents(graph, strict)
        trained = any(weights_of(node.nest) is not None for node in graph.nodes.values())

        def held(kernel: Kernel) -> Kernel:
            if not trained:
                return kernel
            learned = with_learned_constants(kernel)
            return learned if general else with_wired_headroom(learned)

        weigher = Weigher(self.architecture, graph, meant)
        rewrites = marks.AS_WRITTEN not in function.attributes
        lookups = looking_up(graph, meant) if rewrites else []
        adopt(graph, lookups if strict else earning_a_table(weigher, lookups))
        fusion = FusionByCost(weigher, lambda kernel: held(cheapest_form(kernel)))
        if general:
            fusion.run_within(general, GENERAL_STREAMS)
            add_moves(module, ["zero_trips"])
        splitting = self.fuse and not general and fusion.run(may_split=rewrites)
        if splitting:
            marks.put(module.operation, marks.SPLITTING, splitting.model_dump_json())
        note_moves(module, graph, meant, any_size=self.warn or bool(general))
        if self.warn:
            _warn_of_unsupported(graph)
        elif rewrites:
            note_awkward_operands(module, weigher)
        nodes = list(graph.nodes.values())
        on_array = (node.nest for node in nodes if meant[node.op].unit == Unit.MATRIX)
        note_windows(module, chain.from_iterable(map(windows_of, on_array)))
        if trained:  # Other scales may reorder a fused body, so its parts must run alone too.
            fused = (op for node in nodes if node.fused for op in (*node.fused, node.op))
            nodes += [graph.originals[op] for op in dict.fromkeys(fused)]
            groups = fused_apart_from_epilogues(graph, meant) if self.fuse and not general else []
            if splitting:
                groups = [n for n in groups if needs([body_of(n)]) <= Allowance(splitting.needs)]
            nodes += groups
        if not (self.fuse or general):
            nodes += filter(None, map(_with_operands_apart, graph.nodes.values()))
        if rewrites:
            nodes = [replace(n, nest=part) for n in nodes for part in computing_parts(n.nest)]
        for node in nodes:
            cut = [("vector", cheapest_form(part)) for part in fusion.cuts.get(node.op, ())]
            for engine, kernel in cut or _engine_kernels(node, meant[node.op].unit):
                yield node.name, engine, held(kernel)


def _warn_of_unsupported(graph: NestGraph) -> None:
    reasons = dict(graph.unreadable)
    for op, node in graph.nodes.items():
        kernels = (with_index_tables(part).kernel for part in computing_parts(node.nest))
        pieces = [piece for kernel in kernels for piece in split_kernel(None, kernel).pieces]
        if lacking := [describe(p.missing, p.kernel) for p in pieces if p.missing]:
            reasons[op] = f"no PE can do {lacking[0]}"
    for op, reason in reasons.items():
        place = source_location(op.location)
        _LOG.warning("the NPU will not support the operation at %s: %s", place, reason)


def _with_operands_apart(node: NestNode) -> NestNode | None:
    """Gives each input a stream of its own, so that `add(a, a)` supports `add(a, b)` too."""
    nest = read_nest(node.op, any_size=True)
    inputs = [replace(o, access=replace(o.access, offset=n)) for n, o in enumerate(nest.inputs)]
    nest = replace(nest, inputs=tuple(inputs)).simplified()
    more = len(nest.streamed) > len(node.nest.streamed) and not nest.is_copy
    return replace(node, nest=nest) if more else None


def _engine_kernels(node: NestNode, unit: Unit) -> Iterator[tuple[str, Kernel]]:
    nest = with_index_tables(node.nest)
    if unit == Unit.MATRIX:
        parts = as_contraction(as_product_with_ones(nest) or nest)
        if parts is None:
            message = f"the matrix engine cannot run '{node.name}', which is no contraction"
            raise error_at(node.op, message, "choose another unit in the schedule")
        yield from (("combine", parts.combine), ("reduce", parts.reduce))
    elif unit != Unit.CORE and not (unit == Unit.DMA and nest.is_copy):
        pieces = split_kernel(None, nest.kernel).pieces
        if nest.reduced and any(piece.on_core for piece in pieces):
            return
        yield from (
            ("vector", cheapest_form(piece.kernel)) for piece in pieces if not piece.on_core
        )
        yield from (("vector", cheapest_form(kernel)) for kernel in helper_kernels(node.nest))
        parts = separate(nest)
        if parts and parts.combine.operations and reduction_identity(parts.reduce) is not None:
            yield "vector", parts.reduce  # It gathers the lanes' partial results.
