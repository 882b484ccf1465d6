"""
Gives a load at indices that depend on data the form that the DMA gathers: `table[index, j]`.

    sum += table[u, j]              becomes the rows, and then their sum
    table[u, v, j], table[u + j]    become flat[start + j], with a start for each row
    table[j, u]                     becomes a gather from the transposed table
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from math import prod

from torch_mlir import ir
from torch_mlir.dialects import memref, tensor

from npu_compile.dialects import marks
from npu_compile.dialects.base import element_bytes, replace_op, walk
from npu_compile.dialects.elements import INDEX_BITS
from npu_compile.fusion.gathers import (
    CASTS,
    INDEX_TYPES,
    LOADS,
    SHORTEST_ROW,
    gather_at,
    linear_index,
    loops_of,
    room_for,
    table_of,
    with_rows_given,
)
from npu_compile.kernel.bits import as_signed, ones
from npu_compile.kernel.kernel import Constant, Input, Kernel, KernelBuilder, Operation
from npu_compile.lowering.overlap import is_out_of_step
from npu_compile.nest.access import Access
from npu_compile.nest.contraction import cut, dependents
from npu_compile.nest.nest import Nest, Operand, copy_nest, elementwise_nest
from npu_compile.nest.read import UnreadableError, read_nest, shape_of
from npu_compile.nest.tables import Index, Tensor
from npu_compile.nest.write import temporary, write_nest

FEWEST_STEPS = 256  # The core is done with fewer before the further transfers would be.
MOST_ROWS = 1 << 22  # The rows that wait for a reduction may have so many bytes in any case.
LARGEST_TURNED = 16  # A table is transposed only if it has at most so many elements for a step.
_SAME_LOW_BITS = (*CASTS, "arith.extsi", "arith.extui", "arith.trunci")
_WIDE = ("index", *INDEX_TYPES)

Place = Callable[[KernelBuilder, list[int], list[int]], list[int]]


@dataclass(frozen=True)
class Pick:
    """Node `load` reads the table's element `linear + sum(node * factor for each of data)`."""

    nest: Nest[Tensor]
    load: int
    table: ir.Value
    linear: Access
    data: tuple[tuple[int, int], ...]

    @property
    def picking(self) -> set[int]:
        return {loop for node, _ in self.data for loop in loops_of(self.nest, node)}

    @property
    def row_loops(self) -> list[int]:
        """Rows could run along these. The one with the finest stride comes first."""
        item, strides = element_bytes(self.table.type.element_type), self.linear.strides
        loops = set(self.linear.moving()) - self.picking
        long = (loop for loop in loops if self.nest.bounds[loop] * item >= SHORTEST_ROW)
        return sorted(long, key=lambda loop: (strides[loop] != 1, abs(strides[loop]), loop))


def straighten_picks(op: ir.Operation) -> ir.Operation:
    """Returns the generic that has taken its place, if any has."""
    if not walk(op, *LOADS) or marks.unit(op):
        return op
    try:
        nest = read_nest(op).simplified()
    except UnreadableError:
        return op
    name = marks.text(op, marks.NAME) or "generic"
    for pick in _picks(nest) if nest.size >= FEWEST_STEPS and not is_out_of_step(nest) else ():
        with op.location, ir.InsertionPoint(op):
            if (better := _rewritten(pick, name)) is None:
                continue
            made, _ = write_nest(better.simplified())
        for key, attribute in marks.all_of(op).items():
            made.attributes[key] = attribute
        replace_op(op, *made.results)
        return straighten_picks(made)
    return op


def without_picks(nest: Nest[Tensor]) -> Nest[Tensor]:
    """What is left for an engine once the rows are gathered. Only its body is meaningful."""
    while pick := next(_picks(nest), None):
        nest = with_rows_given(nest, pick.load, Operand(None, pick.linear))
    return nest


def _picks(nest: Nest[Tensor]) -> Iterator[Pick]:
    carried = dependents(nest.kernel, [n for n in nest.accumulators if n is not None])
    for load, op in nest.kernel.operations_by_number.items():
        table = table_of(nest, load) if op.name in LOADS and load not in carried else None
        if table is None or not table.type.has_static_shape:
            continue
        shape, linear, data = shape_of(table), Access.fixed(0, len(nest.bounds)), []
        for index, extent, stride in zip(op.operands[1:], shape, Access.row_major(shape).strides):
            for node, factor in _terms(nest, index, stride):
                if known := _known(nest, node, extent):
                    linear = Access(0, (1, factor)).through([linear, known], len(nest.bounds))
                else:
                    data.append((node, factor))
        if data and (pick := Pick(nest, load, table, linear, tuple(data))).row_loops:
            yield pick


def _terms(nest: Nest[Tensor], number: int, factor: int) -> Iterator[tuple[int, int]]:
    """Reads an index as a sum of multiples of nodes. Only its low 32 bits count."""
    nodes = nest.kernel.nodes
    op = nodes[number]
    if not isinstance(op, Operation) or any(nodes[n].type not in _WIDE for n in op.operands):
        yield number, factor
    elif op.name in _SAME_LOW_BITS:
        yield from _terms(nest, op.operands[0], factor)
    elif op.name in ("arith.addi", "arith.subi"):
        yield from _terms(nest, op.operands[0], factor)
        yield from _terms(nest, op.operands[1], -factor if op.name == "arith.subi" else factor)
    elif op.name == "arith.muli" and isinstance(by := nodes[op.operands[1]], Constant):
        yield from _terms(nest, op.operands[0], factor * _signed(by))
    else:
        yield number, factor


def _signed(constant: Constant) -> int:
    return as_signed(constant.bits & ones(INDEX_BITS), INDEX_BITS)


def _known(nest: Nest[Tensor], number: int, extent: int) -> Access | None:
    if isinstance(node := nest.kernel.nodes[number], Constant):
        return Access.fixed(_signed(node), len(nest.bounds))
    if number < len(nest.inputs) and isinstance(nest.inputs[number].source, Index):
        return nest.inputs[number].access
    return linear_index(nest, number, extent)


def _rewritten(pick: Pick, name: str) -> Nest[Tensor] | None:
    """Takes one step towards the plain form, and builds what the new nest reads."""
    nest = pick.nest
    if nest.reduced:
        return _with_rows_apart(pick, name)
    if gather_at(nest, pick.load):
        return None
    return _flattened(pick) if pick.linear.strides[pick.row_loops[0]] == 1 else _turned(pick, name)


def _with_rows_apart(pick: Pick, name: str) -> Nest[Tensor] | None:
    nest, row = pick.nest, pick.row_loops[0]
    loops = [*(loop for loop in loops_of(nest, pick.load) if loop != row), row]
    count = prod(nest.bounds[loop] for loop in loops)
    most = MOST_ROWS // element_bytes(pick.table.type.element_type)
    if count > max(most, prod(shape_of(pick.table))):
        return None
    room = room_for(nest, loops, pick.load)
    kernel = cut(nest.kernel, range(len(nest.inputs)), [pick.load])
    rows = elementwise_nest(nest.bounds, nest.inputs, [room], kernel).simplified()
    made, _ = write_nest(rows.with_loops(loops))
    marks.put(made, marks.NAME, f"{name}/picked{pick.load}")
    made = straighten_picks(made)
    gathered = replace(room, source=next(iter(made.results), room.source))
    return with_rows_given(nest, pick.load, gathered)


def _flattened(pick: Pick) -> Nest[Tensor] | None:
    table, kind, shape = pick.table, pick.table.type, shape_of(pick.table)
    dims = [list(range(len(shape)))]
    low, high = pick.linear.span(pick.nest.bounds)
    if high - low >= prod(shape):
        return None
    if len(shape) > 1 and isinstance(kind, ir.RankedTensorType):
        flat = ir.RankedTensorType.get([prod(shape)], kind.element_type)
        table = tensor.CollapseShapeOp(flat, table, dims).result
    elif len(shape) > 1 and kind == ir.MemRefType.get(shape, kind.element_type):
        flat = ir.MemRefType.get([prod(shape)], kind.element_type)
        table = memref.CollapseShapeOp(flat, table, dims).result
    elif len(shape) > 1:
        return None

    def part(loops: set[int]) -> Access:
        steps = Access(0, tuple(s * (n in loops) for n, s in enumerate(pick.linear.strides)))
        return replace(steps, offset=-steps.span(pick.nest.bounds)[0])

    # What changes with the data belongs to a row's start, and the rest runs along the row.
    moving = set(pick.linear.within(pick.nest.bounds).moving())
    parts = [part(loops) for loops in (moving - pick.picking, moving & pick.picking) if loops]

    def place(b: KernelBuilder, nodes: list[int], linear: list[int]) -> list[int]:
        def apply(name: str, x: int, y: int) -> int:
            return b.add(Operation(f"arith.{name}", (x, y), "index"))

        def constant(value: int) -> int:
            return b.add(Constant("index", value & ones(INDEX_BITS)))

        along, *terms = linear
        terms += [constant(low)] if low else []
        for node, factor in pick.data:
            term = nodes[node]
            if b.nodes[term].type != "index":
                term = b.add(Operation(CASTS[0], (term,), "index"))
            terms.insert(0, term if factor == 1 else apply("muli", term, constant(factor)))
        return [apply("addi", reduce(partial(apply, "addi"), terms), along)]

    return _loading(pick, table, parts, place)


def _turned(pick: Pick, name: str) -> Nest[Tensor] | None:
    """Copies the table with the picked dimension first, and the row's loop last."""
    nest, shape, row = pick.nest, shape_of(pick.table), pick.row_loops[0]
    indices = nest.kernel.operations_by_number[pick.load].operands[1:]
    places = [linear_index(nest, n, extent) for n, extent in zip(indices, shape, strict=True)]
    if places.count(None) != 1:
        return None
    axis, count = places.index(None), len(nest.bounds)
    dense = Access.row_major(shape)
    first = dense.through([place or Access.fixed(0, count) for place in places], count)
    loops = [*(loop for loop in first.moving() if loop != row), row]
    bounds = [shape[axis], *(nest.bounds[loop] for loop in loops)]
    if not first.strides[row] or prod(bounds) > LARGEST_TURNED * nest.size:
        return None
    read = Access(first.offset, (dense.strides[axis], *(first.strides[loop] for loop in loops)))
    element = pick.table.type.element_type
    room = Operand[Tensor](temporary(bounds, element, pick.table), Access.row_major(bounds))
    copy = copy_nest(bounds, Input(str(element)), Operand(pick.table, read), room)
    made, _ = write_nest(copy.simplified())
    marks.put(made, marks.NAME, f"{name}/turned{pick.load}")
    table, rest = next(iter(made.results), room.source), [Access.index(n, count) for n in loops]
    return _loading(pick, table, rest, lambda _, nodes, linear: [nodes[indices[axis]], *linear])


def _loading(pick: Pick, table: ir.Value, linear: list[Access], place: Place) -> Nest[Tensor]:
    """The nest with its load from another table. `place` has the nodes before it, and `linear`."""
    nest, b = pick.nest, KernelBuilder()
    kernel, load = nest.kernel, nest.kernel.operations_by_number[pick.load]
    arguments = [b.add(kind) for kind in kernel.inputs]
    source = b.add(Input(str(table.type), uniform=True))
    counted = [b.add(Input("index")) for _ in linear]
    before = b.inline(Kernel(kernel.nodes[: pick.load], tuple(range(pick.load))), arguments)
    element = b.add(replace(load, operands=(source, *place(b, before, counted))))
    rest = cut(kernel, [*range(len(arguments)), pick.load], kernel.results)
    inputs = [*nest.inputs, Operand[Tensor](table, Access.fixed(0, len(nest.bounds)))]
    inputs += [Operand(Index(), access) for access in linear]
    kernel = b.finish(b.inline(rest, [*arguments, element]))
    return replace(nest, inputs=tuple(inputs), kernel=kernel)
