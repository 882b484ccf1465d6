"""Builds an expression's scalar operations. Integers are signless outside arrays."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from torch_mlir import ir
from torch_mlir.dialects import arith, scf

from npu_compile.lang.loops import arithmetic
from npu_compile.lang.loops.affine import Affine, Loop
from npu_compile.lang.loops.expressions import (
    Apply,
    Argument,
    Cast,
    Constant,
    Count,
    Expr,
    Load,
    Place,
    Select,
    Test,
)
from npu_compile.lang.plain import stored
from npu_compile.lang.types import Scalar


def scalar_type(kind: Scalar) -> ir.Type:
    if kind.kind == "f":
        return ir.Type.parse("f64" if kind.weak else kind.name)
    return ir.IntegerType.get_signless(kind.bits)


def element_type(kind: Scalar) -> ir.Type:
    return ir.IntegerType.get_unsigned(kind.bits) if kind.kind == "u" else scalar_type(kind)


def retyped(value: ir.Value, kind: ir.Type) -> ir.Value:
    return (
        value if value.type == kind else _built("builtin.unrealized_conversion_cast", kind, value)
    )


def constant(value: float, kind: Scalar) -> ir.Value:
    if kind.kind != "f":
        value = stored(value, Scalar("", "i", kind.bits))
    return arith.constant(scalar_type(kind), value)


def _built(name: str, kind: ir.Type, *operands: ir.Value) -> ir.Value:
    return ir.Operation.create(name, [kind], list(operands)).result


class Scalars:
    """Builds each node once, at the insertion point."""

    def __init__(
        self,
        arguments: Mapping[str, ir.Value],
        steps: Mapping[Loop, ir.Value],
        load: Callable[["Scalars", Place], ir.Value],
    ) -> None:
        self.arguments, self.steps, self.load = arguments, steps, load
        self.made: dict[Expr, ir.Value] = {}

    def __getitem__(self, expr: Expr) -> ir.Value:
        if expr not in self.made:
            self.made[expr] = self.build(expr)
        return self.made[expr]

    def build(self, expr: Expr) -> ir.Value:
        match expr:
            case Constant():
                return constant(expr.value, expr.type)
            case Argument():
                return retyped(self.arguments[expr.name], scalar_type(expr.type))
            case Load():
                return retyped(self.load(self, expr.place), scalar_type(expr.type))
            case Count():
                return self.count(expr.value, scalar_type(expr.type))
            case Test():
                return self.test(expr.value)
            case Cast():
                return _cast(self[expr.operands[0]], expr.operands[0].type, expr.type)
            case Select():
                return self._select(expr)
        assert isinstance(expr, Apply)
        name, _, predicate = expr.operation.partition(" ")
        operands = [self[each] for each in expr.operands]
        if name == "arith.cmpf":
            return arith.cmpf(arith.CmpFPredicate[predicate.upper()], *operands)
        if name == "arith.cmpi":
            return arith.cmpi(arith.CmpIPredicate[predicate], *operands)
        return _built(name, scalar_type(expr.type), *operands)

    def count(self, value: Affine, kind: ir.Type) -> ir.Value:
        total = arith.constant(kind, value.offset) if value.offset or not value.terms else None
        for loop, factor in value.terms:
            term = self.steps[loop]
            term = term if term.type == kind else arith.index_cast(kind, term)
            if abs(factor) != 1:
                term = arith.muli(term, arith.constant(kind, abs(factor)))
            if factor < 0:
                total = arith.subi(arith.constant(kind, 0) if total is None else total, term)
            else:
                total = term if total is None else arith.addi(total, term)
        return total

    def test(self, value: Affine) -> ir.Value:
        rising = Affine(tuple(term for term in value.terms if term[1] > 0))
        return self.at_least(rising, rising.plus(value, -1))

    def at_least(self, a: Affine, b: Affine) -> ir.Value:
        kind = scalar_type(arithmetic.holding(arithmetic.hull(a.span, b.span)))
        return arith.cmpi(arith.CmpIPredicate.sge, self.count(a, kind), self.count(b, kind))

    def subscript(self, value: Affine | Expr) -> ir.Value:
        if isinstance(value, Affine):
            return self.count(value, ir.IndexType.get())
        cast = arith.index_cast if value.type.kind == "i" else arith.index_castui
        return cast(ir.IndexType.get(), self[value])

    def needs_a_branch(self, side: Expr) -> bool:
        return side.may_fail or bool(side.reads)

    def _select(self, expr: Select) -> ir.Value:
        condition, *sides = expr.operands
        test = self[condition]
        if not any(side not in self.made and self.needs_a_branch(side) for side in sides):
            return arith.select(test, *(self[side] for side in sides))
        branch = scf.IfOp(test, [scalar_type(expr.type)], has_else=True)
        for block, side in zip((branch.then_block, branch.else_block), sides, strict=True):
            with self.inside(block):
                scf.YieldOp([self[side]])
        return branch.result

    @contextmanager
    def inside(self, block: ir.Block) -> Iterator[None]:
        outer = dict(self.made)
        with ir.InsertionPoint(block):
            yield
        self.made = outer


def _cast(value: ir.Value, old: Scalar, new: Scalar) -> ir.Value:
    kind, sign = scalar_type(new), "s" if "i" in (old.kind, new.kind) else "u"
    if value.type == kind:
        return value
    if old.kind == new.kind == "f":
        if old.bits == new.bits:
            return arith.truncf(kind, arith.extf(ir.F32Type.get(), value))
        name = "extf" if old.bits < new.bits else "truncf"
    elif "f" in (old.kind, new.kind):
        name = f"fpto{sign}i" if old.kind == "f" else f"{sign}itofp"
    else:
        name = "trunci" if new.bits < old.bits else "extsi" if old.kind == "i" else "extui"
    return _built(f"arith.{name}", kind, value)
