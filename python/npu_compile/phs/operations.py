"""The table of scalar operations that a PE can do. Any other operation is left to the core."""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from npu_compile.phs.bits import ones
from npu_compile.phs.kernel import Kernel, Operation

INDEX_BITS = 32
PORT_BITS = 64  # the widest element that a streamer moves or a register holds
WIDEST = 256  # of a value inside a PE

RETYPE = "builtin.unrealized_conversion_cast"  # between ui8 and i8, say
SHIFTS = ("shl", "shr")
DIVISIONS = ("div", "rem", "floordiv", "ceildiv")
COUNTS = ("count", "leading", "trailing")
PREDICATES = ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge")


@dataclass(frozen=True)
class Scalar:
    """One operation, as a function of whole numbers whose result is then cut to its type."""

    mode: str  # of the unit that does it (units.py), or a rule of lower.py
    compute: Callable[..., Any]  # on Python's integers and on NumPy's arrays alike
    signed: bool = True  # how it reads its operands
    arity: int = 2
    commutative: bool = False
    identity: Callable[[int], int] | None = None  # by width; only if it is associative


def _quotient(a: Any, b: Any) -> Any:
    return a // b + ((a % b != 0) & ((a < 0) != (b < 0)))


def _remainder(a: Any, b: Any) -> Any:
    return a - _quotient(a, b) * b


def _ceiling(a: Any, b: Any) -> Any:
    return a // b + (a % b != 0)


def _counting(mode: str, count: Callable[[int, int], int]) -> Scalar:
    """These take the operand's width as well."""
    return Scalar(mode, np.frompyfunc(count, 2, 1), signed=False, arity=1)


def _associative(
    mode: str, compute: Callable[..., Any], identity: Callable[[int], int], signed: bool = True
) -> Scalar:
    return Scalar(mode, compute, signed, commutative=True, identity=identity)


def _cast(signed: bool) -> Scalar:
    return Scalar("cast", lambda a: a, signed, arity=1)


OPERATIONS: dict[str, Scalar] = {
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


def spelling(operation: Operation) -> str:
    """Its name, and a comparison's predicate: its key in the table."""
    if operation.name != "arith.cmpi":
        return operation.name
    number = dict(operation.attributes)["predicate"].partition(" ")[0]
    return f"arith.cmpi {PREDICATES[int(number)]}"


def spelled(key: str, operands: tuple[int, ...], result: str) -> Operation:
    """The operation with this key in the table."""
    name, _, predicate = key.partition(" ")
    attributes = (("predicate", f"{PREDICATES.index(predicate)} : i64"),) if predicate else ()
    return Operation(name, operands, result, attributes)


@cache
def bit_width(scalar_type: str) -> int:
    """The bits of an integer, index or float type; 0 for a type that no PE can hold."""
    if scalar_type == "index":
        return INDEX_BITS
    match = re.fullmatch(r"(?:[su]?i|b?f)(\d+)(?:E\w+)?", scalar_type)
    return int(match[1]) if match and int(match[1]) <= WIDEST else 0


def storage_bits(width: int) -> int:
    return max(8, 1 << (width - 1).bit_length())


def fits_port(scalar_type: str) -> bool:
    return 0 < bit_width(scalar_type) <= PORT_BITS


def scalar_of(operation: Operation, kernel: Kernel) -> Scalar | None:
    """The table's row for an operation of `kernel`, if a PE can do it on these types."""
    types = [operation.type, *(kernel.nodes[operand].type for operand in operation.operands)]
    widths = set(map(bit_width, types))
    if 0 in widths or (operation.name == RETYPE and (len(types), len(widths)) != (2, 1)):
        return None
    return OPERATIONS.get(spelling(operation))
