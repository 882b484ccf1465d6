"""Reads the index arithmetic of a region as linear functions of its loops."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

from torch_mlir import ir
from torch_mlir.dialects import affine, arith, memref, tensor

from npu_compile.dialects.base import DYNAMIC, defining_op, walk
from npu_compile.dialects.elements import INDEX_BITS
from npu_compile.kernel.bits import as_signed
from npu_compile.kernel.bodies import constant_of
from npu_compile.kernel.operations import PREDICATES, bit_width
from npu_compile.nest.access import Access
from npu_compile.npu.straighten.boxes import Box, UndecidedError

SIGNED_CASTS = ("index_cast", "extsi", "trunci")
UNSIGNED_CASTS = ("index_castui", "extui")
FEW_VALUES = 4  # A box is cut to make a mask constant if that has no more values.


@dataclass(frozen=True)
class Linear:
    """`access`, plus multiples of indices that only the run knows but no step changes."""

    access: Access
    symbols: tuple[tuple[ir.Value, int], ...] = ()

    def __add__(self, other: "Linear") -> "Linear":
        both = Access(0, (1, 1)).through([self.access, other.access], len(self.access.strides))
        return Linear(both, self.symbols + other.symbols)

    def __sub__(self, other: "Linear") -> "Linear":
        return self + other * -1

    def __mul__(self, factor: int) -> "Linear":
        scaled = Access(0, (factor,)).through([self.access], len(self.access.strides))
        return Linear(scaled, tuple((value, n * factor) for value, n in self.symbols))

    @property
    def known(self) -> Access:
        if self.symbols:
            raise UndecidedError
        return self.access

    @property
    def number(self) -> int:
        if self.known.moving():
            raise UndecidedError
        return self.access.offset


class Indices:
    """What is known on `box` of the values inside `owner`. A truth value is 0 or 1."""

    def __init__(self, owner: ir.Operation, box: Box) -> None:
        self.box = box
        self.inside: set[ir.Value] = set()
        for op in walk(owner):
            self.inside.update(op.results if op != owner else ())
            self.inside.update(a for r in op.regions for block in r.blocks for a in block.arguments)
        self.values: dict[ir.Value, Linear | UndecidedError] = {}
        self.invariant: dict[ir.Value, ir.Operation] = {}  # These could be computed outside.

    def __getitem__(self, value: ir.Value) -> Linear:
        if (constant := constant_of(defining_op(value))) and (bits := _bits(value)):
            return self.fixed(constant.bits if bits == 1 else as_signed(constant.bits, _all(value)))
        found = self.values.get(value, UndecidedError())
        if isinstance(found, Linear):
            return found
        if isinstance(value.type, ir.IndexType) and self.is_invariant(value):
            return replace(self.fixed(0), symbols=((value, 1),))
        raise found

    def constant(self, value: ir.Value) -> int | None:
        try:
            return self[value].number
        except UndecidedError:
            return None

    def fixed(self, number: int) -> Linear:
        return Linear(Access.fixed(number, len(self.box.bounds)))

    def is_invariant(self, value: ir.Value) -> bool:
        return value not in self.inside or value in self.invariant

    def read(self, op: ir.Operation, always_runs: bool) -> None:
        """Takes the operations in order. A failure counts only once someone asks for the value."""
        if len(op.results) != 1 or len(op.regions):
            return
        movable = op.name.startswith(("arith.", "affine.apply", "affine.m", "tensor.extract"))
        if always_runs and movable and all(map(self.is_invariant, op.operands)):
            self.invariant[op.result] = op
        if bits := _bits(op.result):
            try:
                self.define(op.result, self._logic(op) if bits == 1 else self._computed(op))
            except UndecidedError as undecided:
                self.values[op.result] = undecided

    def define(self, value: ir.Value, linear: Linear) -> None:
        """A value that would wrap around in its type is not linear."""
        bits, access = _bits(value), linear.access.within(self.box.bounds)
        low, high = access.span(self.box.bounds)
        if bits == 1 or -(1 << bits - 1) <= low <= high < 1 << bits - 1:
            self.values[value] = replace(linear, access=access)

    def expression(self, expr: ir.AffineExpr, operands: Sequence[Linear], dims: int) -> Linear:
        if isinstance(expr, ir.AffineDimExpr):
            return operands[int(expr.position)]
        if isinstance(expr, ir.AffineSymbolExpr):
            return operands[dims + int(expr.position)]
        if isinstance(expr, ir.AffineConstantExpr):
            return self.fixed(expr.value)
        a, b = (self.expression(side, operands, dims) for side in (expr.lhs, expr.rhs))
        if isinstance(expr, ir.AffineAddExpr):
            return a + b
        if isinstance(expr, ir.AffineMulExpr):
            return _product(a, b)
        if isinstance(expr, ir.AffineCeilDivExpr):
            a += b - self.fixed(1)
        return Linear(self.box.divided(a.known, b.number)[isinstance(expr, ir.AffineModExpr)])

    def _less(self, a: Linear, b: Linear) -> bool:
        return self.box.is_negative((a - b).known)

    def _natural(self, value: Linear) -> Linear:
        """Signed and unsigned operations agree on what is not negative."""
        if self.box.is_negative(value.known):
            raise UndecidedError
        return value

    def _extreme(self, name: str, *values: Linear) -> Linear:
        """Where the two may be equal, either will do, which saves a cut."""

        def better(a: Linear, b: Linear) -> Linear:
            low, _ = (b - a).known.span(self.box.bounds)
            a_is_least = low >= 0 or self._less(a, b)
            return a if a_is_least == name.startswith("min") else b

        return reduce(better, values)

    def _computed(self, op: ir.Operation) -> Linear:
        dialect, _, name = op.name.partition(".")
        if op.name == "arith.select":
            return self[op.operands[1 if self[op.operands[0]].number else 2]]
        if dialect not in ("arith", "math", "affine") or not all(map(_bits, op.operands)):
            raise UndecidedError
        given = [self[value] for value in op.operands]
        if op.name in ("affine.apply", "affine.min", "affine.max"):
            form = op.attributes["map"].value
            return self._extreme(
                name, *(self.expression(e, given, form.n_dims) for e in form.results)
            )
        if dialect != "affine" and len(given) == 2:
            return self._binary(name, *given)
        if name in UNSIGNED_CASTS:
            return self._natural(given[0])
        if name in SIGNED_CASTS and _bits(op.operands[0]) > 1:
            return Linear(given[0].known)
        if name == "absi":
            return self._extreme("max", given[0], given[0] * -1)
        raise UndecidedError

    def _binary(self, name: str, a: Linear, b: Linear) -> Linear:
        if name in ("addi", "subi"):
            return a + b if name == "addi" else a - b
        if name == "muli":
            return _product(a, b)
        if name in ("minsi", "maxsi"):
            return self._extreme(name, a, b)
        if name in ("minui", "maxui"):
            return self._extreme(name, self._natural(a), self._natural(b))
        if name in ("shli", "shrsi", "shrui") and 0 <= b.number < INDEX_BITS:
            like = {"shli": "muli", "shrsi": "floordivsi", "shrui": "divui"}[name]
            return self._binary(like, a, self.fixed(1 << b.number))
        if name in ("andi", "ori", "xori"):
            return self._bitwise(name, *sorted((a, b), key=self._reach, reverse=True))
        if name in ("floordivsi", "ceildivsi"):
            a += self.fixed(b.number - 1 if name == "ceildivsi" else 0)
            return Linear(self.box.divided(a.known, b.number)[0])
        if name in ("divsi", "divui", "remsi", "remui"):
            return Linear(self.box.divided(self._natural(a).known, b.number)[name[0] == "r"])
        raise UndecidedError

    def _reach(self, value: Linear) -> int:
        low, high = value.known.span(self.box.bounds)
        return high - low

    def _bitwise(self, name: str, a: Linear, b: Linear) -> Linear:
        """`a & b` sums a field of `a` for each run of ones in `b`. The others follow from that."""
        if 0 < self._reach(b) < FEW_VALUES:  # This cuts off the steps that have its least value.
            self._less(b, self.fixed(b.known.span(self.box.bounds)[0] + 1))
        if b.number < 0:
            both = a - self._bitwise("andi", a, self.fixed(~b.number))
        else:
            both = self.fixed(0)
            for run in re.finditer("1+", f"{b.number:b}"[::-1]):
                below, up_to = (self.box.divided(a.known, 1 << bit)[1] for bit in run.span())
                both += Linear(up_to) - Linear(below)
        return both if name == "andi" else a + b - both * (1 if name == "ori" else 2)

    def _logic(self, op: ir.Operation) -> Linear:
        if op.name == "arith.cmpi" and _bits(op.operands[0]) > 1:
            predicate = PREDICATES[op.name][op.attributes["predicate"].value]
            return self.fixed(self._compared(predicate, *(self[v] for v in op.operands)))
        if op.name == "arith.xori":
            return self.fixed(self[op.operands[0]].number ^ self[op.operands[1]].number)
        if op.name in ("arith.andi", "arith.ori"):
            deciding = int(op.name == "arith.ori")
            if deciding in map(self.constant, op.operands):
                return self.fixed(deciding)
            return self.fixed(min(self[value].number for value in op.operands))
        raise UndecidedError

    def _compared(self, predicate: str, a: Linear, b: Linear) -> bool:
        if predicate in ("eq", "ne"):
            return (self._less(a, b) or self._less(b, a)) == (predicate == "ne")
        if predicate[1:] in ("gt", "le"):
            a, b = b, a
        signs = [self.box.is_negative(each.known) for each in (a, b) if predicate[0] == "u"]
        less = signs[1] if len(set(signs)) > 1 else self._less(a, b)
        return less == (predicate[2] == "t")

    def outside(self, value: ir.Value) -> ir.Value:
        """Builds an invariant value again, at the insertion point."""
        needed = {value}
        for result, op in reversed(self.invariant.items()):
            needed.update(op.operands if result in needed else ())
        made: dict[ir.Value, ir.Value] = {}
        for result, op in self.invariant.items():
            if result in needed:
                twin = op.clone(ir.InsertionPoint.current)
                for number, operand in enumerate(op.operands):
                    twin.operands[number] = made.get(operand, operand)
                made[result] = twin.result
        return made.get(value, value)

    def window(
        self, source: ir.Value, at: Sequence[Linear], bounds: Sequence[int]
    ) -> tuple[ir.Value, Access]:
        """Returns the access to `source[at]`. With symbols, it is to a slice that starts there."""
        if not any(index.symbols for index in at):
            return source, element_at(source.type.shape, [i.access for i in at], len(bounds))
        spans = [index.access.span(bounds) for index in at]
        starts = [self._start(index, low) for index, (low, _) in zip(at, spans, strict=True)]
        sizes, ones = [high - low + 1 for low, high in spans], [1] * len(at)
        element = source.type.element_type
        where: tuple[object, ...] = source, starts, [], [], [DYNAMIC] * len(at), sizes, ones
        if isinstance(source.type, ir.MemRefType):
            layout = ir.StridedLayoutAttr.get(DYNAMIC, source.type.get_strides_and_offset()[0])
            kind = ir.MemRefType.get(sizes, element, layout, source.type.memory_space)
            part = memref.SubViewOp(kind, *where).result
        else:
            part = tensor.ExtractSliceOp(ir.RankedTensorType.get(sizes, element), *where).result
        inner = [replace(i.access, offset=i.access.offset - s[0]) for i, s in zip(at, spans)]
        return part, element_at(sizes, inner, len(bounds))

    def _start(self, index: Linear, offset: int) -> ir.Value:
        if not index.symbols:
            return arith.ConstantOp(ir.IndexType.get(), offset).result
        expr: ir.AffineExpr = ir.AffineConstantExpr.get(offset)
        for number, (_, factor) in enumerate(index.symbols):
            expr = expr + ir.AffineDimExpr.get(number) * factor
        values = [self.outside(value) for value, _ in index.symbols]
        return affine.AffineApplyOp(ir.AffineMap.get(len(values), 0, [expr]), values).result


def element_at(shape: Sequence[int], indices: Sequence[Access], loops: int) -> Access:
    return Access.row_major(shape).through(indices, loops)


def lies_inside(shape: Sequence[int], at: Sequence[Linear], bounds: Sequence[int]) -> bool:
    """Of an index with symbols, it only checks that the steps alone do not reach too far."""
    spans = (index.access.span(bounds) for index in at)
    return all(
        high - low < size if index.symbols else low >= 0 and high < size
        for index, size, (low, high) in zip(at, shape, spans, strict=True)
    )


def _product(a: Linear, b: Linear) -> Linear:
    return b * a.number if b.symbols or b.access.moving() else a * b.number


def _all(value: ir.Value) -> int:
    return bit_width(str(value.type))


def _bits(value: ir.Value) -> int:
    """The bits of an integer that count here, and 0 for any other type."""
    is_integer = isinstance(value.type, ir.IndexType | ir.IntegerType)
    return min(_all(value), INDEX_BITS) if is_integer else 0
