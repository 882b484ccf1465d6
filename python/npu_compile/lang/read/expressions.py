"""Reads Python's expressions. Each gives an `Expr`, an array's `Place`, or a Python object."""

import ast
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from npu_compile.lang.kernel import Kernel
from npu_compile.lang.loops import arithmetic
from npu_compile.lang.loops.expressions import Buffer, Constant, Expr, Place
from npu_compile.lang.plain import Array, Number, typed
from npu_compile.lang.read.flow import names_in
from npu_compile.lang.read.trace import Trace, Variable
from npu_compile.lang.types import FLOAT
from npu_compile.support.errors import CompileError, did_you_mean

Binary = Callable[[Any, Any], Any]
OPERATORS: dict[type, tuple[str, Binary]] = {
    ast.Add: ("+", operator.add), ast.Sub: ("-", operator.sub), ast.Mult: ("*", operator.mul),
    ast.Div: ("/", operator.truediv), ast.FloorDiv: ("//", operator.floordiv),
    ast.Mod: ("%", operator.mod), ast.Pow: ("**", operator.pow),
    ast.BitAnd: ("&", operator.and_), ast.BitOr: ("|", operator.or_),
    ast.BitXor: ("^", operator.xor),
    ast.LShift: ("<<", operator.lshift), ast.RShift: (">>", operator.rshift),
}  # fmt: skip
_RELATIONS = {
    ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne",
}  # fmt: skip
Choose = Callable[[Expr, Expr, Expr], Expr | None]  # It takes a condition and the two sides.


def number(value: Any) -> Expr:
    if isinstance(value, Expr):
        return value
    if isinstance(value, Place):
        remedy = "a kernel computes on elements: write a loop over them"
        raise CompileError(f"'{value.buffer.name}' is an array here, not a number", remedy=remedy)
    if not is_number(value):
        raise CompileError(f"a number is needed here, not a {type(value).__name__}")
    return arithmetic.constant(value)


def is_number(value: Any) -> bool:
    return isinstance(value, Expr | Number | int | float)


def is_known(value: Any) -> bool:
    """Whether it is a Python object, which the kernel's data and loops do not change."""
    if isinstance(value, tuple | list):
        return all(map(is_known, value))
    return not isinstance(value, Expr | Place)


def now(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """Calls the user's Python while the kernel is read."""
    try:
        with np.errstate(all="ignore"):
            return typed(function(*arguments, **keywords))
    except CompileError:
        raise
    except Exception as failure:
        raise CompileError(f"{type(failure).__name__}: {failure}") from None


class ExpressionReader:
    """Reads one call of a kernel."""

    def __init__(self, kernel: Kernel, trace: Trace) -> None:
        self.kernel, self.trace, self.globals = kernel, trace, kernel.names()
        self.assigned = names_in(kernel.tree.body, ast.Store)
        self.names: dict[str, Any] = {}
        self.tables: dict[int, tuple[object, Place]] = {}

    @contextmanager
    def at(self, node: ast.AST) -> Iterator[None]:
        try:
            yield
        except CompileError as error:
            error.location = error.location or self.kernel.place(node)
            raise

    def value(self, node: ast.expr) -> Any:
        with self.at(node):
            read = getattr(self, f"read_{type(node).__name__}", None)
            if read is None:
                raise CompileError(f"a kernel cannot have '{ast.unparse(node)}'")
            return _plain(read(node))

    def number(self, node: ast.expr) -> Expr:
        with self.at(node):
            return number(self.value(node))

    def read_Constant(self, node: ast.Constant) -> Any:
        return node.value

    def read_Name(self, node: ast.Name) -> Any:
        name = node.id
        if name in self.names and getattr(self.names[name], "has_value", True):
            return self.current(self.names[name])
        if name in self.assigned:
            remedy = "assign it before the loop or the branch"
            raise CompileError(f"'{name}' may have no value here", remedy=remedy)
        if name not in self.globals:
            remedy = did_you_mean(name, [*self.names, *self.globals])
            raise CompileError(f"there is no '{name}'", remedy=remedy)
        return typed(self.globals[name])

    def current(self, bound: Any) -> Any:
        if type(bound) is tuple:
            return tuple(map(self.current, bound))
        return _plain(self.trace.read(bound)) if isinstance(bound, Variable) else bound

    def read_Tuple(self, node: ast.Tuple | ast.List) -> Any:
        return tuple(self.values(node.elts))

    def read_List(self, node: ast.List) -> Any:
        return self.values(node.elts)

    def values(self, nodes: list[ast.expr]) -> list[Any]:
        found: list[Any] = []
        for node in nodes:
            starred = isinstance(node, ast.Starred)
            found += now(list, self.value(node.value)) if starred else [self.value(node)]  # type: ignore[attr-defined]
        return found

    def read_Attribute(self, node: ast.Attribute) -> Any:
        owner = self.value(node.value)
        if isinstance(owner, Place) and node.attr in ("shape", "dtype"):
            return owner.shape if node.attr == "shape" else owner.buffer.element
        if isinstance(owner, Place | Expr):
            remedy = "an array has shape and dtype, and a number has nothing"
            raise CompileError(f"a kernel cannot use '.{node.attr}'", remedy=remedy)
        return now(getattr, owner, node.attr)

    def read_Slice(self, node: ast.Slice) -> Any:
        return slice(*(each and self.value(each) for each in (node.lower, node.upper, node.step)))

    def read_Subscript(self, node: ast.Subscript) -> Any:
        owner, index = self.value(node.value), self.value(node.slice)
        if isinstance(owner, Expr):
            raise CompileError(f"'{ast.unparse(node.value)}' is a number, not an array")
        if not isinstance(owner, Place):
            if is_known(index):
                return now(operator.getitem, owner, index)
            owner = self.table(owner, ast.unparse(node.value).partition("[")[0])
        return self.element(self.indexed(owner, index))

    def indexed(self, part: Place, index: Any) -> Place:
        for each in index if isinstance(index, tuple) else (index,):
            if not part.shape:
                name, rank = part.buffer.name, len(part.buffer.shape)
                raise CompileError(f"'{name}' has too many subscripts: it takes {rank}")
            if isinstance(each, slice):
                raise CompileError("a kernel cannot slice an array", remedy="write a loop over it")
            part = self.trace.subscripted(part, number(each))
        return part

    def element(self, place: Place) -> Any:
        if place.shape:
            return place
        data, element = place.buffer.data, place.buffer.element
        counted = data is not None and element.weak and element.kind == "i"
        return arithmetic.load(place, (int(data.min()), int(data.max())) if counted else None)  # type: ignore[union-attr]

    def table(self, values: Any, name: str) -> Place:
        """A constant array, of one of NumPy's or of lists of Python's numbers."""
        key = id(values.data if isinstance(values, Array) else values)
        if key not in self.tables:
            if isinstance(values, Array):
                data, element = values.data, values.dtype
            else:
                if not (isinstance(values, list | tuple) and values and is_known(values)):
                    message = f"only the run knows this subscript, but '{name}' is no array"
                    raise CompileError(message)
                data = now(np.array, values).data
                span = (int(data.min()), int(data.max())) if data.dtype.kind != "f" else None
                element = arithmetic.holding(span) if span else FLOAT
            buffer = Buffer(name, element, data.shape, data=data.astype(element.dtype))
            self.tables[key] = values, Place(buffer)
        return self.tables[key][1]

    def read_BinOp(self, node: ast.BinOp) -> Any:
        return self.binary(node.op, self.value(node.left), self.value(node.right))

    def binary(self, op: ast.operator, a: Any, b: Any) -> Any:
        if type(op) not in OPERATORS:
            raise CompileError("a kernel cannot use '@'", remedy="write the product's loops")
        symbol, compute = OPERATORS[type(op)]
        if is_known((a, b)):
            return now(compute, a, b)
        return arithmetic.binary(symbol, number(a), number(b))

    def read_UnaryOp(self, node: ast.UnaryOp) -> Any:
        if isinstance(node.op, ast.Not):
            value = self.test(node.operand)
            return not value if is_known(value) else arithmetic.denied(number(value))
        value = self.value(node.operand)
        if isinstance(node.op, ast.USub):
            return (
                now(operator.neg, value) if is_known(value) else arithmetic.negative(number(value))
            )
        if isinstance(node.op, ast.Invert):
            return self.binary(ast.BitXor(), value, -1)
        return number(value)

    def read_Compare(self, node: ast.Compare) -> Any:
        if len(node.ops) > 1:
            pairs = zip([node.left, *node.comparators], node.ops, node.comparators)
            parts = [ast.copy_location(ast.Compare(a, [op], [b]), node) for a, op, b in pairs]
            return self.read_BoolOp(ast.BoolOp(ast.And(), list(parts)))
        a, op, b = self.value(node.left), type(node.ops[0]), self.value(node.comparators[0])
        if op in (ast.Is, ast.IsNot) and (a is None or b is None):
            return (a is b) == (op is ast.Is)
        if op in (ast.In, ast.NotIn) and isinstance(b, tuple | list):
            found = arithmetic.constant(False)
            for each in b:
                found = arithmetic.binary("|", found, number(self._compared("eq", a, each)))
            return found if op is ast.In else arithmetic.denied(found)
        if op not in _RELATIONS:
            raise CompileError(f"a kernel cannot test '{ast.unparse(node)}'")
        return self._compared(_RELATIONS[op], a, b)

    def _compared(self, relation: str, a: Any, b: Any) -> Any:
        if is_known((a, b)):
            return now(getattr(operator, relation), a, b)
        return arithmetic.compare(relation, number(a), number(b))

    def test(self, node: ast.expr) -> Any:
        """A value of which only the truth counts. No conversion changes whether a number is 0."""
        if not isinstance(node, ast.BoolOp):
            return self.value(node)
        with self.at(node):
            return self._joined(node, self.test, arithmetic.select)

    def read_BoolOp(self, node: ast.BoolOp) -> Any:
        return self._joined(node, self.value, arithmetic.choice)

    def _joined(
        self, node: ast.BoolOp, read: Callable[[ast.expr], Any], choose: Choose, start: int = 0
    ) -> Any:
        first, by_and = read(node.values[start]), isinstance(node.op, ast.And)
        if start == len(node.values) - 1:
            return first
        is_truth = isinstance(first, Expr) and first.type.kind == "b"
        rest = partial(self._joined, node, read, choose, start + 1)
        sides: list[Callable[[], Any]] = [rest, lambda: not by_and if is_truth else first]
        return self._chosen(choose, first, *(sides if by_and else sides[::-1]))

    def read_IfExp(self, node: ast.IfExp) -> Any:
        sides = (partial(self.value, side) for side in (node.body, node.orelse))
        return self._chosen(arithmetic.choice, self.test(node.test), *sides)

    def _chosen(
        self, choose: Choose, test: Any, yes: Callable[[], Any], no: Callable[[], Any]
    ) -> Any:
        if isinstance(test := self.decided(test), bool):
            return yes() if test else no()
        variable = self.trace.remember("if", test)
        with self.trace.branch(variable):
            a = number(yes())
        with self.trace.branch(variable, False):
            b = number(no())
        if (chosen := choose(test, a, b)) is None:
            message = f"this chooses between {a.type} and {b.type}, and neither holds the other"
            raise CompileError(message, remedy="convert one side, as in f32(...) or i64(...)")
        return chosen

    def decided(self, test: Any) -> bool | Expr:
        """A condition, or its outcome if that is the same at every step that reaches it."""
        if is_known(test):
            return bool(now(bool, test))
        condition = arithmetic.truth(number(test))
        for holds in (True, False):
            if not self.trace.cases.where(condition, not holds).domains:
                return holds
        return condition


def _plain(value: Any) -> Any:
    if not isinstance(value, Constant):
        return value
    return value.value if value.type.weak else Number(value.value, value.type)
