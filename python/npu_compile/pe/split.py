"""Cuts a kernel into the fewest jobs, and leaves to the core only what the PE cannot do."""

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from npu_compile.kernel.kernel import Constant, Input, Kernel, KernelBuilder, Operation
from npu_compile.kernel.operations import FUNCTIONS, SIGNS, fits_port, scalar_of
from npu_compile.kernel.queries import has_units
from npu_compile.pe.datapath import Datapath, Mapping
from npu_compile.pe.mapping.mapper import map_kernel
from npu_compile.pe.units import KINDS

MOST_STREAMS, MOST_RESULTS = 16, 8
COPY = "linalg.yield"  # This stands for passing on an input, a constant or a repeated result.
SMALL_CONES = 24  # So many cones are tried for each value, besides runs of consecutive operations.
MOST_ATTEMPTS = 120  # After mapping so many cones, the search takes its best cover so far.
MOST_STEPS = 5_000
WIRING_FOR_A_UNIT = 6  # A job is assumed to hold at most so many operations for each unit.


@dataclass(frozen=True)
class Origin:
    """Result `number` of an earlier piece; with no piece, the whole kernel's input `number`."""

    piece: int | None
    number: int


@dataclass(frozen=True)
class Piece:
    kernel: Kernel
    sources: tuple[Origin, ...]  # Each of the kernel's inputs has one.
    mapping: Mapping | None
    missing: Operation | None  # If set, this operation leaves the piece to the core.

    @property
    def on_core(self) -> bool:
        return self.missing is not None


@dataclass(frozen=True)
class Split:
    pieces: tuple[Piece, ...]
    results: tuple[Origin, ...]


class Patch(NamedTuple):
    """A piece while it is being chosen. Two patches may both compute a node."""

    nodes: frozenset[int]
    roots: tuple[int, ...]
    leaves: tuple[int, ...]
    on_core: bool = False
    mapping: Mapping | None = None


Accept = Callable[[Kernel], bool]


def split_kernel(
    datapath: Datapath | None,
    kernel: Kernel,
    accept: Accept = lambda _: True,
    inner: Collection[int] = (),
) -> Split:
    """With no datapath, a piece may be anything that a PE could be built for and `accept` takes.

    The `inner` nodes never pass from one piece to another.
    """
    fits, mapping = _fit(datapath, kernel)
    if not (fits and accept(kernel)):
        return Splitter(datapath, _with_copies(kernel), accept, inner).split()
    sources = tuple(Origin(None, number) for number in range(len(kernel.inputs)))
    results = tuple(Origin(0, number) for number in range(len(kernel.results)))
    return Split((Piece(kernel, sources, mapping, None),), results)


def fits_some_pe(kernel: Kernel) -> bool:
    """Whether a PE could be built that computes it as one job."""
    return _fit(None, kernel)[0]


def _fit(datapath: Datapath | None, kernel: Kernel) -> tuple[bool, Mapping | None]:
    if datapath is not None:
        mapping = map_kernel(datapath, kernel)
        return mapping is not None, mapping
    live = kernel.cone(kernel.results)
    streams = sum(n in live and not each.uniform for n, each in enumerate(kernel.inputs))
    small = streams <= MOST_STREAMS and len(kernel.results) <= MOST_RESULTS
    return small and has_units(kernel), None


def _with_copies(kernel: Kernel) -> Kernel:
    """The kernel with an operation of its own behind each result."""
    nodes, results = list(kernel.nodes), []
    for result in kernel.results:
        if result in results or not isinstance(nodes[result], Operation):
            nodes.append(Operation(COPY, (result,), nodes[result].type))
            results.append(len(nodes) - 1)
        else:
            results.append(result)
    return Kernel(tuple(nodes), tuple(results))


class Splitter:
    """Covers the kernel with cones of one result each, then joins those that fit one job."""

    def __init__(
        self, datapath: Datapath | None, kernel: Kernel, accept: Accept, inner: Collection[int] = ()
    ) -> None:
        self.datapath, self.kernel, self.accept = datapath, kernel, accept
        self.operations = kernel.operations_by_number
        self.inner = {
            n for n, op in self.operations.items() if n in inner or not fits_port(op.type)
        }
        self.hopeless = {n for n, each in self.operations.items() if self._has_no_unit(each)}
        self.costly = {n for n, each in self.operations.items() if self._takes_unit(each)}
        self._fits: dict[Kernel, tuple[bool, Mapping | None]] = {}

    def split(self) -> Split:
        patches = self._cover()
        while joined := self._join_two(patches):
            patches = joined
        origins = {number: Origin(None, number) for number in range(len(self.kernel.inputs))}
        pieces: list[Piece] = []
        for patch in patches:
            kernel, sources = self._kernel(patch), tuple(origins[leaf] for leaf in patch.leaves)
            missing = self._missing(patch, kernel) if patch.on_core else None
            origins |= {root: Origin(len(pieces), k) for k, root in enumerate(patch.roots)}
            pieces.append(Piece(kernel, sources, patch.mapping, missing))
        return Split(tuple(pieces), tuple(origins[result] for result in self.kernel.results))

    def _cover(self) -> list[Patch]:
        """Branch and bound from the last node back. Large cones come first, so even the first
        cover is a good one; the search ends early once it has tried many cones."""
        best: list[Patch] = []
        least = math.inf, math.inf
        reached: dict[frozenset[int], tuple[int, int]] = {}
        stack = [iter([(frozenset(self.kernel.results), best)])]
        for _ in range(MOST_STEPS + 2 * len(self.operations)):
            if not stack or (best and len(self._fits) > MOST_ATTEMPTS):
                break
            if (state := next(stack[-1], None)) is None:
                stack.pop()
                continue
            needed, patches = state
            on_core = sum(len(patch.nodes) for patch in patches if patch.on_core)
            doomed = len(self.kernel.cone(list(needed)) & self.hopeless)
            cost = on_core + doomed, len(patches) + bool(needed)
            if cost < min(least, reached.get(needed, least)):
                reached[needed] = cost
                if needed:
                    stack.append(self._steps(needed, patches))
                else:
                    best, least = patches, cost
        return best

    def _steps(
        self, needed: frozenset[int], patches: list[Patch]
    ) -> Iterator[tuple[frozenset[int], list[Patch]]]:
        for patch in self._choices(root := max(needed)):
            yield needed - {root} | (self.operations.keys() & patch.leaves), [patch, *patches]

    def _choices(self, root: int) -> Iterator[Patch]:
        """The cones of `root` that map, the largest first; then leaving it to the core."""
        if root not in self.hopeless:
            cones = sorted(dict.fromkeys(self._cones(root)), key=len, reverse=True)
            yield from filter(None, (self._mapped(self._patch(cone, (root,))) for cone in cones))
        yield self._patch(self._closed({root}), (root,))._replace(on_core=True)

    def _takes_unit(self, operation: Operation) -> bool:
        """A cast is wiring, and with a constant any operation may be."""
        operands = (self.kernel.nodes[number] for number in operation.operands)
        scalar = scalar_of(operation, self.kernel)
        is_cast = scalar is None or scalar.mode in ("cast", "convert", *SIGNS)
        return not is_cast and not any(isinstance(operand, Constant) for operand in operands)

    def _has_no_unit(self, operation: Operation) -> bool:
        """Whether no cone that holds it can map."""
        scalar = scalar_of(operation, self.kernel)
        if scalar is None or self.datapath is None:
            return scalar is None and operation.name != COPY
        if not scalar.floats:
            kind = KINDS.get(scalar.mode)
            needed = kind if kind in ("multiplier", "divider", "shifter", "table") else None
        else:  # Another unit may stand in for any float unit but a math function's.
            needed = f"{operation.type}_{scalar.mode}" if scalar.mode in FUNCTIONS else None
        kinds = {None, *(unit.kind for unit in self.datapath.units)}
        return self._takes_unit(operation) and needed not in kinds

    def _cones(self, root: int) -> Iterator[frozenset[int]]:
        cone = self._closed({root})
        small = [cone]
        yield cone
        while (inner := self._absorbable(cone)) and self._might_fit(cone):
            cone = self._closed(cone | {max(inner)})
            yield cone
        for cone in small:
            for leaf in self._absorbable(cone):
                larger = self._closed(cone | {leaf})
                if len(small) < SMALL_CONES and larger not in small:
                    small.append(larger)
                    yield larger

    def _might_fit(self, cone: frozenset[int]) -> bool:
        """Rules out a cone that is far larger than the PE, without a search."""
        if self.datapath is None:
            return True
        room = len(self.datapath.units)
        return len(cone & self.costly) <= room and len(cone) <= WIRING_FOR_A_UNIT * (room + 2)

    def _leaves(self, nodes: Collection[int]) -> list[int]:
        operands = {operand for number in nodes for operand in self.operations[number].operands}
        outside = sorted(operands.difference(nodes))
        return [n for n in outside if not isinstance(self.kernel.nodes[n], Constant)]

    def _absorbable(self, cone: frozenset[int]) -> list[int]:
        leaves = (leaf for leaf in self._leaves(cone) if leaf in self.operations)
        return [leaf for leaf in leaves if leaf not in self.hopeless]

    def _closed(self, nodes: Collection[int]) -> frozenset[int]:
        """Grows a cone until all of its leaves can pass through memory."""
        inner = self.inner.intersection(self._leaves(nodes))
        return self._closed({*nodes, *inner}) if inner else frozenset(nodes)

    def _patch(self, nodes: frozenset[int], roots: tuple[int, ...]) -> Patch:
        return Patch(nodes, roots, tuple(self._leaves(nodes)))

    def _mapped(self, patch: Patch) -> Patch | None:
        kernel = self._kernel(patch)
        if not self.accept(kernel):
            return None
        if kernel not in self._fits:
            self._fits[kernel] = _fit(self.datapath, kernel)
        fits, mapping = self._fits[kernel]
        return patch._replace(mapping=mapping) if fits else None

    def _kernel(self, patch: Patch) -> Kernel:
        builder, nodes = KernelBuilder(), self.kernel.nodes
        numbers = {
            leaf: builder.add(Input(nodes[leaf].type) if leaf in self.operations else nodes[leaf])
            for leaf in patch.leaves
        }
        for number in sorted(patch.nodes):
            node = self.operations[number]
            operands = tuple(
                numbers[n] if n in numbers else builder.add(nodes[n]) for n in node.operands
            )
            copies = node.name == COPY
            numbers[number] = (
                operands[0] if copies else builder.add(replace(node, operands=operands))
            )
        return builder.finish([numbers[root] for root in patch.roots])

    def _missing(self, patch: Patch, kernel: Kernel) -> Operation:
        """A cast is rarely what a user must add, so it is blamed last."""

        def blame(operation: Operation) -> int:
            scalar = scalar_of(operation, kernel)
            return 0 if scalar is None else 2 if scalar.mode == "cast" else 1

        copy = Operation(COPY, kernel.results[:1], self.operations[patch.roots[0]].type)
        return min(kernel.operations, key=blame, default=copy)

    def _join_two(self, patches: list[Patch]) -> list[Patch] | None:
        most_results = MOST_RESULTS if self.datapath is None else len(self.datapath.outputs)
        for later, second in enumerate(patches):
            for earlier, first in reversed(list(enumerate(patches[:later]))):
                if first.on_core != second.on_core:
                    continue
                others = [patch for k, patch in enumerate(patches) if k not in (earlier, later)]
                wanted = {
                    *self.kernel.results,
                    *(leaf for patch in others for leaf in patch.leaves),
                }
                roots = tuple(root for root in (*first.roots, *second.roots) if root in wanted)
                if not first.on_core and len(roots) > most_results:
                    continue
                both = self._patch(first.nodes | second.nodes, roots)
                if self._in_order([*others, both]) is None:
                    continue
                joined = both._replace(on_core=True) if first.on_core else self._mapped(both)
                if joined:
                    return self._in_order([*others[:earlier], joined, *others[earlier:]])
        return None

    def _in_order(self, patches: list[Patch]) -> list[Patch] | None:
        """Puts each patch after those that it reads, or gives None if two need each other."""
        made, ordered, waiting = set(range(len(self.kernel.inputs))), [], list(patches)
        while ready := next((patch for patch in waiting if made.issuperset(patch.leaves)), None):
            waiting.remove(ready)
            ordered.append(ready)
            made.update(ready.roots)
        return None if waiting else ordered
