"""Gives a `range` a loop of a fixed size, and a condition that picks its own steps from those.

`range(i + 1, 8)` runs over 1 to 7 where `j > i`, so that `a[j]` stays a plain subscript. But
`range(i, i + 3)` runs over `i + n` for three values of n.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from npu_compile.lang.loops import arithmetic
from npu_compile.lang.loops.affine import Affine
from npu_compile.lang.loops.expressions import Cast, Constant, Expr
from npu_compile.lang.read.calls import Range
from npu_compile.lang.read.expressions import number
from npu_compile.lang.read.trace import Trace
from npu_compile.support.errors import CompileError


def loop_over(trace: Trace, name: str, steps: Range) -> AbstractContextManager[Expr]:
    """Reads the bounds now. Entering opens the loop, and gives its variable's value.

    An empty range has a step that is never reached.
    """
    start, stop, sign = number(steps.start), number(steps.stop), 1 if steps.step > 0 else -1
    first = _farthest(start, -sign)
    length = sign * (_farthest(stop, sign) - first)
    own = _length(start, stop, sign)
    follows = abs(steps.step) > 1 or (own is not None and 2 * own <= length)
    if follows and start.span is None:
        raise CompileError("a loop with a step cannot start where the data say")
    length = length if own is None or not follows else own
    ends = trace.remember(f"{name}/start", start), trace.remember(f"{name}/stop", stop)

    @contextmanager
    def opened() -> Iterator[Expr]:
        with trace.loop(name, max(1, -(-length // abs(steps.step)))) as loop:
            start, stop = map(trace.read, ends)
            moved = arithmetic.count(Affine.of(loop).times(steps.step))
            value = arithmetic.binary("+", start if follows else arithmetic.constant(first), moved)
            trace.counters[loop] = value
            inside = arithmetic.select(
                arithmetic.constant(True) if follows else _before("le", start, value, sign),
                _before("lt", value, stop, sign),
                arithmetic.constant(False),
            )
            with trace.branch(trace.remember(f"{name}/inside", inside)):
                yield value

    return opened()


def _before(relation: str, a: Expr, b: Expr, sign: int) -> Expr:
    return arithmetic.compare(relation, *(a, b)[::sign])


def _length(start: Expr, stop: Expr, sign: int) -> int | None:
    first = arithmetic.linear(start)
    ends = map(arithmetic.linear, arithmetic.parts_of(stop, "min" if sign > 0 else "max"))
    if first is None:
        return None
    return min((e.plus(first, -1).times(sign).span[1] for e in ends if e is not None), default=None)


def _farthest(end: Expr, sign: int) -> int:
    if (found := _limit(end, sign)) is None:
        remedy = "give the loop a constant limit, as in range(min(n, 64)), or test inside it"
        raise CompileError("this loop's bound depends on the data", remedy=remedy)
    return found


def _limit(end: Expr, sign: int) -> int | None:
    if end.span:
        return end.span[sign > 0]
    if isinstance(end, Constant):
        return int(end.value)
    if isinstance(end, Cast) and (inner := end.operands[0]).span:
        return inner.span[sign > 0] if end.type.holds(*inner.span) else None
    parts = arithmetic.parts_of(end, "min" if sign > 0 else "max")
    limits = [
        limit for part in parts if part is not end if (limit := _limit(part, sign)) is not None
    ]
    return (min if sign > 0 else max)(limits, default=None)
