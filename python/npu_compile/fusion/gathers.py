"""Finds rows of a table that are picked by data, as in an embedding: `table[indices[i], j]`.

The DMA can move such rows. A body that does more is cut in three: what computes the indices, the
gather itself, and what is done with the rows.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import permutations
from math import prod

import numpy as np
from torch_mlir import ir

from npu_compile.dialects.base import element_bytes
from npu_compile.fusion.weights import operands_of
from npu_compile.kernel.evaluate import evaluate
from npu_compile.kernel.kernel import Input, KernelBuilder, Operation
from npu_compile.nest.access import Access
from npu_compile.nest.contraction import cut
from npu_compile.nest.nest import Nest, Operand, elementwise_nest
from npu_compile.nest.read import shape_of
from npu_compile.nest.tables import Index, Table, Tensor, fits_a_word, gather
from npu_compile.nest.write import temporary

LOADS = ("tensor.extract", "memref.load")
CASTS = ("arith.index_cast", "arith.index_castui")
INDEX_TYPES = ("i32", "i64")  # The DMA reads these, and `index`.
SHORTEST_ROW = 8  # Rows of fewer bytes are left to a table in the lanes, or to the core.
MOST_TRIED = 1 << 20  # An index is tested for being linear only if it has no more values.


@dataclass(frozen=True)
class Gather:
    nest: Nest[Tensor]
    load: int  # This node of the kernel reads the table.
    table: ir.Value
    axis: int  # Data pick the index in this dimension.
    index: int  # This node is that index, in a type that the DMA reads.
    places: tuple[Access, ...]  # These are the indices in each dimension, less `index`.

    @property
    def picking(self) -> list[int]:
        """The loops along which the index changes."""
        return loops_of(self.nest, self.index)

    @property
    def first_row(self) -> Access:
        """The elements that an index of 0 would give."""
        return Access.row_major(shape_of(self.table)).through(self.places, len(self.nest.bounds))

    @property
    def rows(self) -> int:
        """So many indices are valid. Windows into one dimension overlap."""
        return shape_of(self.table)[self.axis] - self.places[self.axis].span(self.nest.bounds)[1]

    @property
    def stored_indices(self) -> Operand[Tensor] | None:
        """The operand that holds the indices, unless they must be computed."""
        if self.index >= len(self.nest.inputs) or self.nest.kernel.inputs[self.index].uniform:
            return None
        operand = self.nest.inputs[self.index]
        return None if isinstance(operand.source, Index) else operand

    @property
    def is_all(self) -> bool:
        """Says whether the rows are the nest's result, and stay rows there."""
        written = self.nest.outputs[0].access.strides
        return self.nest.kernel.results == (self.load,) and written[self.row_loop or 0] == 1

    @property
    def row_loop(self) -> int | None:
        along = (n for n, stride in enumerate(self.first_row.strides) if stride == 1)
        return next((loop for loop in along if loop not in self.picking), None)

    def indices_nest(self, target: Operand[Tensor]) -> Nest[Tensor]:
        nest = self.nest
        kernel = cut(nest.kernel, range(len(nest.inputs)), [self.index])
        whole = elementwise_nest(nest.bounds, nest.inputs, [target], kernel)
        return whole.simplified().with_loops(self.picking)

    def rows_nest(self, indices: Operand[Tensor], target: Operand[Tensor]) -> Nest[Tensor]:
        nodes, loops, builder = self.nest.kernel.nodes, len(self.nest.bounds), KernelBuilder()
        index = builder.add(Input(nodes[self.index].type))
        table = builder.add(Input(str(self.table.type), uniform=True))
        places = [builder.add(Input("index")) for _ in self.places]
        if nodes[self.index].type != "index":
            index = builder.add(Operation(CASTS[0], (index,), "index"))
        if self.places[self.axis].moving():
            index = builder.add(Operation("arith.addi", (index, places[self.axis]), "index"))
        places[self.axis] = index
        load = self.nest.kernel.operations_by_number[self.load]
        element = builder.add(Operation(load.name, (table, *places), load.type))
        inputs = [indices, Operand[Tensor](self.table, Access.fixed(0, loops))]
        inputs += [Operand(Index(), place) for place in self.places]
        kernel = builder.finish([element])
        return elementwise_nest(self.nest.bounds, inputs, [target], kernel).simplified()

    def rest_nest(self, rows: Operand[Tensor]) -> Nest[Tensor]:
        return with_rows_given(self.nest, self.load, rows)


def with_rows_given(nest: Nest[Tensor], load: int, rows: Operand[Tensor]) -> Nest[Tensor]:
    """The nest with a further input in place of the node `load`."""
    kernel = cut(nest.kernel, [*range(len(nest.inputs)), load], nest.kernel.results)
    return replace(nest, inputs=(*nest.inputs, rows), kernel=kernel).simplified()


def find_gather(nest: Nest[Tensor]) -> Gather | None:
    loads = (n for n, node in nest.kernel.operations_by_number.items() if node.name in LOADS)
    return None if nest.reduced else next(filter(None, (gather_at(nest, n) for n in loads)), None)


def computing_parts(nest: Nest[Tensor]) -> Iterator[Nest[Tensor]]:
    """Gives what is left for an engine once the DMA gathers. Only the bodies are meaningful."""
    if (found := find_gather(nest)) is None:
        yield nest
        return
    parts = [found.indices_nest(nest.outputs[0]), found.rest_nest(nest.outputs[0])]
    yield from (each for part in parts if not part.is_copy for each in computing_parts(part))


def gather_at(nest: Nest[Tensor], load: int) -> Gather | None:
    nodes = nest.kernel.nodes
    if (table := table_of(nest, load)) is None:
        return None
    indices = nest.kernel.operations_by_number[load].operands[1:]
    places = [
        linear_index(nest, n, extent) for n, extent in zip(indices, shape_of(table), strict=True)
    ]
    if places.count(None) != 1:
        return None
    axis = places.index(None)
    index, places[axis] = _start_of_window(nest, indices[axis], shape_of(table)[axis])
    made = nodes[index]
    if isinstance(made, Operation) and made.name in CASTS:
        index = made.operands[0] if nodes[made.operands[0]].type in INDEX_TYPES else index
    known = tuple(place or Access.fixed(0, len(nest.bounds)) for place in places)
    found = Gather(nest, load, table, axis, index, known)
    length = 0 if found.row_loop is None else nest.bounds[found.row_loop]
    return found if length * element_bytes(table.type.element_type) >= SHORTEST_ROW else None


def table_of(nest: Nest[Tensor], load: int) -> ir.Value | None:
    source = nest.kernel.operations_by_number[load].operands[0]
    table = nest.inputs[source].source if source < len(nest.inputs) else None
    if not isinstance(table, ir.Value) or not fits_a_word(table.type.element_type):
        return None
    on_memrefs = {isinstance(each.type, ir.MemRefType) for each in (table, nest.outputs[0].source)}
    return table if len(on_memrefs) == 1 else None


def _start_of_window(nest: Nest[Tensor], index: int, extent: int) -> tuple[int, Access | None]:
    """Parts `start + j`, where `j` is linear and begins at 0.

    The DMA refuses a start whose whole window is not in the table. So each start must meet every
    `j`, which it does not in `offsets[j] + j`.
    """
    terms = operands_of(nest.kernel, index, "arith.addi")
    for start, along in permutations(terms, 2):
        place = linear_index(nest, along, extent)
        is_window = place and place.moving() and place.span(nest.bounds)[0] == 0
        if is_window and set(loops_of(nest, along)).isdisjoint(loops_of(nest, start)):
            return start, place
    return index, None


def room_for(nest: Nest[Tensor], loops: Sequence[int], node: int) -> Operand[Tensor]:
    """Makes room for a node's value in each step of `loops`."""
    shape, count = [nest.bounds[loop] for loop in loops], len(nest.bounds)
    access = Access.row_major(shape).through([Access.index(loop, count) for loop in loops], count)
    element = ir.Type.parse(nest.kernel.nodes[node].type)
    return Operand(temporary(shape, element, nest.outputs[0].source), access)


def loops_of(nest: Nest[Tensor], node: int) -> list[int]:
    inputs = (nest.inputs[n] for n in nest.kernel.cone([node]) if n < len(nest.inputs))
    return sorted({loop for each in inputs for loop in each.access.within(nest.bounds).moving()})


def linear_index(nest: Nest[Tensor], node: int, extent: int) -> Access | None:
    """Tries an index at every step, which also sees through the clamps that importers add."""
    used = sorted(n for n in nest.kernel.cone([node]) if n < len(nest.inputs))
    loops = loops_of(nest, node)
    shape = tuple(bound if loop in loops else 1 for loop, bound in enumerate(nest.bounds))
    arrays = []
    for operand in (nest.inputs[n] for n in used):
        if isinstance(operand.source, ir.Value) or prod(shape) > MOST_TRIED:
            return None
        if isinstance(operand.source, Table):
            arrays.append(gather(operand.source.data, operand.access, shape))
        else:
            steps = np.tensordot(operand.access.strides, np.indices(shape), 1)
            arrays.append((operand.access.offset + steps).astype(np.uint32))
    results = evaluate(cut(nest.kernel, used, [node]), arrays)
    if results is None or results[0].max() >= extent:
        return None
    values = np.broadcast_to(results[0], shape).astype(np.int64)
    strides = [np.unique(np.diff(values, axis=loop)) for loop in range(len(shape))]
    if any(len(each) > 1 for each in strides):
        return None
    return Access(int(values.flat[0]), tuple(int(each.sum()) for each in strides))
