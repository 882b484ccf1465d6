"""`results.json`: every design that was tried, and how well the estimates did."""

from collections.abc import Sequence
from itertools import combinations
from string import ascii_uppercase
from typing import Literal

from npu_compile.explore.points import (
    Estimated,
    Frozen,
    Measured,
    Point,
    fits,
    front_of,
)
from npu_compile.explore.request import ExploreRequest
from npu_compile.hardware.area.model import TRANSISTORS_PER_BIT
from npu_compile.support.files import display_name

Status = Literal["front", "dominated", "over budget", "mismatch", "failed", "estimated"]
_FIGURES = ("cycles", "area", "microseconds")


class Entry(Point):
    name: str
    status: Status
    label: str | None  # The plot and the table mark a measured design with this letter.
    architecture: str | None  # A design that was chosen to be measured has this TOML file.
    commands: list[str]


class Agreement(Frozen):
    """How well the estimates of one figure agree with its measurements."""

    pairs: int  # So many pairs of measured designs differ in the figure.
    in_order: int  # The estimates put so many of those pairs in the same order.
    least_error: float  # An error is (estimated - measured) / measured.
    greatest_error: float


class Results(Frozen):
    format: Literal[1] = 1
    sources: list[str]
    budget: int | None
    transistors_per_bit: int = TRANSISTORS_PER_BIT
    period_from: Literal["model", "timing"] = "model"  # This is said of the measured designs.
    designs: int  # The whole space has so many.
    tools: dict[str, str]
    agreement: dict[str, Agreement]
    points: list[Entry]  # The front comes first, by area, and then the other measured designs.

    def having(self, *statuses: Status) -> list[Entry]:
        return [point for point in self.points if point.status in statuses]

    @property
    def measured(self) -> list[tuple[Entry, Measured]]:
        return [(point, point.measured) for point in self.points if point.measured]

    @property
    def estimates_are_whole(self) -> bool:
        return all(point.estimated.whole for point in self.points if point.estimated)


def results_of(
    request: ExploreRequest, points: Sequence[Point], designs: int, tools: dict[str, str]
) -> Results:
    front = front_of(points, request.budget)

    def status(point: Point) -> Status:
        if point.failure:
            return "mismatch" if point.failure.mismatch else "failed"
        if point.measured is None:
            return "estimated"
        if not fits(point.measured, request.budget):
            return "over budget"
        return "front" if point in front else "dominated"

    def place(point: Point) -> tuple[bool, bool, bool, int]:
        figures = point.measured or point.estimated
        area = figures.area if figures else 0
        return point not in front, point.measured is None, point.failure is not None, area

    entries = []
    for number, point in enumerate(sorted(points, key=place)):
        was_built = point.estimated and (point.measured or point.failure)
        entries.append(
            Entry(
                **dict(point),
                name=point.design.name,
                status=status(point),
                label=_label(number) if point.measured else None,
                architecture=f"{point.design.name}.toml" if was_built else None,
                commands=request.commands(point.design) if was_built else [],
            )
        )
    both = [(p.estimated, p.measured) for p in points if p.estimated and p.measured]
    return Results(
        sources=list(map(display_name, request.sources)),
        budget=request.budget,
        period_from="timing" if request.timing else "model",
        designs=designs,
        tools=dict(sorted(tools.items())),
        agreement={name: _agreement(both, name) for name in _FIGURES if both},
        points=entries,
    )


def _label(number: int) -> str:
    """Counts from A to Z, and goes on with AA."""
    above, last = divmod(number, len(ascii_uppercase))
    return (_label(above - 1) if above else "") + ascii_uppercase[last]


def _agreement(both: Sequence[tuple[Estimated, Measured]], figure: str) -> Agreement:
    values = [(getattr(e, figure), getattr(m, figure)) for e, m in both]
    signs = [(a[0] - b[0]) * (a[1] - b[1]) for a, b in combinations(values, 2) if a[1] != b[1]]
    errors = [round(estimated / measured - 1, 4) for estimated, measured in values]
    return Agreement(
        pairs=len(signs),
        in_order=sum(sign > 0 for sign in signs),
        least_error=min(errors),
        greatest_error=max(errors),
    )
