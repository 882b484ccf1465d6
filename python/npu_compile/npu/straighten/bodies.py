"""Turns a body's loads into operands and its branches into selects, a box at a time."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from torch_mlir import ir

from npu_compile.dialects import marks
from npu_compile.dialects.base import replace_op, walk
from npu_compile.kernel.bits import ones
from npu_compile.kernel.bodies import BodyReader, operation_of
from npu_compile.kernel.kernel import Constant, Input, Operation
from npu_compile.kernel.operations import bit_width
from npu_compile.lowering.memrefs import share_memory
from npu_compile.nest.access import Access
from npu_compile.nest.nest import Nest, Operand
from npu_compile.nest.read import (
    UnreadableError,
    has_static_shapes,
    is_shaped,
    read_nest,
    reduced_loops,
    shape_of,
)
from npu_compile.nest.tables import Index, Tensor
from npu_compile.nest.write import write_nest
from npu_compile.npu.straighten.boxes import Box, UndecidedError, on_each_part
from npu_compile.npu.straighten.indices import Indices, Linear, element_at, lies_inside
from npu_compile.npu.straighten.picks import without_picks

MOST_PARTS = 32  # Clamping three indices at both ends takes 27.
LOADS = ("tensor.extract", "memref.load")
AFFINE = ("affine.apply", "affine.min", "affine.max")
DIVISIONS = tuple(
    f"arith.{name}{sign}i" for name in ("div", "rem", "floordiv", "ceildiv") for sign in "su"
)

Test = Callable[[Nest[Tensor]], bool]


@dataclass(frozen=True)
class Load:
    source: ir.Value
    at: tuple[Linear, ...]


def straighten_body(op: ir.Operation, needs_no_core: Test, gathers: bool) -> None:
    """Replaces a generic by one for each box, if that takes any work from the core."""
    if not _is_candidate(op, needs_no_core):
        return
    for may_cut in (True, False):
        with suppress(UndecidedError, UnreadableError):
            read = partial(BoxReader, op, may_cut)
            parts = [reader for _, reader in on_each_part(_whole(op), read, MOST_PARTS)]
            # Both branches would cost the core more than one does.
            both = (part.nest for part in parts if part.speculates)
            wasteful = not all(map(needs_no_core, map(without_picks, both) if gathers else both))
            if not wasteful and (len(parts) > 1 or parts[0].gains):
                _replace(op, parts)
                return


def _is_candidate(op: ir.Operation, needs_no_core: Test) -> bool:
    if not has_static_shapes(op) or any(0 in shape_of(value) for value in op.operands):
        return False
    indexed = bool(walk(op, "linalg.index"))
    special = walk(op, "scf.if", *LOADS, *(AFFINE + DIVISIONS if indexed else ()))
    if not special and not _divides(op.opview.indexing_maps):
        return False
    try:
        nest = read_nest(op).simplified()
    except UnreadableError:
        return True
    return bool(special) and not needs_no_core(nest)


def _divides(maps: object) -> bool:
    return any(word in str(maps) for word in ("div", "mod"))


def _whole(op: ir.Operation) -> Box:
    bounds = {
        expr.position: extent
        for attribute, value in zip(op.opview.indexing_maps, op.operands, strict=True)
        for expr, extent in zip(attribute.value.results, shape_of(value), strict=True)
        if isinstance(expr, ir.AffineDimExpr)
    }
    return Box.whole(tuple(bounds[loop] for loop in sorted(bounds)))


class BoxReader(BodyReader):
    """Reads a generic on one box as `nest`, whose inputs start with the block's arguments."""

    def __init__(self, op: ir.Operation, may_cut: bool, box: Box) -> None:
        super().__init__()
        self.op, self.may_cut, self.box, self.indices = op, may_cut, box, Indices(op, box)
        self.sources: dict[int, Operand[Tensor] | Load] = {}
        self.conditions: list[tuple[int, bool]] = []  # The branches around, with the side taken.
        self.gains, self.speculates = _divides(op.opview.indexing_maps), False
        block, ins = op.regions[0].blocks[0], len(op.opview.inputs)
        operands = self._operands()
        for argument, operand in zip(block.arguments, operands, strict=True):
            kind = Input(str(argument.type), not is_shaped(operand.source))
            self.numbers[argument] = self._input(kind, operand)
        outputs = tuple(operands[ins:])
        reduced = reduced_loops(outputs, box.bounds, set())
        results = [self.number(value) for value in self._read_block(block)]
        captured = {self.numbers[value]: value for value in self.captured}
        inputs: list[Operand[Tensor]] = []
        self.loads = {}
        for number, node in enumerate(self.builder.nodes):
            if isinstance(node, Input):
                source = self.sources.get(number)
                if isinstance(source, Load):
                    self.loads[len(inputs)] = source
                    source = Operand(source.source, Access.fixed(number, len(box.bounds)))
                inputs.append(source or Operand(captured[number], self.indices.fixed(0).access))
        accumulators = tuple(ins + n if reduced else None for n in range(len(outputs)))
        kernel = self.builder.finish(results)
        self.nest = Nest(box.bounds, reduced, tuple(inputs), outputs, accumulators, kernel)

    def _operands(self) -> list[Operand[Tensor]]:
        dims, bounds = [Linear(dim) for dim in self.box.dims], self.box.bounds
        operands: list[Operand[Tensor]] = []
        for attribute, value in zip(self.op.opview.indexing_maps, self.op.operands, strict=True):
            try:
                at = [self.indices.expression(e, dims, len(dims)) for e in attribute.value.results]
            except UndecidedError as undecided:
                raise undecided if self._may_refine(undecided) else UndecidedError() from None
            if not lies_inside(shape_of(value), at, bounds):
                raise UndecidedError
            access = element_at(shape_of(value), [index.known for index in at], len(bounds))
            operands.append(Operand(value, access.within(bounds)))
        return operands

    def _may_refine(self, undecided: UndecidedError) -> bool:
        """Cutting an inner loop reorders the steps, which no element must notice."""
        if len(undecided.parts) < 2:
            return bool(undecided.parts)
        generic, bounds = self.op.opview, self.box.bounds
        outer = [loop for loop in range(undecided.loop) if bounds[loop] > 1]
        if not self.may_cut or not outer:
            return self.may_cut
        maps = list(generic.indexing_maps)[len(generic.inputs) :]
        touched = [*self.op.operands, *(load.operands[0] for load in walk(self.op, "memref.load"))]
        if _divides(maps) or any(
            sum(share_memory(out, value) for value in touched) > 1 for out in generic.outputs
        ):
            return False
        dims = [Linear(dim) for dim in self.box.dims]
        outputs = []
        for attribute, out in zip(maps, generic.outputs, strict=True):
            at = [
                self.indices.expression(e, dims, len(dims)).known for e in attribute.value.results
            ]
            access = element_at(shape_of(out), at, len(bounds)).within(bounds)
            outputs.append(Operand[Tensor](out, access))
        reduced = reduced_loops(outputs, bounds, set())
        return undecided.loop not in reduced or reduced.isdisjoint(outer)

    def _linear(self, value: ir.Value) -> Linear | None:
        """Has the box refined if that would help."""
        try:
            return self.indices[value]
        except UndecidedError as undecided:
            if self._may_refine(undecided):
                raise
            return None

    def _input(self, kind: Input, source: Operand[Tensor] | Load) -> int:
        self.sources[number := self.builder.add(kind)] = source
        return number

    def _read_block(self, block: ir.Block) -> list[ir.Value]:
        *operations, end = (op.operation for op in block.operations)
        for op in operations:
            self.indices.read(op, always_runs=not self.conditions)
            if op.name == "linalg.index":
                self.indices.define(op.result, Linear(self.box.dims[op.attributes["dim"].value]))
            if op.name == "scf.if":
                self._branch(op)
            elif op.name == "cf.assert" and self.indices.constant(op.operands[0]) == 1:
                continue
            elif (number := self._replacement(op)) is not None:
                self.numbers[op.result] = number
            elif (self.conditions and _may_trap(op)) or not self.read(op):
                raise UndecidedError
        return list(end.operands)

    def _replacement(self, op: ir.Operation) -> int | None:
        if (
            op.name == "arith.select"
            and (side := self.indices.constant(op.operands[0])) is not None
        ):
            return self.number(op.operands[1 if side else 2])
        if op.name in LOADS:
            return self._load(op)
        if op.name in ("linalg.index", *AFFINE, *DIVISIONS):
            linear = self._linear(op.result)
            if linear and not linear.symbols:
                self.gains |= op.name != "linalg.index"
                return self._counted(linear.access, str(op.result.type))
        if op.name in DIVISIONS and self.indices.constant(op.operands[1]) in (None, 0, -1):
            operands = self.number(op.operands[0]), self._guarded(op.operands[1], 1)
            return self.builder.add(operation_of(op, operands))
        return None

    def _counted(self, access: Access, kind: str) -> int:
        if not access.moving():
            return self.builder.add(Constant(kind, access.offset & ones(bit_width(kind))))
        index = self._input(Input("index"), Operand(Index(), access))
        cast = Operation("arith.index_cast", (index,), kind)
        return index if kind == "index" else self.builder.add(cast)

    def _load(self, op: ir.Operation) -> int:
        source, *indices = op.operands
        plain = source.type.has_static_shape and source not in self.indices.inside
        # A generic on tensors takes no memref.
        if plain and not (op.name == "memref.load" and len(self.op.results)):
            at = self._place(indices)
            # What only the run knows is safe only if the source surely reads there too.
            if (
                at is not None
                and lies_inside(source.type.shape, at, self.box.bounds)
                and not (self.conditions and any(index.symbols for index in at))
            ):
                self.gains = True
                return self._input(Input(str(op.result.type)), Load(source, at))
        if self.conditions and not (plain and all(source.type.shape)):
            raise UndecidedError
        places = map(self._inside, indices, source.type.shape)
        return self.builder.add(operation_of(op, (self.number(source), *places)))

    def _inside(self, index: ir.Value, extent: int) -> int:
        """An index that is in bounds at every step needs no guard, and so stays linear."""
        with suppress(UndecidedError):
            low, high = self.indices[index].known.span(self.box.bounds)
            if low >= 0 and high < extent:
                return self.number(index)
        return self._guarded(index, 0)

    def _place(self, indices: list[ir.Value]) -> tuple[Linear, ...] | None:
        """No cut is made for a look-up that depends on the data in any case."""
        for index in indices:
            try:
                self.indices[index]
            except UndecidedError as undecided:
                if not self._may_refine(undecided):
                    return None
        return tuple(self.indices[index] for index in indices)

    def _guarded(self, value: ir.Value, harmless: int) -> int:
        """Gives `value` where the source uses it, and `harmless` on the side that is not taken."""
        number, kind = self.number(value), str(value.type)
        for condition, side in reversed(self.conditions):
            choices = number, self.builder.add(Constant(kind, harmless))
            number = self._select(condition, *(choices if side else choices[::-1]))
        return number

    def _select(self, condition: int, then: int, otherwise: int) -> int:
        kind = self.builder.nodes[then].type
        return self.builder.add(Operation("arith.select", (condition, then, otherwise), kind))

    def _branch(self, op: ir.Operation) -> None:
        """A test of the indices that guards a load cuts the box. Any other becomes a select."""
        self.gains = True
        if walk(op, *LOADS):
            self._linear(op.operands[0])
        if (side := self.indices.constant(op.operands[0])) is not None:
            blocks = op.regions[0 if side else 1].blocks
            values = self._read_block(blocks[0]) if len(blocks) else []
            for result, value in zip(op.results, values, strict=True):
                self.numbers[result] = self.number(value)
                if value in self.indices.values:
                    self.indices.values[result] = self.indices.values[value]
            return
        self.speculates, condition, sides = True, self.number(op.operands[0]), []
        for taken, region in zip((True, False), op.regions, strict=True):
            self.conditions.append((condition, taken))
            values = self._read_block(region.blocks[0]) if len(region.blocks) else []
            sides.append([self.number(value) for value in values])
            self.conditions.pop()
        for result, then, otherwise in zip(op.results, *sides, strict=True):
            self.numbers[result] = self._select(condition, then, otherwise)


def _may_trap(op: ir.Operation) -> bool:
    """Other operations give at worst poison, which a select drops."""
    return op.name == "math.ipowi" or not op.name.startswith(("arith.", "math."))


def _replace(op: ir.Operation, parts: list[BoxReader]) -> None:
    """Each part writes into the results of the one before it."""
    ins, outs = len(op.opview.inputs), list(op.opview.outputs)
    name = marks.text(op, marks.NAME) or "generic"
    with op.location, ir.InsertionPoint(op):
        for count, part in enumerate(parts, 1):
            nest = part.nest
            for number, load in part.loads.items():
                window = part.indices.window(load.source, load.at, nest.bounds)
                nest = nest.with_input(number, Operand(*window))
            outputs = tuple(replace(o, source=v) for o, v in zip(nest.outputs, outs, strict=True))
            for number, output in enumerate(outputs, ins):
                nest = nest.with_input(number, output)
            made, _ = write_nest(replace(nest, outputs=outputs).simplified())
            for key, attribute in marks.all_of(op).items():
                made.attributes[key] = attribute
            marks.put(made, marks.NAME, name if count == 1 else f"{name}/part{count}")
            outs = list(made.results) or outs
    replace_op(op, *outs[: len(op.results)])
