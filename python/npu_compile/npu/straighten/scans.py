"""
Computes every state of a recurrence `y[t] = f(y[t - 1], x[t])` in a few large nests.

A reduction keeps its order, so it can take many steps at once and give exactly the last state. With
100 steps, nine reductions of ten steps give the states 10, 20 and so on, one after the other. One
nest then goes on from all of those to the states 1, 11, 21 and so on, the next to 2, 12, 22, until
all are there. That is twice the work in a fifth of the jobs, and `f` need not be associative.
"""

from collections.abc import Callable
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
    """`step` reduces its loop 0, which is the steps, into one state. `write` builds a nest."""

    step: Nest[Tensor]
    write: Callable[[Nest[Tensor]], ir.Value]

    def into(self, states: ir.Value, placed: Access) -> ir.Value:
        """Writes all states. `placed` is their access, over the loops of `step`."""
        steps = self.step.bounds[0]
        rounds = next(n for n in count(1) if RADIX**n >= steps)
        radix = next(n for n in count(2) if n**rounds >= steps)
        first = self.step.inputs[self._accumulator]
        made = self._advanced(replace(first, access=_grouped(first.access, 0, 0)), 0, 1, 1, 0)
        states = self._stored(made, Operand(states, _grouped(placed, 0, 0)))
        for stride in (radix**n for n in reversed(range(rounds))):
            period = radix * stride
            known = Operand[Tensor](states, _grouped(placed, 0, period))
            for last in range(stride, min(period, steps), stride):
                groups = len(range(last, steps, period))
                known = self._advanced(known, last - stride + 1, stride, groups, period)
                states = self._stored(known, Operand(states, _grouped(placed, last, period)))
        return states

    @property
    def _accumulator(self) -> int:
        return self.step.accumulators[0] or 0

    def _advanced(
        self, known: Operand[Tensor], start: int, steps: int, groups: int, period: int
    ) -> Operand[Tensor]:
        """Takes `steps` steps from `start` on, in each of some groups that lie `period` apart."""
        (output,), bounds = self.step.outputs, (groups, steps, *self.step.bounds[1:])
        like = output.source
        room = temporary([groups, *shape_of(like)], like.type.element_type, like)
        row = Access.row_major(shape_of(room)).strides[0]
        dense = Access(output.access.offset, (row, *output.access.strides))
        nest = replace(
            self.step.with_accesses(lambda access: _grouped(access, start, period, moves=True)),
            bounds=bounds,
            reduced=frozenset(loop + 1 for loop in self.step.reduced),
            outputs=(Operand(room, dense),),
        )
        return Operand(self.write(nest.with_input(self._accumulator, known)), dense)

    def _stored(self, made: Operand[Tensor], target: Operand[Tensor]) -> ir.Value:
        bounds = (shape_of(made.source)[0], *self.step.result_bounds)
        element = Input(str(made.source.type.element_type))
        return self.write(copy_nest(bounds, element, made, target))


def _grouped(access: Access, start: int, period: int, moves: bool = False) -> Access:
    """Puts a loop over groups in front, and lets the steps begin at `start` in each."""
    stride, *rest = access.strides
    return Access(access.offset + start * stride, (period * stride, stride * moves, *rest))
