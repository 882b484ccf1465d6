"""Linear functions of loops, and sets of steps on which such functions are not negative.

Questions about a set are answered by Fourier-Motzkin elimination. To remove `j` from `j - i >= 0`
and `7 - j >= 0`, add them: `7 - i >= 0`. The result may have steps that the integers do not, so
only "empty" is certain. That errs towards a dependence, or towards a test that is not needed.
"""

from collections.abc import Collection, Iterable, Mapping
from math import gcd
from typing import NamedTuple

MOST_TRIES = 64  # The search for an example tries so many values of a loop.


class Loop(NamedTuple):
    """It counts from 0. The source's loop variable is a linear function of it."""

    number: int
    name: str
    size: int


class Affine(NamedTuple):
    terms: tuple[tuple[Loop, int], ...] = ()
    offset: int = 0

    @staticmethod
    def of(loop: Loop) -> "Affine":
        return Affine(((loop, 1),))

    @property
    def loops(self) -> list[Loop]:
        return [loop for loop, _ in self.terms]

    @property
    def span(self) -> tuple[int, int]:
        reaches = [factor * (loop.size - 1) for loop, factor in self.terms]
        low, high = sum(r for r in reaches if r < 0), sum(r for r in reaches if r > 0)
        return self.offset + low, self.offset + high

    @property
    def negated(self) -> "Affine":
        """It is not negative exactly where this one is."""
        return self.times(-1).shifted(-1)

    def factor(self, loop: Loop) -> int:
        return next((factor for each, factor in self.terms if each == loop), 0)

    def plus(self, other: "Affine", times: int = 1) -> "Affine":
        factors = dict(self.terms)
        for loop, factor in other.terms:
            factors[loop] = factors.get(loop, 0) + times * factor
        terms = tuple(sorted(term for term in factors.items() if term[1]))
        return Affine(terms, self.offset + times * other.offset)

    def times(self, factor: int) -> "Affine":
        return Affine().plus(self, factor)

    def shifted(self, by: int) -> "Affine":
        return Affine(self.terms, self.offset + by)

    def along(self, loops: Collection[Loop]) -> "Affine":
        """Only its terms in these loops."""
        return Affine(tuple(term for term in self.terms if term[0] in loops))

    def through(self, values: Mapping[Loop, "Affine"]) -> "Affine":
        found = Affine(tuple(term for term in self.terms if term[0] not in values), self.offset)
        for loop, factor in self.terms:
            if loop in values:
                found = found.plus(values[loop], factor)
        return found


Domain = Iterable[Affine]  # All of these are at least 0, and each loop is within its size.
_NEVER = Affine((), -1)


def projected(domain: Domain, keep: Collection[Loop] = ()) -> list[Affine]:
    """What the domain says about the loops in `keep`."""
    rows = list(domain)
    loops = {loop for row in rows for loop in row.loops}
    for loop in sorted(loops):
        rows += [Affine.of(loop), Affine(((loop, -1),), loop.size - 1)]
    rows, loops = _tightest(rows), loops.difference(keep)
    while loops and rows != [_NEVER]:
        signs: dict[Loop, tuple[list[Affine], list[Affine]]] = {n: ([], []) for n in sorted(loops)}
        for row in rows:
            for loop, factor in row.terms:
                if loop in signs:
                    signs[loop][factor < 0].append(row)
        loop = min(signs, key=lambda n: len(signs[n][0]) * len(signs[n][1]))
        lows, highs = signs[loop]
        sums = [a.times(-b.factor(loop)).plus(b, a.factor(loop)) for a in lows for b in highs]
        rows = _tightest([*(row for row in rows if not row.factor(loop)), *sums])
        loops.remove(loop)
    return rows


def is_empty(domain: Domain) -> bool:
    return projected(domain) == [_NEVER]


def implies(domain: Domain, row: Affine) -> bool:
    return row.span[0] >= 0 or is_empty([*domain, row.negated])


def extent(domain: Domain, value: Affine) -> range:
    """The values that `value` may take."""
    low, high = value.span
    probe = Loop(-1, "", high - low + 1)
    gap = value.shifted(-low).plus(Affine.of(probe), -1)
    rows = projected([*domain, gap, gap.times(-1)], [probe])
    if rows == [_NEVER]:
        return range(0)
    least = max(-row.offset for row in rows if row.factor(probe) > 0)
    return range(low + least, low + min(row.offset for row in rows if row.factor(probe) < 0) + 1)


def example(domain: Domain) -> dict[Loop, Affine] | None:
    """A step in the domain, if one is found."""
    rows = list(domain)
    loop = min((loop for row in rows for loop in row.loops), default=None)
    if loop is None:
        return None if is_empty(rows) else {}
    for step in extent(rows, Affine.of(loop))[:MOST_TRIES]:
        chosen = {loop: Affine((), step)}
        if (rest := example(row.through(chosen) for row in rows)) is not None:
            return chosen | rest
    return None


def _tightest(rows: list[Affine]) -> list[Affine]:
    """Loops take whole steps, so `2 i - 3 >= 0` is `i - 2 >= 0`."""
    offsets: dict[tuple[tuple[Loop, int], ...], int] = {}
    for terms, offset in rows:
        if not terms:
            if offset < 0:
                return [_NEVER]
            continue
        if (divisor := gcd(*(factor for _, factor in terms))) > 1:
            terms = tuple((loop, factor // divisor) for loop, factor in terms)
            offset //= divisor
        offsets[terms] = min(offset, offsets.get(terms, offset))
    return [Affine(*row) for row in offsets.items()]
