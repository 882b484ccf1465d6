"""Reads calls of the functions that a kernel may use on its data."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

from npu_compile.lang import functions
from npu_compile.lang.loops import arithmetic
from npu_compile.lang.loops.expressions import Expr, Place
from npu_compile.lang.read.expressions import number
from npu_compile.lang.types import Scalar, float_for
from npu_compile.support.errors import CompileError

_ROUNDINGS: dict[object, str | None] = {
    functions.to_int: None, math.trunc: None,
    round: "roundeven", math.floor: "floor", math.ceil: "ceil",
}  # fmt: skip


@dataclass(frozen=True)
class Range:
    """A `range` whose ends may be known only in the run."""

    start: Any
    stop: Any
    step: int = 1

    @property
    def reads_an_array(self) -> bool:
        return any(isinstance(end, Expr) and end.reads for end in (self.start, self.stop))


@dataclass(frozen=True)
class Grid:
    ranges: tuple[Range, ...]


@dataclass(frozen=True)
class Along:
    """The steps along arrays. Each gives a tuple of their elements, and of its number for None."""

    arrays: tuple[Place | None, ...]


def steps_of(function: object, arguments: list[Any]) -> Range | Grid | Along | None:
    """What a loop may run over, if the call makes that."""
    if function is functions.grid:
        ranges = tuple(_range(size) for size in arguments)
        return ranges[0] if len(ranges) == 1 else Grid(ranges)
    if function is range and 1 <= len(arguments) <= 3:
        return _range(*arguments)
    if function is enumerate and len(arguments) == 1 and isinstance(arguments[0], Place):
        return Along((None, arguments[0]))
    if function is zip and arguments and all(isinstance(each, Place) for each in arguments):
        return Along(tuple(arguments))
    if function is itertools.product and all(isinstance(each, Range) for each in arguments):
        return Grid(tuple(arguments))
    if function is np.ndindex and arguments:
        return Grid(
            tuple(map(_range, arguments[0] if isinstance(arguments[0], tuple) else arguments))
        )
    if function is reversed and len(arguments) == 1 and isinstance(steps := arguments[0], Range):
        if isinstance(steps.start, int) and isinstance(steps.stop, int):
            backwards = range(steps.start, steps.stop, steps.step)[::-1]
            return Range(backwards.start, backwards.stop, backwards.step)
        if abs(steps.step) > 1:
            raise CompileError("cannot reverse this range", remedy="give it a negative step")
        back = arithmetic.constant(steps.step)
        ends = (arithmetic.binary("-", number(end), back) for end in (steps.stop, steps.start))
        return Range(next(ends), next(ends), -steps.step)
    return None


def _range(*given: Any) -> Range:
    if any(number(each).type.kind == "f" for each in given):
        raise CompileError("a loop's bounds are integers, not floats", remedy="use // or int()")
    ends = [each if isinstance(each, Expr) else int(each) for each in given]
    start, stop, step = (0, *ends, 1) if len(ends) == 1 else (*ends, 1)[:3]
    if not isinstance(step, int) or not step:
        raise CompileError("a loop's step must be a constant, and not 0")
    return Range(start, stop, step)


def computed(function: Any, name: str, arguments: list[Any]) -> Any:
    """The result of a call with arguments that only the run knows."""
    if function is len and len(arguments) == 1 and isinstance(arguments[0], Place):
        return arguments[0].shape[0]
    function = _own(function)
    if function in (functions.minimum, functions.maximum):
        listed = len(arguments) == 1 and isinstance(arguments[0], tuple | list)
        pick = partial(arithmetic.binary, "min" if function is functions.minimum else "max")
        return reduce(pick, map(number, arguments[0] if listed else arguments))
    if function in (pow, math.pow) and len(arguments) == 2:
        base, exponent = map(number, arguments)
        return arithmetic.binary("**", base if function is pow else _as_float(base), exponent)
    compute = _of_one_number(function)
    if compute is None:
        remedy = "write it as loops, or decorate it with @kernel if it is your own"
        raise CompileError(f"a kernel cannot call '{name}' on its data", remedy=remedy)
    if len(arguments) != 1:
        raise CompileError(f"'{name}' takes 1 argument here, not {len(arguments)}")
    return compute(number(arguments[0]))


def _own(function: Any) -> Any:
    """The language's function for one of NumPy's or of `math`."""
    name = getattr(function, "__name__", "")
    if function in _ROUNDINGS or function is not getattr(math, name, None):
        return functions.UFUNCS.get(function, function)
    return functions.MATH.get(name, function)


def _of_one_number(function: Any) -> Callable[[Expr], Expr] | None:
    if isinstance(function, functions.MathFunction):
        return partial(arithmetic.function, function.name)
    if isinstance(function, Scalar):
        return lambda x: arithmetic.cast(x, function)
    if function in _ROUNDINGS:
        return lambda x: arithmetic.whole(x, _ROUNDINGS[function])
    others: dict[object, Callable[[Expr], Expr]] = {
        abs: arithmetic.absolute,
        bool: arithmetic.truth,
        functions.to_float: _as_float,
        math.fabs: lambda x: arithmetic.absolute(_as_float(x)),
        math.isnan: lambda x: arithmetic.compare("ne", x, x),
    }
    return others.get(function)


def _as_float(value: Expr) -> Expr:
    return arithmetic.convert(value, float_for(value.type))
