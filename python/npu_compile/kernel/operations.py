"""The table of scalar operations that a PE can do. Any other operation is left to the core."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from npu_compile.dialects.elements import Element
from npu_compile.kernel import ieee
from npu_compile.kernel.bits import WIDEST, ones
from npu_compile.kernel.formats import FORMATS, Format
from npu_compile.kernel.kernel import Kernel, Operation
from npu_compile.kernel.math.formulas import FORMULAS
from npu_compile.kernel.math.recipes import recipe

PORT_BITS = 64  # No streamer moves a wider element, and no register holds one.

RETYPE = "builtin.unrealized_conversion_cast"  # It casts between ui8 and i8, for example.
LOOKUP = "npu.lookup"  # It is our own: see lookups.py.
SHIFTS = ("shl", "shr")
DIVISIONS = ("div", "rem", "floordiv", "ceildiv")
COUNTS = ("count", "leading", "trailing")
ORDERS = ("lt", "le", "gt", "ge")
FUNCTIONS = tuple(name.removeprefix("math.") for name in FORMULAS)
# An ordered comparison holds in these cases. Each unordered one is the inverse of an ordered one.
RELATIONS = {
    "olt": "<", "ole": "<=", "ogt": ">", "oge": ">=", "oeq": "=", "one": "<>", "ord": "<=>",
}  # fmt: skip
INVERSES = {
    "uge": "olt", "ugt": "ole", "ule": "ogt", "ult": "oge",
    "une": "oeq", "ueq": "one", "uno": "ord",
}  # fmt: skip
PREDICATES = {  # They are in the order in which MLIR numbers them.
    "arith.cmpi": ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"),
    "arith.cmpf": ("false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord",
                   "ueq", "ugt", "uge", "ult", "ule", "une", "uno", "true"),
}  # fmt: skip
NEAREST_EVEN = 0  # Only this `roundingmode` has units.


@dataclass(frozen=True)
class Scalar:
    """One operation, as a function of numbers whose result is then cut or rounded to its type."""

    mode: str  # This names a unit's mode (pe/units.py), or a rule of pe/lower.py.
    compute: Callable[..., Any]  # It takes Python's integers and NumPy's arrays alike.
    signed: bool = True  # The operands are read as signed.
    arity: int = 2
    commutative: bool = False
    identity: Callable[[int], int] | None = None  # It gives an associative operation's identity.
    floats: bool = False  # An operand or the result is a float.


@dataclass(frozen=True)
class FloatScalar(Scalar):
    """Its mode is the action of a float unit (float_units.py), or a rule of lower_floats.py."""

    floats: bool = True
    neutral: Callable[[Format], int] | None = None
    associative: bool = False  # It is associative even without `fastmath<reassoc>`.


def _quotient(a: Any, b: Any) -> Any:
    return a // b + ((a % b != 0) & ((a < 0) != (b < 0)))


def _remainder(a: Any, b: Any) -> Any:
    return a - _quotient(a, b) * b


def _ceiling(a: Any, b: Any) -> Any:
    return a // b + (a % b != 0)


def _counting(mode: str, count: Callable[[int, int], int]) -> Scalar:
    """A count takes the operand's width as a second argument."""
    return Scalar(mode, np.frompyfunc(count, 2, 1), signed=False, arity=1)


def _associative(
    mode: str, compute: Callable[..., Any], identity: Callable[[int], int], signed: bool = True
) -> Scalar:
    return Scalar(mode, compute, signed, commutative=True, identity=identity)


def _cast(signed: bool) -> Scalar:
    return Scalar("cast", lambda a: a, signed, arity=1)


INTEGER_OPERATIONS: dict[str, Scalar] = {
    "arith.addi": _associative("add", operator.add, lambda _: 0),
    "arith.subi": Scalar("sub", operator.sub),
    "arith.muli": _associative("mul", operator.mul, lambda _: 1),
    "arith.andi": _associative("and", operator.and_, ones),
    "arith.ori": _associative("or", operator.or_, lambda _: 0),
    "arith.xori": _associative("xor", operator.xor, lambda _: 0),
    "arith.minsi": _associative("min", np.minimum, lambda width: ones(width - 1)),
    "arith.maxsi": _associative("max", np.maximum, lambda width: 1 << width - 1),
    "arith.minui": _associative("min", np.minimum, ones, signed=False),
    "arith.maxui": _associative("max", np.maximum, lambda _: 0, signed=False),
    "arith.shli": Scalar("shl", operator.lshift),
    "arith.shrsi": Scalar("shr", operator.rshift),
    "arith.shrui": Scalar("shr", operator.rshift, signed=False),
    "arith.divsi": Scalar("div", _quotient),
    "arith.divui": Scalar("div", operator.floordiv, signed=False),
    "arith.remsi": Scalar("rem", _remainder),
    "arith.remui": Scalar("rem", operator.mod, signed=False),
    "arith.floordivsi": Scalar("floordiv", operator.floordiv),
    "arith.ceildivsi": Scalar("ceildiv", _ceiling),
    "arith.ceildivui": Scalar("ceildiv", _ceiling, signed=False),
    "arith.cmpi eq": Scalar("eq", operator.eq, commutative=True),
    "arith.cmpi ne": Scalar("ne", operator.ne, commutative=True),
    **{
        f"arith.cmpi {sign}{order}": Scalar(order, getattr(operator, order), signed=sign == "s")
        for sign in "su"
        for order in ("lt", "le", "gt", "ge")
    },
    "arith.select": Scalar("select", np.where, arity=3),
    "arith.extsi": _cast(signed=True),
    "arith.extui": _cast(signed=False),
    "arith.trunci": _cast(signed=True),
    "arith.bitcast": _cast(signed=True),
    "arith.index_cast": _cast(signed=True),
    "arith.index_castui": _cast(signed=False),
    RETYPE: _cast(signed=True),
    "math.absi": Scalar("abs", abs, arity=1),
    "math.ctpop": _counting("count", lambda a, _: a.bit_count()),
    "math.ctlz": _counting("leading", lambda a, width: width - a.bit_length()),
    "math.cttz": _counting("trailing", lambda a, width: (~a & a - 1 & ones(width)).bit_count()),
}


def _unary(mode: str, compute: Callable[..., Any], signed: bool = True) -> FloatScalar:
    return FloatScalar(mode, compute, signed, arity=1)


def _extreme(mode: str, compute: Callable[..., Any], neutral: Callable[[Format], int]) -> Scalar:
    return FloatScalar(mode, compute, commutative=True, neutral=neutral, associative=True)


def _comparison(predicate: str) -> FloatScalar:
    inverts = predicate in INVERSES or predicate == "true"
    holds = RELATIONS.get(INVERSES.get(predicate, predicate), "")

    def compute(a: Any, b: Any) -> Any:
        less, equal, greater = (relation in holds for relation in "<=>")
        return ((a < b) & less | (a == b) & equal | (a > b) & greater) ^ inverts

    return FloatScalar(predicate, compute, commutative=("<" in holds) == (">" in holds))


def _is_normal(a: Any, form: Format) -> Any:
    return np.isfinite(a) & (np.abs(a) >= 2.0 ** (1 - form.bias))


# These compute on doubles; "fma", "from_int" and "isnormal" take the format as well. The three
# that only set the sign compute on bits, and take the sign's mask. A math function takes only
# the format, and gives its recipe.
SIGNS = ("neg", "abs", "copysign")
FLOAT_OPERATIONS: dict[str, Scalar] = {
    "arith.addf": FloatScalar("add", operator.add, commutative=True, neutral=lambda f: f.sign),
    "arith.subf": FloatScalar("sub", operator.sub),
    "arith.mulf": FloatScalar("mul", operator.mul, commutative=True, neutral=lambda f: f.one),
    "arith.divf": FloatScalar("div", operator.truediv),
    "math.fma": FloatScalar("fma", ieee.fused, arity=3),
    "math.sqrt": _unary("sqrt", np.sqrt),
    "arith.negf": _unary("neg", operator.xor),
    "math.absf": _unary("abs", lambda a, sign: a & ~sign),
    "math.copysign": FloatScalar("copysign", lambda a, b, sign: a & ~sign | b & sign),
    "arith.minimumf": _extreme("minimum", ieee.minimum, lambda f: f.infinity),
    "arith.maximumf": _extreme("maximum", ieee.maximum, lambda f: f.sign | f.infinity),
    "arith.minnumf": _extreme("minnum", ieee.minimum_number, lambda f: f.nan),
    "arith.maxnumf": _extreme("maxnum", ieee.maximum_number, lambda f: f.nan),
    **{f"arith.cmpf {each}": _comparison(each) for each in PREDICATES["arith.cmpf"]},
    "math.roundeven": _unary("roundeven", np.rint),
    "math.round": _unary("round", ieee.round_away),
    "math.floor": _unary("floor", np.floor),
    "math.ceil": _unary("ceil", np.ceil),
    "math.trunc": _unary("trunc", np.trunc),
    **{f"arith.{name}": _unary("convert", operator.pos) for name in ("extf", "truncf", "convertf")},
    "arith.sitofp": _unary("from_int", ieee.from_integers),
    "arith.uitofp": _unary("from_int", ieee.from_integers, signed=False),
    "arith.fptosi": _unary("to_int", ieee.to_integers),
    "arith.fptoui": _unary("to_int", ieee.to_integers),
    "math.isnan": _unary("isnan", np.isnan),
    "math.isinf": _unary("isinf", np.isinf),
    "math.isfinite": _unary("isfinite", np.isfinite),
    "math.isnormal": _unary("isnormal", _is_normal),
    **{f"math.{name}": _unary(name, partial(recipe, f"math.{name}")) for name in FUNCTIONS},
}
OPERATIONS = INTEGER_OPERATIONS | FLOAT_OPERATIONS
OPERATIONS[LOOKUP] = Scalar("lookup", np.take, signed=False, arity=1)  # The entries come first.


def spelling(operation: Operation) -> str:
    """Gives an operation's key in the table, such as "arith.addi" or "arith.cmpi slt"."""
    if operation.name not in PREDICATES:
        return operation.name
    number = dict(operation.attributes)["predicate"]
    return f"{operation.name} {PREDICATES[operation.name][int(number)]}"


def spelled(key: str, operands: tuple[int, ...], result: str) -> Operation:
    """The operation with this key in the table."""
    name, _, predicate = key.partition(" ")
    if not predicate:
        return Operation(name, operands, result)
    number = PREDICATES[name].index(predicate)
    return Operation(name, operands, result, (("predicate", number),))


@cache
def bit_width(scalar_type: str) -> int:
    """The bits of an integer, index or float type; 0 for a type that no PE can hold."""
    bits = Element(scalar_type).bits
    return bits if bits <= WIDEST and not scalar_type.startswith(("complex", "tf32")) else 0


def fits_port(scalar_type: str) -> bool:
    return 0 < bit_width(scalar_type) <= PORT_BITS


def scalar_of(operation: Operation, kernel: Kernel) -> Scalar | None:
    """The table's row for an operation of `kernel`, if a PE can do it on these types."""
    types = [operation.type, *(kernel.nodes[operand].type for operand in operation.operands)]
    widths = set(map(bit_width, types))
    if 0 in widths or (operation.name == RETYPE and (len(types), len(widths)) != (2, 1)):
        return None
    scalar = OPERATIONS.get(spelling(operation))
    if scalar and scalar.floats:
        known = all(each in FORMATS or each[0] == "i" for each in types)
        rounding = dict(operation.attributes).get("roundingmode", NEAREST_EVEN)
        return scalar if known and rounding == NEAREST_EVEN else None
    return scalar


def uses_floats(kernel: Kernel) -> bool:
    """Whether the kernel computes on floats. Selecting or copying them does not count."""
    return any(spelling(operation) in FLOAT_OPERATIONS for operation in kernel.operations)
