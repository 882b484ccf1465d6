"""
Computes every state of a recurrence `y[t] = f(y[t - 1], x[t])` in a few large nests.

A reduction keeps its order, so it can take many steps at once and give exactly the last state. With
100 steps, nine reductions of ten steps give the states 10, 20 and so on, one after the other. One
nest then goes on from all of those to the states 1, 11, 21 and so on, the next to 2, 12, 22, until
all are there. That is twice the work in a fifth of the jobs, and `f` need not be associative.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import count

from torch_mlir import ir

from npu_compile.kernel.kernel import Input
from npu_compile.nest.access import Access
from npu_compile.nest.nest import Nest, Operand, copy_nest
from npu_compile.nest.read import shape_of
from npu_compile.nest.tables import Tensor
from npu_compile.nest.write import temporary

RADIX = 16  # Each round over the steps makes the known states at most so many times as dense.


@dataclass(frozen=True)
class Scan:
    """`step` reduces its loop 0, which is the steps, into the states. `write` builds a nest."""

    step: Nest[Tensor]
    write: Callable[[Nest[Tensor]], Sequence[ir.Value]]

    def into(self, targets: Sequence[Operand[Tensor]]) -> list[ir.Value]:
        """Writes each state of every step. A target's access is over the loops of `step`."""
        steps, places = self.step.bounds[0], [target.access for target in targets]
        rounds = next(n for n in count(1) if RADIX**n >= steps)
        radix = next(n for n in count(2) if n**rounds >= steps)
        states = [target.source for target in targets]

        def at(start: int, period: int) -> list[Operand[Tensor]]:
            return [Operand(x, _grouped(to, start, period)) for x, to in zip(states, places)]

        firsts = [self.step.inputs[number or 0] for number in self.step.accumulators]
        known = [replace(first, access=_grouped(first.access, 0, 0)) for first in firsts]
        states = list(map(self._stored, self._advanced(known, 0, 1, 1, 0), at(0, 0)))
        for stride in (radix**n for n in reversed(range(rounds))):
            period = radix * stride
            known = at(0, period)
            for last in range(stride, min(period, steps), stride):
                groups = len(range(last, steps, period))
                known = self._advanced(known, last - stride + 1, stride, groups, period)
                states = list(map(self._stored, known, at(last, period)))
        return states

    def _advanced(
        self, known: Sequence[Operand[Tensor]], start: int, steps: int, groups: int, period: int
    ) -> list[Operand[Tensor]]:
        """Takes `steps` steps from `start` on, in each of some groups that lie `period` apart."""
        outputs = []
        for output in self.step.outputs:
            like = output.source
            room = temporary([groups, *shape_of(like)], like.type.element_type, like)
            row = Access.row_major(shape_of(room)).strides[0]
            dense = Access(output.access.offset, (row, *output.access.strides))
            outputs.append(Operand[Tensor](room, dense))
        nest = replace(
            self.step.with_accesses(lambda access: _grouped(access, start, period, moves=True)),
            bounds=(groups, steps, *self.step.bounds[1:]),
            reduced=frozenset(loop + 1 for loop in self.step.reduced),
            outputs=tuple(outputs),
        )
        for number, first in zip(nest.accumulators, known, strict=True):
            nest = nest.with_input(number or 0, first)
        return [replace(output, source=x) for output, x in zip(outputs, self.write(nest))]

    def _stored(self, made: Operand[Tensor], target: Operand[Tensor]) -> ir.Value:
        bounds = (shape_of(made.source)[0], *self.step.result_bounds)
        element = Input(str(made.source.type.element_type))
        return self.write(copy_nest(bounds, element, made, target))[0]


def _grouped(access: Access, start: int, period: int, moves: bool = False) -> Access:
    """Puts a loop over groups in front, and lets the steps begin at `start` in each."""
    stride, *rest = access.strides
    return Access(access.offset + start * stride, (period * stride, stride * moves, *rest))
