"""Which designs to estimate next, and which to measure. It depends only on the results so far."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from npu_compile.explore.points import Candidate, Estimated, Measured, Point
from npu_compile.explore.surrogate import Array, Surrogate

Known = Mapping[Candidate, Point]
Mask = NDArray[np.bool_]

ROUND = 8  # So many estimates come between two fits. It is fixed, so that --jobs changes no result.
SLOWEST = 32  # A design that takes this many times as long as the fastest is not measured.
AS_FAST = 1.1  # Times within this factor count as equal: estimates cannot tell them apart.
MARGIN = 1.25  # A design estimated at this times the budget may still be measured within it.
HOPE = 0.15  # Early on, a design far from all known ones is assumed faster by this share.
LEAST_GAIN = 1e-4

# The first designs lie near these places, from 0 to 1 along (lanes, MACs, scratchpad, bus, depth).
MIDDLE = (0.5, 0.6, 0.5, 0.6, 0.4)
CORNERS = (
    (0.8, 0.9, 0.8, 1.0, 0.0),
    (0.2, 0.4, 0.25, 0.0, 1.0),
    (0.8, 0.9, 0.25, 0.3, 0.4),
    (0.2, 0.9, 0.6, 0.8, 1.0),
    (0.8, 0.4, 1.0, 0.3, 0.0),
)


class FrontSearch:
    """Spends a number of estimates where they are likeliest to improve the front."""

    def __init__(self, space: Sequence[Candidate], estimates: int, budget: int | None) -> None:
        self.space, self.estimates, self.budget = space, estimates, budget
        self.surrogate = Surrogate(space)
        self.fuses = np.array([design.fuse for design in space])

    def to_estimate(self, known: Known) -> list[Candidate]:
        left = self.estimates - len(known)
        if len(self.space) <= self.estimates:
            return [design for design in self.space if design not in known]
        if not known:
            return self._seeds()[:left]
        found = {n: e for n, d in enumerate(self.space) if d in known and (e := known[d].estimated)}
        if not found:
            return []
        seen, figures = list(found), found.values()
        area, time = self.surrogate.predict(
            seen, [each.logic for each in figures], [each.microseconds for each in figures]
        )
        hope = HOPE * max(0, left - ROUND) / self.estimates
        fitting = area <= (self.budget or np.inf) * MARGIN
        allowed, chosen = self._worth_trying(known), list[int]()
        if left <= ROUND:  # The last round tries each setting of fusion at its best.
            for setting in (self.fuses, ~self.fuses):
                best = _least(area * time, fitting & setting)
                chosen += [best] if best is not None and allowed[best] else []
            allowed[chosen] = False
        while len(chosen) < min(ROUND, left):
            held = [n for n in (*seen, *chosen) if fitting[n]]
            hoped = time * (1 - hope * self.surrogate.doubt([*seen, *chosen]))
            if held:
                best = _most_gainful(area, hoped, (area[held], time[held]), allowed & fitting)
            else:  # Nothing fits the budget yet, so try a smaller design than any so far.
                best = _least(area, allowed & (area < area[[*seen, *chosen]].min()))
            if best is None:
                break
            chosen.append(best)
            allowed[best] = False
        return [self.space[number] for number in chosen[:left]]

    def _seeds(self) -> list[Candidate]:
        """The first designs: one for each fusion and dataflow, and several of different sizes."""
        sizes = np.log2(
            [(d.lanes or 1, d.macs, d.kib, d.bus_bits or 1, d.depth or 1) for d in self.space]
        )
        places = (sizes - sizes.min(axis=0)) / np.maximum(np.ptp(sizes, axis=0), 1)
        lopsided = np.log2([d.shape or (1, 1, 1) for d in self.space]).var(axis=1)
        kinds = [(d.fuse, d.flow) for d in self.space]

        def nearest(place: tuple[float, ...], kind: tuple[bool, str]) -> Candidate:
            distances = np.sum((places - place) ** 2, axis=1) + 0.01 * lopsided
            return self.space[_least(distances, np.array([each == kind for each in kinds])) or 0]

        first = kinds[0]
        unfused = [kind for kind in kinds if kind[0] != first[0]][:1]
        fused = dict.fromkeys(kind for kind in kinds if kind[0] == first[0])
        seeds = [nearest(MIDDLE, kind) for kind in (first, *unfused, *fused)]
        return list(dict.fromkeys([*seeds, *(nearest(place, first) for place in CORNERS)]))

    def _worth_trying(self, known: Known) -> Mask:
        """Rules out known designs, values that have always failed, and too small scratchpads."""
        worked = {pair for point in known.values() if point.estimated for pair in point.design}
        failures = {d: point.failure for d, point in known.items() if point.failure}
        blamed = Counter(pair for design in failures for pair in design if pair not in worked)
        barred = {pair for pair, count in blamed.items() if count > 1}
        enough = min(point.design.kib for point in known.values() if point.estimated)
        cramped = (d.kib for d, f in failures.items() if "scratchpad.kib" in f.remedy)
        too_small = max((kib for kib in cramped if kib < enough), default=0)
        return np.array(
            [d not in known and d.kib > too_small and barred.isdisjoint(d) for d in self.space]
        )


def to_measure(known: Known, count: int, budget: int | None) -> list[Candidate]:
    """The next designs of `count` to measure. The first half corrects the others' estimates."""
    points = [point for point in known.values() if point.estimated]
    left = count - sum(bool(point.measured or point.failure) for point in points)
    points = [point for point in points if not point.failure]
    if not points:
        return []
    area, time = np.array([_expected(point, points) for point in points]).T
    fitting = area <= (budget or np.inf)
    waiting = np.array([not point.measured for point in points])
    if len(points) <= count:
        chosen = [int(n) for n in np.flatnonzero(waiting & (area <= (budget or np.inf) * MARGIN))]
    elif not fitting.any():
        best = _least(area, area <= (budget or np.inf) * MARGIN)
        chosen = [best] if best is not None and waiting[best] else []
    else:
        fitting &= time <= SLOWEST * time[fitting].min()
        fuses = np.array([point.design.fuse for point in points])
        chosen = [n for n in _landmarks(area, time, fitting, fuses) if waiting[n]]
        while len(chosen) < left:
            held = [*np.flatnonzero(fitting & ~waiting), *chosen]
            best = _most_gainful(area, time, (area[held], time[held]), fitting & waiting)
            if best is None:
                break
            chosen.append(best)
        chosen = chosen[: 2 * -(-count // 4)]  # An even number keeps two cores busy.
    return [points[number].design for number in chosen[:left]]


def _landmarks(area: Array, time: Array, fitting: Mask, fuses: Mask) -> list[int]:
    """The front's two ends, and the best design for each setting of fusion."""
    fastest = _least(area, fitting & (time <= AS_FAST * time[fitting].min()))
    ends = [fastest, _least(area, fitting)]
    lacking = {True, False} - {bool(fuses[n]) for n in ends if n is not None}
    others = [_least(area * time, fitting & (fuses == fuse)) for fuse in lacking]
    return [n for n in dict.fromkeys([fastest, *others, *ends]) if n is not None]


def _expected(point: Point, points: Sequence[Point]) -> tuple[float, float]:
    """Scales the estimated area and time by the errors of measured designs of about their size.

    That also accounts for the core's cycles, which depend on fusion but hardly on the NPU's size.
    """
    if point.measured:
        return point.measured.area, point.measured.microseconds
    assert point.estimated
    pairs = [(p.design, p.estimated, p.measured) for p in points if p.estimated and p.measured]
    alike = [(e, m) for d, e, m in pairs if d.fuse == point.design.fuse]
    alike = alike or [(e, m) for _, e, m in pairs]
    logic = _corrected(point.estimated, alike, "logic")
    return logic + point.estimated.memory, _corrected(point.estimated, alike, "microseconds")


def _corrected(own: Estimated, pairs: Sequence[tuple[Estimated, Measured]], figure: str) -> float:
    value = float(getattr(own, figure))
    if not pairs:
        return value
    estimated, measured = np.log(sorted([getattr(f, figure) for f in pair] for pair in pairs)).T
    return value * float(np.exp(np.interp(np.log(value), estimated, measured - estimated)))


def _least(values: Array, among: Mask) -> int | None:
    """The index of the least value. Rounding makes ties fall alike on every machine."""
    return (
        int(np.argmin(np.where(among, values.astype(np.float32), np.inf))) if among.any() else None
    )


def _most_gainful(area: Array, time: Array, held: tuple[Array, Array], among: Mask) -> int | None:
    """The design that most enlarges what the `held` ones dominate in the log-log plot."""
    order = np.lexsort(held[::-1])
    edges, heights = np.log(held[0][order]), np.minimum.accumulate(np.log(held[1][order]))
    corners = np.flatnonzero(np.diff(heights, prepend=np.inf) < 0)
    top, right = heights[-1] + np.log(SLOWEST), edges[corners[-1]] + np.log(4)
    edges = np.array([-np.inf, *edges[corners], right])
    heights = np.minimum([top, *heights[corners]], top)
    widths = np.clip(edges[1:] - np.maximum(edges[:-1], np.log(area)[:, None]), 0, None)
    gains = np.sum(widths * np.clip(heights - np.log(time)[:, None], 0, None), axis=1)
    return _least(-gains, among & (gains > LEAST_GAIN))
