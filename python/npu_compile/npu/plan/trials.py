"""Remembers what each tiling of a stage came to, so that no search works it out again.

The planner searches a stage anew whenever its room changes, and a network repeats its layers.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache, partial

from npu_compile.npu.plan.jobs import sides
from npu_compile.npu.plan.layout import Layout, Residents
from npu_compile.npu.plan.stage_cost import StageCost, StageModel
from npu_compile.npu.plan.stages import Stage
from npu_compile.npu.plan.tasks import Buffer, Label
from npu_compile.npu.plan.tiling import Tiling
from npu_compile.support.units import Unit
from npu_compile.target.description import Npu


@dataclass(slots=True)
class _Trial:
    bytes: int
    useful_start: float = 0  # A longer head start gains nothing.
    costs: dict[float, StageCost] = field(default_factory=dict)  # A key is a head start.


@dataclass(frozen=True)
class _Winner:
    tiling: Tiling
    labels: list[Label]
    bytes: int
    room: int


class Notebook:
    """What the searches for one NPU have found."""

    def __init__(self) -> None:
        self.trials: defaultdict[Hashable, dict[Hashable, _Trial]] = defaultdict(dict)
        self.winners: defaultdict[Hashable, list[_Winner]] = defaultdict(list)


class Trials:
    """The tilings of one stage. Operands go by their place, so stages of one shape share them."""

    def __init__(self, stage: Stage, residents: Residents, npu: Npu, notebook: Notebook) -> None:
        self.layout = cache(partial(Layout, stage, residents=residents, npu=npu))
        self.labels = [stage.tasks[number].label(use) for number, use in stage.uses]
        self.shape = (*map(self.labels.index, self.labels), *_shape(stage, residents))
        self.known, self.winners = notebook.trials[self.shape], notebook.winners

    def bytes(self, tiling: Tiling) -> int:
        return self._trial(tiling).bytes

    def winner(self, asked: Hashable, room: int, search: Callable[[], Tiling]) -> Tiling:
        """What `search` finds, or found for a stage of this shape that was `asked` the same.

        A winner in a larger room is one in this room too, if it fits.
        """
        known = self.winners[self.shape, asked]
        found = next((w for w in known if room == w.room or w.bytes <= room < w.room), None)
        if found is None:
            tiling = search()
            known.append(found := _Winner(tiling, self.labels, self.bytes(tiling), room))
        tiling, ours = found.tiling, dict(zip(found.labels, self.labels, strict=True))
        return replace(tiling, buffering=frozenset((ours[at], how) for at, how in tiling.buffering))

    def cost(self, tiling: Tiling, head_start: float) -> StageCost:
        trial = self._trial(tiling)
        if min(head_start, trial.useful_start) not in trial.costs:
            model = StageModel(self.layout(tiling), head_start)
            trial.useful_start = model.useful_start
            trial.costs[min(head_start, trial.useful_start)] = model.cost()
        return trial.costs[min(head_start, trial.useful_start)]

    def _trial(self, tiling: Tiling) -> _Trial:
        asked = frozenset((self.labels.index(label), each) for label, each in tiling.buffering)
        key = (tiling.tile, tiling.order, tiling.buffers, asked, tiling.compute_at)
        if (trial := self.known.get(key)) is None:
            trial = self.known[key] = _Trial(self.layout(tiling).bytes)
        return trial


def _shape(stage: Stage, residents: Residents) -> Iterator[Hashable]:
    """All that a layout and its cost depend on. Names and the values of constants are left out."""
    buffers: dict[Buffer, int] = {}
    yield stage.arrays, len(stage.tables)
    for task in stage.tasks:
        yield sides(task, False) if task.unit == Unit.MATRIX else task.main.nest.is_copy
        for part in task.parts:
            nest, table = part.nest, part.settings.table if part.settings else ()
            yield part.unit, nest.bounds, nest.reduced, tuple(nest.accumulators), part.picks
            yield tuple(part.limits)
            yield len(table), tuple(nest.kernel.nodes[n].type for n in nest.kernel.results)
            yield tuple(operand.access for operand in (*nest.inputs, *nest.outputs))
        for use in task.uses:
            buffer = use.buffer
            yield use.part, use.role, use.number, buffers.setdefault(buffer, len(buffers))
            yield buffer.item, buffer.size, buffer.row, buffer.repeats, buffer.data is None
            yield buffer.given_on_chip, residents.get(buffer)
