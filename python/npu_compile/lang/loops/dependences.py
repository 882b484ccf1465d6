"""Whether a step of one assignment touches an element that a later step of another does."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import product, takewhile

from npu_compile.lang.loops.affine import Affine, Loop, is_empty
from npu_compile.lang.loops.assignments import Assignment
from npu_compile.lang.loops.expressions import Place


def shared_loops(*assignments: Assignment) -> list[Loop]:
    levels = zip(*(each.loops for each in assignments))
    return [loops[0] for loops in takewhile(lambda loops: len(set(loops)) == 1, levels)]


@dataclass(frozen=True)
class Pair:
    """The steps of `first` that come before steps of `second`, within one step of `fixed`."""

    first: Assignment
    second: Assignment
    fixed: Collection[Loop]
    in_source_order: bool = False  # In one step of all their loops, `first` comes first.

    def depends(self, against: Loop | None = None) -> bool:
        """With `against`, only dependences count that run backwards along that loop."""
        first, second = self.first, self.second
        places = [
            *product([first.target], [second.target, *second.reads]),
            *product(first.reads, [second.target]),
        ]
        return any(self.meet(a, b, against) for a, b in dict.fromkeys(places))

    def meet(self, a: Place, b: Place, against: Loop | None = None) -> bool:
        if a.buffer is not b.buffer:
            return False
        for later, rows in self._orders():
            if against is not None:
                if against not in later:
                    continue
                rows.append(Affine.of(against).plus(later[against], -1).shifted(-1))
            for x, y in zip(a.indices, b.indices, strict=True):
                if isinstance(x, Affine) and isinstance(y, Affine):
                    gap = x.plus(y.through(later), -1)
                    rows += [gap, gap.times(-1)]
            if not is_empty(rows):
                return True
        return False

    def _orders(self) -> Iterator[tuple[dict[Loop, Affine], list[Affine]]]:
        """For each loop in which the steps first differ: the later step's loops, and the domain."""
        free = [loop for loop in shared_loops(self.first, self.second) if loop not in self.fixed]
        for level in range(len(free) + self.in_source_order):
            later = {
                loop: Affine.of(loop._replace(number=-loop.number - 2)) for loop in free[level:]
            }
            rows = [*self.first.domain, *(row.through(later) for row in self.second.domain)]
            for loop in free[level : level + 1]:
                rows.append(later[loop].plus(Affine.of(loop), -1).shifted(-1))
            yield later, rows
