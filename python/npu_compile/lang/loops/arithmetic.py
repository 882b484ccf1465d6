"""Builds expressions by the language's rules for types. A refusal here has no location yet."""

import operator
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

from npu_compile.lang.loops.affine import Affine
from npu_compile.lang.loops.expressions import (
    Apply,
    Cast,
    Constant,
    Count,
    Expr,
    Load,
    Place,
    Select,
    Span,
    Test,
)
from npu_compile.lang.plain import Number, stored
from npu_compile.lang.types import (
    FLOAT,
    INT,
    LONG,
    Scalar,
    adapts,
    boolean,
    common,
    f64,
    float_for,
    i32,
    i64,
)
from npu_compile.support.errors import CompileError

GIVE_A_TYPE = "give it a type, as in i32(...), so that it wraps around"
MOST_POWER = 64
_WIDEST = Scalar("i65", "i", 65)  # A u64 is compared with a signed integer in this.

# Each has its operation on signed integers, on unsigned ones, and on floats.
_OPERATIONS = {
    "+": ("addi", "addi", "addf"), "-": ("subi", "subi", "subf"), "*": ("muli", "muli", "mulf"),
    "&": ("andi", "andi", None), "|": ("ori", "ori", None), "^": ("xori", "xori", None),
    "<<": ("shli", "shli", None), ">>": ("shrsi", "shrui", None),
    "//": ("floordivsi", "divui", None), "%": ("remsi", "remui", None), "/": (None, None, "divf"),
    "min": ("minsi", "minui", "minimumf"), "max": ("maxsi", "maxui", "maximumf"),
}  # fmt: skip
# The low bits of these results depend only on the operands' low bits.
_MODULAR = ("+", "-", "*", "&", "|", "^")
_MONOTONE: dict[str, Callable[[int, int], int]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "min": min, "max": max,
    "<<": operator.lshift, ">>": operator.rshift,
}  # fmt: skip


def constant(value: Any) -> Expr:
    if isinstance(value, Number):
        return Constant(value.type, None, value.value)
    if isinstance(value, float):
        return Constant(FLOAT, None, value)
    if isinstance(value, bool):
        return Constant(boolean, (int(value), int(value)), value)
    # A u64 may meet a constant that no signed type holds.
    return Constant(LONG if value >> 63 == 1 else holding((value, value)), (value, value), value)


def holding(span: Span) -> Scalar:
    if not LONG.holds(*span):
        raise CompileError("this int may need more than 64 bits", remedy=GIVE_A_TYPE)
    return INT if INT.holds(*span) else LONG


def count(value: Affine) -> Expr:
    return Count(holding(value.span), value.span, value) if value.terms else constant(value.offset)


def linear(expr: Expr) -> Affine | None:
    if isinstance(expr, Constant) and expr.span:
        return Affine((), int(expr.value))
    return expr.value if isinstance(expr, Count) else None


def load(place: Place, span: Span | None = None) -> Expr:
    element = place.buffer.element
    found = Load(element, (0, 1) if element is boolean else span, place, operands=place.computed)
    return convert(found, element.widened)


def convert(expr: Expr, kind: Scalar, span: Span | None = None) -> Expr:
    """Converts as a store does. It narrows the operands too, where that gives the same bits."""
    if expr.type == kind:
        return expr
    if kind is boolean:
        return truth(expr)
    if kind not in expr.conversions:
        keeps_range = kind.weak and kind.kind == "i"
        expr.conversions[kind] = _converted(expr, kind, expr.span if keeps_range else span)
    return expr.conversions[kind]


def _converted(expr: Expr, kind: Scalar, span: Span | None) -> Expr:
    old = expr.type
    narrows = old.kind in "iu" and kind.kind in "iu" and kind.bits < old.bits
    if isinstance(expr, Constant):
        try:
            return Constant(kind, span, stored(expr.value, kind))
        except (OverflowError, ValueError):
            raise CompileError(f"{kind} cannot hold {expr.value}") from None
    if isinstance(expr, Select) and (narrows or old.weak):
        condition, *sides = expr.operands
        return Select(kind, span, operands=(condition, *(convert(each, kind) for each in sides)))
    data = expr.place.buffer.data if isinstance(expr, Load) else None
    if isinstance(expr, Load) and data is not None and old.weak and kind.kind == "f":
        table = replace(expr.place.buffer, element=kind, data=data.astype(kind.dtype))
        return load(Place(table, expr.place.subscripts))
    if isinstance(expr, Cast) and old.kind in "iu" and _is_exact(expr):
        inner = expr.operands[0]
        if kind.kind != "f" or inner.type.bits >= 8:
            return inner if inner.type == kind else Cast(kind, span, operands=(inner,))
    if narrows and isinstance(expr, Apply):
        for symbol in (*_MODULAR, "min", "max"):
            exact = symbol in _MODULAR or all(fits(each, kind) for each in expr.operands)
            if exact and expr.operation.removeprefix("arith.") in _OPERATIONS[symbol]:
                return _applied(symbol, kind, span, *expr.operands)
    if old.kind == "f" and kind.kind != "f" and kind.bits < 64 and kind not in (i32, i64):
        return convert(convert(expr, i32 if i32.holds(*kind.range) else i64), kind)
    return Cast(kind, span, operands=(expr,))


def _is_exact(cast: Cast) -> bool:
    inner = cast.operands[0].type
    return inner.kind in "iu" and cast.type.holds(*inner.range)


def fits(expr: Expr, kind: Scalar) -> bool:
    if isinstance(expr, Constant):
        return kind.holds(expr.value, expr.value)
    sides = expr.operands[1:] if isinstance(expr, Select) else ()
    if sides and all(not isinstance(side, Select) and fits(side, kind) for side in sides):
        return True
    inner = expr.operands[0] if isinstance(expr, Cast) and _is_exact(expr) else expr
    return kind.holds(*(inner.span or inner.type.range))


def cast(expr: Expr, kind: Scalar) -> Expr:
    """What `i8(x)` gives."""
    return convert(convert(expr, kind), kind.widened)


def meeting(a: Expr, b: Expr) -> Scalar:
    """The type that holds either."""
    if a.type.weak and b.type.weak:
        if not (a.span and b.span):
            return FLOAT
        return boolean if a.type is b.type is boolean else holding(hull(a.span, b.span))
    kind = common(a.type, b.type)
    span = a.span or b.span
    if kind.kind == "f" or span is None or adapts(*span, kind):
        return kind
    if span[0] <= kind.range[1] and span[1] >= i32.range[0]:
        message = f"an int from {span[0]} to {span[1]} meets an {kind}, which holds only some"
        raise CompileError(message, remedy=GIVE_A_TYPE)
    return i64


def hull(a: Span, b: Span) -> Span:
    return min(a[0], b[0]), max(a[1], b[1])


def binary(symbol: str, a: Expr, b: Expr) -> Expr:
    kind = meeting(a, b)
    if symbol == "**":
        return _power(a, b, kind)
    if symbol == "/" or kind.kind == "f":
        if _OPERATIONS[symbol][2] is None:
            remedy = "convert it with int(), or use floor()"
            raise CompileError(f"'{symbol}' takes integers, not floats", remedy=remedy)
        return _applied(symbol, float_for(kind), None, a, b)
    if kind is boolean and symbol in "&|^":
        return _logical(symbol, a, b)
    if symbol in ("//", "%") and isinstance(b, Constant) and not b.value:
        raise CompileError("this divides by zero")
    if a.span and b.span:
        return _on_ints(symbol, a, b, a.span, b.span)
    if symbol not in _MODULAR and (span := a.span or b.span) and not kind.holds(*span):
        raise CompileError(f"{kind} does not hold every value of this int", remedy=GIVE_A_TYPE)
    if symbol in ("<<", ">>") and isinstance(b, Constant) and not 0 <= b.value < kind.bits:
        raise CompileError(f"{kind} cannot be shifted by {b.value} bits")
    return _on_integers(symbol, kind, None, a, b)


def _on_ints(symbol: str, a: Expr, b: Expr, left: Span, right: Span) -> Expr:
    """Python's ints never wrap, so the type must hold every result."""
    x, y = linear(a), linear(b)
    if x is not None and y is not None:
        if symbol in ("+", "-"):
            return count(x.plus(y, 1 if symbol == "+" else -1))
        if symbol == "*" and not (x.terms and y.terms):
            return count(y.times(x.offset) if y.terms else x.times(y.offset))
        if symbol == "<<" and not y.terms and 0 <= y.offset < 64:
            return count(x.times(1 << y.offset))
    room = hull(left, right)
    if symbol in ("<<", ">>"):
        right = max(0, right[0]), max(0, right[1])
        if right[1] > 62:
            raise CompileError("this may shift by more than 62 bits", remedy=GIVE_A_TYPE)
        room = hull(room, (0, (1 << right[1]) - 1 << 1))
    span = _span(symbol, left, right)
    kind = holding(hull(room, span))
    return _on_integers(symbol, kind, span, a, b)


def _span(symbol: str, left: Span, right: Span) -> Span:
    if symbol in _MONOTONE or (symbol == "//" and right[0] > 0):
        compute = _MONOTONE.get(symbol, operator.floordiv)
        corners = [compute(x, y) for x in left for y in right]
        return min(corners), max(corners)
    if symbol == "%":
        return min(0, right[0] + 1), max(0, right[1] - 1)
    if symbol == "&" and (masks := [high for low, high in (left, right) if low >= 0]):
        return 0, min(masks)
    reach = 1 << max(abs(end) for end in (*left, *right)).bit_length()
    return -reach if min(*left, *right) < 0 else 0, reach - 1


def _on_integers(symbol: str, kind: Scalar, span: Span | None, a: Expr, b: Expr) -> Expr:
    """Quotients round down, and a remainder has its divisor's sign."""
    if symbol not in ("//", "%") or kind.kind == "u":
        return _applied(symbol, kind, span, a, b)
    if a.span and b.span and min(a.span[0], b.span[0]) >= 0:
        return _applied(symbol, kind, span, a, b, name="divsi" if symbol == "//" else "remsi")
    if not a.span and isinstance(b, Constant) and b.value > 0 and b.value.bit_count() == 1:
        by = b.value.bit_length() - 1 if symbol == "//" else b.value - 1
        return _applied(">>" if symbol == "//" else "&", kind, span, a, constant(by))
    if symbol == "//":
        return _applied(symbol, kind, span, a, b)
    product = _applied("*", kind, None, _applied("//", kind, None, a, b), b)
    return _applied("-", kind, span, a, product)


def _applied(symbol: str, kind: Scalar, span: Span | None, *given: Expr, name: str = "") -> Expr:
    name = name or str(_OPERATIONS[symbol]["iuf".index(kind.kind)])
    operands = tuple(convert(each, kind) for each in given)
    divisor = operands[-1]
    may_fail = symbol in ("//", "%") and not (isinstance(divisor, Constant) and divisor.value > 0)
    return Apply(kind, span, f"arith.{name}", may_fail, operands=operands)


def _power(a: Expr, b: Expr, kind: Scalar) -> Expr:
    if kind.kind == "f":
        if isinstance(b, Constant) and b.value == 2:
            return _applied("*", kind, None, a, a)
        return Apply(kind, None, "math.powf", operands=(convert(a, kind), convert(b, kind)))
    if isinstance(a, Constant) and a.value == 2 and a.span and b.span and b.span[0] >= 0:
        return binary("<<", constant(1), b)
    if not (isinstance(b, Constant) and 0 <= b.value <= MOST_POWER):
        remedy = "make the base a float, or shift"
        message = f"an integer's exponent must be a constant from 0 to {MOST_POWER}"
        raise CompileError(message, remedy=remedy)
    base = a if kind.weak else convert(a, kind)
    result = base if b.value else constant(1)
    for bit in f"{b.value:b}"[1:]:
        result = binary("*", result, result)
        result = binary("*", result, base) if bit == "1" else result
    return result


def negative(a: Expr) -> Expr:
    if a.type.kind == "f":
        return Apply(a.type, None, "arith.negf", operands=(a,))
    return binary("-", constant(0), a)


def absolute(a: Expr) -> Expr:
    if a.type.kind in "ub":
        return a
    span = (0, max(map(abs, a.span))) if a.span else None
    kind = holding(span) if span else a.type
    return Apply(kind, span, f"math.abs{kind.kind}", operands=(convert(a, kind),))


def function(name: str, a: Expr) -> Expr:
    kind = float_for(a.type)
    return Apply(kind, None, f"math.{name}", operands=(convert(a, kind),))


def whole(a: Expr, rounding: str | None = None) -> Expr:
    """What `int(x)`, `round(x)` and `math.floor(x)` give."""
    if a.type.kind != "f":
        return convert(a, INT) if a.type is boolean else a
    return convert(function(rounding, a) if rounding else a, i64 if a.type is f64 else i32)


def compare(relation: str, a: Expr, b: Expr) -> Expr:
    """`relation` is one of lt, le, gt, ge, eq and ne. Integers are compared by their values."""
    if "f" in (a.type.kind, b.type.kind):
        kind, predicate = meeting(a, b), "une" if relation == "ne" else f"o{relation}"
        operands = convert(a, kind), convert(b, kind)
        return Apply(boolean, (0, 1), f"arith.cmpf {predicate}", operands=operands)
    if relation in ("gt", "ge"):
        return compare(f"l{relation[1]}", b, a)
    if a.span and b.span and (found := _on_counts(relation, a, b)):
        return found
    kinds = [each.type for each in (a, b) if not each.type.weak]
    kind = next(k for k in (*kinds, i32, i64, _WIDEST) if fits(a, k) and fits(b, k))
    sign = "" if relation in ("eq", "ne") else "s" if kind.kind == "i" else "u"
    operands = convert(a, kind), convert(b, kind)
    return Apply(boolean, (0, 1), f"arith.cmpi {sign}{relation}", operands=operands)


def _on_counts(relation: str, a: Expr, b: Expr) -> Expr | None:
    """Makes linear tests, from which the loops' domains are found."""
    x, y = linear(a), linear(b)
    if x is not None and y is not None:
        gap = y.plus(x, -1)
        if relation in ("lt", "le"):
            return test(gap.shifted(-(relation == "lt")))
        equal = select(test(gap), test(gap.times(-1)), constant(False))
        return equal if relation == "eq" else denied(equal)
    if relation in ("lt", "le") and (parts := parts_of(a, "max"))[1:]:
        return _logical("&", *(compare(relation, part, b) for part in parts))
    if relation in ("lt", "le") and (parts := parts_of(b, "min"))[1:]:
        return _logical("&", *(compare(relation, a, part) for part in parts))
    return None


def parts_of(expr: Expr, extreme: str) -> tuple[Expr, ...]:
    """The operands of a `min` or a `max` of integers. Anything else is its own only part."""
    is_one = isinstance(expr, Apply) and expr.operation.startswith(f"arith.{extreme}")
    return expr.operands if is_one and expr.type.kind != "f" else (expr,)


def test(value: Affine) -> Expr:
    low, high = value.span
    return constant(low >= 0) if (low >= 0) == (high >= 0) else Test(boolean, (0, 1), value)


def truth(a: Expr) -> Expr:
    if isinstance(a, Constant):
        return constant(bool(a.value))
    return a if a.type is boolean else compare("ne", a, constant(0))


def denied(a: Expr) -> Expr:
    if isinstance(a := truth(a), Test):
        return test(a.value.negated)
    return select(a, constant(False), constant(True))


def all_of(tests: Iterable[Expr]) -> Expr:
    return reduce(partial(_logical, "&"), tests)


def _logical(symbol: str, a: Expr, b: Expr) -> Expr:
    sides = {"&": (b, constant(False)), "|": (constant(True), b), "^": (denied(b), b)}
    return select(a, *sides[symbol])


def keeps_its_value(expr: Expr, kind: Scalar) -> bool:
    """Whether a choice or a variable of this type can stand for `expr`. In Python it keeps its
    own type, unless it is one of Python's numbers, which any float may round."""
    if kind.kind != "f":
        return fits(expr, kind)
    return expr.type.weak or expr.type.kind == "f" or fits(expr, kind.whole_numbers)


def choice(condition: Expr, yes: Expr, no: Expr) -> Expr | None:
    """`yes if condition else no`, unless no type holds both."""
    for sides in ((yes, no), (_as_int(yes), _as_int(no))):
        if all(keeps_its_value(side, meeting(*sides)) for side in sides):
            return select(condition, *sides)
    return None


def _as_int(expr: Expr) -> Expr:
    if isinstance(expr, Constant) and expr.type is FLOAT and abs(expr.value) < 2**31:
        return constant(int(expr.value)) if expr.value.is_integer() else expr
    return expr


def select(condition: Expr, yes: Expr, no: Expr) -> Expr:
    if isinstance(condition, Constant):
        return yes if condition.value else no
    kind = yes.type if yes.type == no.type else meeting(yes, no)
    span = hull(yes.span, no.span) if yes.span and no.span else None
    return Select(kind, span, operands=(condition, convert(yes, kind), convert(no, kind)))
