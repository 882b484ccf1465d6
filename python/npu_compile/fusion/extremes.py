"""
Recognises argmax and argmin, and gives the bodies with which the lanes can share one.

Each lane runs the source's body on every nth element. The shares are then gathered by a body that
also compares indices, so that the same of equal values still wins. What "better" means is found by
running the body on a few values, which is enough because it only compares and selects them.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from npu_compile.kernel.bits import as_signed, ones
from npu_compile.kernel.evaluate import evaluate
from npu_compile.kernel.formats import FORMATS
from npu_compile.kernel.kernel import Constant, Input, Kernel, KernelBuilder, Node, Operation
from npu_compile.kernel.operations import bit_width, spelled
from npu_compile.nest.contraction import cut, fed_to_accumulators
from npu_compile.nest.nest import Nest, Operand
from npu_compile.nest.tables import Index, Table, Tensor

SHORTEST = 32  # Fewer terms are not worth sharing.
NOWHERE = Constant("i32", ones(31))  # This is the place of a NaN if there is none.
COMPARING = ("arith.cmp", "arith.select", "arith.min", "arith.max")
LOGIC = ("arith.andi", "arith.ori", "arith.xori")


@dataclass(frozen=True)
class Extreme:
    """A reduction that keeps the best value along `loop`, and the first or last place with it."""

    nest: Nest[Tensor]
    loop: int
    value: int  # This result is the value, and the other is the place.
    term: int  # This node is the value that a step offers.
    index: int  # This input is the step's place.
    better: Kernel  # It says whether its first input beats its second.
    # PyTorch's value becomes a NaN at the first NaN, and the place then stays what it was.
    # This is the operation that does so.
    stops: str | None
    last: bool = False  # `better` also holds for equal values, so the last of them wins.

    @property
    def types(self) -> list[str]:
        return [self.nest.kernel.nodes[result].type for result in self.nest.kernel.results]

    def gathering(self) -> Kernel:
        """It takes a share's two results, and then the two accumulators."""
        b = KernelBuilder()
        new, old = ([b.add(Input(kind)) for kind in self.types] for _ in range(2))
        v, p, k, q = (each[n] for n in (self.value, 1 - self.value) for each in (new, old))
        (wins,), (loses,) = b.inline(self.better, [v, p]), b.inline(self.better, [p, v])
        holds = b.add(spelled("arith.xori", (loses, b.add(Constant("i1", 1))), "i1"))
        if self.last:  # A share holds a NaN only if all do, with one place.
            wins, holds, k, q = holds, wins, q, k
        preferred = b.add(spelled("arith.cmpi slt", (k, q), "i1"))
        ties = b.add(spelled("arith.andi", (holds, preferred), "i1"))
        take = b.add(spelled("arith.ori", (wins, ties), "i1"))
        results = [_select(b, take, *pair) for pair in zip(new, old, strict=True)]
        if self.stops:
            results[self.value] = b.add(Operation(self.stops, (v, p), b.nodes[v].type))
        return b.finish(results)

    def first_nan(self, output: Operand[Tensor], first: Operand[Tensor]) -> Nest[Tensor]:
        """The reduction that finds its place. `first` must hold NOWHERE."""
        b, arguments, term, place = self._terms()
        so_far = b.add(Input("i32"))
        is_nan = b.add(spelled("arith.cmpf uno", (term, term), "i1"))
        found = _select(b, is_nan, place, b.add(NOWHERE))
        kernel = b.finish([b.add(Operation("arith.minsi", (so_far, found), "i32"))])
        inputs = (*self.nest.inputs, first)
        nest = replace(self.nest, inputs=inputs, outputs=(output,), kernel=kernel)
        return replace(nest, accumulators=(len(arguments),)).simplified()

    def up_to(self, stop: Operand[Tensor]) -> Nest[Tensor]:
        """The nest with every term from the place `stop` on left out."""
        b, arguments, term, place = self._terms()
        before = b.add(spelled("arith.cmpi slt", (place, b.add(Input("i32"))), "i1"))
        kept = _select(b, before, term, arguments[self.nest.accumulators[self.value] or 0])
        others = [n for n in range(len(arguments)) if n != self.term]
        rest = cut(self.nest.kernel, [self.term, *others], self.nest.kernel.results)
        kernel = b.finish(b.inline(rest, [kept, *(arguments[n] for n in others)]))
        return replace(self.nest, inputs=(*self.nest.inputs, stop), kernel=kernel).simplified()

    def with_nan(self) -> Kernel:
        """It takes the value from `up_to` and the place `stop`, and gives the source's value."""
        b, kind = KernelBuilder(), self.types[self.value]
        value, stop = b.add(Input(kind)), b.add(Input("i32"))
        found = b.add(spelled("arith.cmpi slt", (stop, b.add(NOWHERE)), "i1"))
        return b.finish([_select(b, found, b.add(Constant(kind, FORMATS[kind].nan)), value)])

    def _terms(self) -> tuple[KernelBuilder, list[int], int, int]:
        b, kernel = KernelBuilder(), self.nest.kernel
        arguments = [b.add(kind) for kind in kernel.inputs]
        (term,) = b.inline(replace(kernel, results=(self.term,)), arguments)
        place = b.add(Operation("arith.index_cast", (arguments[self.index],), "i32"))
        return b, arguments, term, place


def _select(b: KernelBuilder, condition: int, then: int, otherwise: int) -> int:
    return b.add(Operation("arith.select", (condition, then, otherwise), b.nodes[then].type))


def as_extreme(nest: Nest[Tensor]) -> Extreme | None:
    loops = [loop for loop in nest.reduced if nest.bounds[loop] > 1]
    if len(nest.outputs) != 2 or None in nest.accumulators or len(loops) != 1:
        return None
    if nest.bounds[loops[0]] < SHORTEST or len(fed_to_accumulators(nest)) != 2:
        return None
    return _with_value_at(nest, loops[0], 0) or _with_value_at(nest, loops[0], 1)


def _with_value_at(nest: Nest[Tensor], loop: int, value: int) -> Extreme | None:
    kernel, (best, place) = nest.kernel, (nest.accumulators[n] or 0 for n in (value, 1 - value))
    choice = kernel.nodes[kernel.results[1 - value]]
    if not isinstance(choice, Operation) or choice.name != "arith.select":
        return None
    test, *sides = choice.operands
    offered = [number for number in sides if number != place]
    terms = [number for number in fed_to_accumulators(nest) if number not in offered]
    if len(offered) != 1 or len(terms) != 1 or (index := rising(nest, offered[0], loop)) is None:
        return None
    pair, wanted = [terms[0], best], [test, kernel.results[value]]
    others = [n for n in (offered[0], *range(len(kernel.inputs))) if n not in pair]
    body = cut(kernel, [*pair, *dict.fromkeys(others)], wanted)
    if any(2 <= number < len(body.inputs) for number in body.cone(body.results)):
        return None
    body = cut(body, [0, 1], body.results)
    if body.nodes[0].type != body.nodes[1].type or not only_compares(body):
        return None
    b = KernelBuilder()
    wins, kept = b.inline(body, [b.add(kind) for kind in body.inputs])
    if sides[0] == place:
        wins = b.add(spelled("arith.xori", (wins, b.add(Constant("i1", 1))), "i1"))
    samples = samples_of(body.nodes[0].type)
    new, old = samples[:, None], samples[None, :]
    results = evaluate(b.finish([wins, kept]), [new, old])
    if results is None:
        return None
    beats, stops = results[0].astype(bool), None
    last = _is_an_order_with_ties(beats) and _starts_before(nest, value, index)
    if not (last or _is_an_order(beats)):
        return None
    if (results[1] != np.where(beats, new, old)).any():
        stops = _stopping(b.nodes[kept], beats)
        if stops is None:
            return None
    return Extreme(nest, loop, value, terms[0], index, b.finish([wins]), stops, last)


def rising(nest: Nest[Tensor], number: int, loop: int) -> int | None:
    """Finds the index of which node `number` is a cast, if it grows along `loop` and fits."""
    node, bits = nest.kernel.nodes[number], bit_width(nest.kernel.nodes[number].type)
    if isinstance(node, Operation) and node.name.startswith("arith.index_cast"):
        number = node.operands[0]
    if number >= len(nest.inputs) or not isinstance(nest.inputs[number].source, Index):
        return None
    access = nest.inputs[number].access
    low, high = access.span(nest.bounds)
    return (
        number if access.strides[loop] > 0 and low >= 0 and high < ones(min(bits, 32) - 1) else None
    )


def only_compares(body: Kernel) -> bool:
    wide = body.nodes[0].type != "i1"
    return wide and all(
        node.type == "i1"
        if isinstance(node, Constant)
        else node.name.startswith(COMPARING) or (node.name in LOGIC and node.type == "i1")
        for node in body.nodes
        if not isinstance(node, Input)
    )


def samples_of(kind: str) -> NDArray[np.uint64]:
    """Four values of each sign, of which a float's start at zero. Floats end with a NaN."""
    bits = min(bit_width(kind), 64)
    step = FORMATS[kind].one // 4 if kind in FORMATS else 1
    values = [(sign << bits - 1) + n * step & ones(bits) for sign in (0, 1) for n in range(4)]
    return np.array(values + ([FORMATS[kind].nan] if kind in FORMATS else []), np.uint64)


def _is_an_order(beats: NDArray[np.bool_]) -> bool:
    """It must be a strict weak order among the values that beat any one first value."""
    ab, bc, ac = beats[:, :, None], beats[None, :, :], beats[:, None, :]
    if beats.diagonal().any() or (ab & bc & ~ac).any():
        return False
    broken = ac & ~ab & ~bc
    return not any(broken[np.ix_(taken, taken, taken)].any() for taken in beats.T)


def _is_an_order_with_ties(beats: NDArray[np.bool_]) -> bool:
    """Of any two values one must win, unless one of them never does and is never beaten."""
    both = np.outer(beats.diagonal(), beats.diagonal())
    return bool(both.any() and ((beats | beats.T) == both).all()) and _is_an_order(beats & ~beats.T)


def _starts_before(nest: Nest[Tensor], value: int, index: int) -> bool:
    """A share that took no term keeps the first values, which must then win no tie that shows."""
    best, place = (_constant(nest, nest.accumulators[n] or 0) for n in (value, 1 - value))
    if best is None or place is None:
        return False
    start, low = (
        as_signed(place.bits, bit_width(place.type)),
        nest.inputs[index].access.span(nest.bounds)[0],
    )
    has_a_twin = best.type in FORMATS and not best.bits & ~FORMATS[best.type].sign
    return start < low or (start == low and not has_a_twin)


def _constant(nest: Nest[Tensor], number: int) -> Constant | None:
    table, access = nest.inputs[number].source, nest.inputs[number].access
    if not isinstance(table, Table) or access.moving():
        return None
    return Constant(nest.kernel.inputs[number].type, int(table.data.flat[access.offset]))


def _stopping(kept: Node, beats: NDArray[np.bool_]) -> str | None:
    """Names the maximum or minimum that `kept` is, if `beats` is its ordered comparison."""
    names = {"arith.maximumf": np.greater, "arith.minimumf": np.less}
    if not isinstance(kept, Operation) or kept.name not in names or set(kept.operands) != {0, 1}:
        return None
    ranks = np.array([0, 1, 2, 3, 0, -1, -2, -3, np.nan])  # `samples_of` has this order.
    return kept.name if (beats == names[kept.name](ranks[:, None], ranks[None, :])).all() else None
