"""Chooses the stages, residents and tiles of a sequence of tasks, so that all of them fit."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from npu_compile.dialects.base import (
    source_location,
)
from npu_compile.npu.plan.array_cost import engine_cycles, fastest_of, shuffled_results
from npu_compile.npu.plan.chains import chains
from npu_compile.npu.plan.combine import fill_only_borders, forward_first_values, hand_over
from npu_compile.npu.plan.layout import Layout, Residents
from npu_compile.npu.plan.limited import mostly_unused
from npu_compile.npu.plan.memory import (
    Addresses,
    choose_addresses,
    choose_residents,
    lifetimes,
    padded_bytes,
    resident_bytes,
    without_copies_on_chip,
)
from npu_compile.npu.plan.moves import write_through
from npu_compile.npu.plan.nibbles import in_nibbles
from npu_compile.npu.plan.pins import (
    allowed_arrays,
    operand_choices,
    pinned_residents,
    pins_of,
)
from npu_compile.npu.plan.planes import in_planes
from npu_compile.npu.plan.prefetch import (
    EarlyLoad,
    early_loads,
    is_bound_by_weights,
    rooms_for_rings,
    weight_bytes,
    widened,
)
from npu_compile.npu.plan.rewrites import in_partial_results, on_a_diagonal
from npu_compile.npu.plan.shared import SharedConstants
from npu_compile.npu.plan.stages import Stage, with_producer
from npu_compile.npu.plan.tasks import Buffer, Task
from npu_compile.npu.plan.tile_search import TOO_LARGE, Pins, StagePlan, TileSearch
from npu_compile.npu.plan.trials import Notebook, Trials
from npu_compile.npu.plan.unrolling import unrolled
from npu_compile.npu.schedule import Choices, Schedule
from npu_compile.support.errors import CompileError, in_units
from npu_compile.support.units import Unit
from npu_compile.target.description import Npu

MOST_TASKS = 12  # A stage has no more, since the core sets each up again for every tile.
SHRINK = 0.8  # The rings' share of the free room falls by this factor when packing fails.
PREFETCH = 2  # Fetching a first tile early takes the room of its whole ring, of so many tiles.
LEAST_SHARE = 0.3  # Below this share, something else has to give.
FOR_SHORT_RUNS = 1.25  # The longest run of a limited task may be so much slower for their sake.
FILLS = (0.95, 0.85, 0.7)  # Loads that come early fill so much of the room, if that can be packed.

# Says whether a joined stage is better than its producer and its consumer apart.
Pays = Callable[[Stage, Stage, Stage], bool]
Planned = tuple[list[StagePlan], Addresses, list[EarlyLoad]]


class Planner:
    """Plans a sequence of tasks that has `room` bytes of the scratchpad to itself."""

    def __init__(
        self, npu: Npu, schedule: Schedule, room: int, quick: bool, notebook: Notebook
    ) -> None:
        self.npu, self.schedule, self.room, self.quick = npu, schedule, room, quick
        self.users: dict[Buffer, list[Task]] = {}
        self.chained: set[Task] = set()  # These share a stage in place of a hand-over.
        self.evicted: set[Buffer] = set()  # These left too little room when they were resident.
        self.apart: set[Task] = set()  # These did not fit inside their consumers.
        self.notebook = notebook

    def plan(self, tasks: list[Task], shared: SharedConstants) -> Planned:
        """Plans for speed, and gives up one thing at a time until everything fits.

        The loop ends because each round that fails uses up something finite: it shrinks `share`
        towards LEAST_SHARE, or `_make_room` adds a buffer to `evicted` or a task to `apart`.
        When nothing is left to give up, `_make_room` refuses the program.
        """
        tasks = self._rewritten(tasks, shared)
        self.users = _users(tasks)
        alone = [self._stage(task) for task in tasks]
        share = 1.0
        while True:
            stages, residents = self._stages_and_residents(alone)
            plans = self._tiled(stages, residents, share)
            layouts = [plan.layout for plan in plans]
            if not plans[-1].works:
                self._make_room(layouts[-1], stages)
            elif not self.quick and (in_the_way := self._in_the_way(plans)):
                self.evicted |= in_the_way
            elif (addresses := choose_addresses(layouts, self.room, {})) is not None:
                return self._prefetching(plans) or (plans, addresses, [])
            elif share > LEAST_SHARE:  # Each stage fits, but packing them all leaves gaps.
                share *= SHRINK
            else:
                self._make_room(max(reversed(layouts), key=lambda layout: layout.bytes), stages)

    def _prefetching(self, plans: list[StagePlan]) -> Planned | None:
        """The plan with weights that arrive ahead of their stages, if they bound its time."""
        if not is_bound_by_weights(plans, self.room):
            return None
        rooms = rooms_for_rings([plan.layout for plan in plans], self.room)
        plans = list(map(self._with_wide_tiles, plans, rooms))
        layouts = [plan.layout for plan in plans]
        for fill in FILLS:
            loads, starts = early_loads(layouts, int(fill * self.room))
            if (addresses := choose_addresses(layouts, self.room, starts)) is not None:
                return plans, addresses, loads
        return None

    def _with_wide_tiles(self, plan: StagePlan, room: int) -> StagePlan:
        stage, residents = plan.layout.stage, plan.layout.residents
        if not weight_bytes(plan.layout) or not (plan.layout.loops or plan.layout.bytes > room):
            return plan
        if plan.layout.bytes > room > 0:
            smaller = self._search(stage, residents, room, 0)
            plan = smaller if smaller.score < 1.1 * plan.score else plan
        pins, trials = (
            pins_of(self.schedule, stage),
            Trials(stage, residents, self.npu, self.notebook),
        )
        asked = repr(pins), plan.layout.tiling.tile, plan.layout.tiling.order
        tiling = trials.winner(asked, room, partial(widened, plan.layout, pins, room))
        return replace(plan, layout=trials.layout(tiling), cost=trials.cost(tiling, math.inf))

    def _rewritten(self, tasks: list[Task], shared: SharedConstants) -> list[Task]:
        def asked(task: Task) -> Choices:
            return self.schedule.of(task.name)

        tasks = forward_first_values(tasks)
        tasks = in_planes(tasks, self.npu.dma.lanes)
        tasks = [on_a_diagonal(task, self.npu, asked(task).named_loops) for task in tasks]
        tasks = [
            shared.where_they_lie(in_nibbles(unrolled(made, self.npu), self.npu))
            for task in tasks
            for made in in_partial_results(task, self.npu, lambda t: asked(t).partial_results)
        ]
        tasks = self._with_chains(tasks)
        tasks = self._handed_over(tasks)
        for task in tasks:
            if asked(task).handover and len(task.parts) == 1:
                cause = "asks for a hand-over, which needs one elementwise reader of a contraction"
                raise self.schedule.refusal(task.name, cause)
            if (asked(task).partial_results or 1) > max(1, task.main.shares):
                cause = (
                    "asks for partial results, which need a long, associative reduction on lanes"
                )
                raise self.schedule.refusal(task.name, cause)
        return fill_only_borders(write_through(tasks, self.npu), self.npu)

    def _handed_over(self, tasks: list[Task]) -> list[Task]:
        def allowed(task: Task, user: Task) -> bool:
            free = self.chained.isdisjoint((task, user))
            asked = self.schedule.of(task.name).handover
            # An epilogue has its contraction's loops on the lanes, and could not follow `array`.
            return free and (self.schedule.of(user.name).array is None if asked is None else asked)

        return hand_over(tasks, allowed) if self.npu.matrix and self.npu.matrix.handover else tasks

    def _with_chains(self, tasks: list[Task]) -> list[Task]:
        """Chooses the chains that beat a hand-over, and brings the tasks of each together."""
        waiting, users = list(tasks), _users(tasks)
        done: list[Task] = []
        while waiting:
            found = chains(waiting, users, self._stage)
            gains = {stage: self._gain(stage, tasks) for stage in found}
            best = max(reversed(gains), key=gains.__getitem__, default=None)
            last = best.tasks if best and gains[best] > 0 else (waiting[-1],)
            self.chained.update(last[:-1])
            waiting = [task for task in waiting if task not in last] if best else waiting[:-1]
            done += reversed(last)
        return done[::-1]

    def _gain(self, chain: Stage, tasks: list[Task]) -> float:
        asked = [self.schedule.of(task.name) for task in chain.tasks[:-1]]
        if all(each.inside for each in asked):
            return math.inf
        barred = any(each.inside is False or each.handover for each in asked)
        if barred or len(chain.tasks) > MOST_TASKS or any(map(self._stays_apart, chain.tasks[:-1])):
            return 0
        apart = self._handed_over(list(chain.tasks))
        self.users = _users([*apart, *(task for task in tasks if task not in chain.tasks)])
        stages = self._joined([self._stage(task) for task in apart], _always_pays)
        together, *others = (
            TileSearch(s, {}, self.npu, Pins(), self.room * 3 // 4, 0, self.notebook)
            .best(True)
            .score
            for s in (chain, *stages)
        )
        return sum(others) - together if together < TOO_LARGE else 0

    def _stage(self, task: Task) -> Stage:
        """The task alone, with its fastest choice of loops on the array."""
        options = allowed_arrays(self.schedule, task, self.npu)
        best = fastest_of([(task, a) for a in options], self.npu)[0] if len(options) > 1 else 0
        return Stage((task,), (options[best],))

    def _stages_and_residents(self, alone: Sequence[Stage]) -> tuple[list[Stage], Residents]:
        """A result avoids main memory by being resident, or by being made inside its consumer."""
        stages = self._joined(alone, _always_pays)
        stages = self._joined(stages, partial(self._saves_a_trip, self._residents(stages)))
        residents = self._residents(stages)
        return without_copies_on_chip(stages, residents, self.npu), residents

    def _residents(self, stages: Sequence[Stage]) -> Residents:
        pinned, barred = pinned_residents(self.schedule, stages)
        for stage in stages:
            barred |= {u.buffer for u in shuffled_results(stage.root, stage.arrays[-1], self.npu)}
            barred |= mostly_unused(stage.root, self.room)
        return choose_residents(stages, self.room, pinned, barred | self.evicted, self.npu)

    def _joined(self, stages: Sequence[Stage], pays: Pays) -> list[Stage]:
        """Moves each stage into the next one, where the schedule asks for that or it `pays`."""
        found: list[Stage] = []
        for stage in reversed(stages):
            inside, joined = self.schedule.of(stage.root.name).inside, None
            if found and inside is not False:
                joined = with_producer(found[-1], stage, self.users)
            consumers = joined.tasks[1:] if joined else ()
            if inside and not any(inside == p.name for task in consumers for p in task.parts):
                raise self.schedule.refusal(
                    stage.root.name,
                    f"computes it inside '{inside}', which cannot be done",
                    "that must be the next operation, and the only one that needs its results",
                )
            wanted = _in_any_case if stage.root in self.chained else pays
            if joined and (inside or (self._may_join(joined) and wanted(joined, stage, found[-1]))):
                found[-1] = joined
            else:
                found.append(stage)
        return found[::-1]

    def _may_join(self, joined: Stage) -> bool:
        for number, use in joined.relations:  # Only a tile that is loaded can keep these keys.
            asked = operand_choices(self.schedule, joined.tasks[number], use)
            if asked.reuse or asked.reuse_at or asked.transpose or asked.padding:
                return False
        return not self._stays_apart(joined.tasks[0]) and len(joined.tasks) <= MOST_TASKS

    def _stays_apart(self, producer: Task) -> bool:
        """A producer stays apart if the schedule gives it tiles, an order or a memory."""
        asked = self.schedule.of(producer.name)
        pinned = asked.tile or asked.order or any(each.memory for each in asked.operands.values())
        return bool(pinned) or producer in self.apart

    def _saves_a_trip(
        self, residents: Residents, joined: Stage, producer: Stage, consumer: Stage
    ) -> bool:
        """Whether a result would go through main memory, and joining is faster than that."""
        if all(use.buffer in residents for use in producer.root.writes):
            return False
        together, *apart = (
            self._search(s, {}, self.room // 2, 0) for s in (joined, producer, consumer)
        )
        return together.score < sum(plan.score for plan in apart)

    def _search(
        self, stage: Stage, residents: Residents, room: int, head_start: float
    ) -> StagePlan:
        if head_start >= 1:  # Rounded down, it lets repeated layers share one search.
            head_start = 1 << int(head_start).bit_length() - 1

        def best(pins: Pins) -> StagePlan:
            search = TileSearch(stage, residents, self.npu, pins, room, head_start, self.notebook)
            return search.best(self.quick)

        pins, root = pins_of(self.schedule, stage), stage.root
        plan = best(pins)
        if root.limits and not root.limits.keys() >= set(plan.layout.loops):
            # A short run takes a single tile if only the limited loops are tiled.
            whole = {n: bound for n, bound in enumerate(root.bounds) if n not in root.limits}
            other = best(replace(pins, tile=whole | pins.tile))
            return other if other.score <= FOR_SHORT_RUNS * plan.score else plan
        return plan

    def _tiled(
        self, stages: Sequence[Stage], residents: Residents, share: float
    ) -> list[StagePlan]:
        """Plans the stages in order, up to and including the first that does not fit.

        A stage's rings get `share` of the room that the residents leave, or all of it if need be.
        """
        plans: list[StagePlan] = []
        head_start = 0.0  # DMA in is idle for so long before a stage, and can fetch its constants.
        live, bus = resident_bytes(stages, residents), self.npu.transfer_bytes
        for number, (stage, taken) in enumerate(zip(stages, live, strict=True)):
            if plans and plans[-1].layout.stage.root.segment != stage.root.segment:
                head_start = 0
            plan = self._search(stage, residents, int((self.room - taken) * share), head_start)
            cost = plan.cost
            if not plan.works and share < 1:
                plan = self._search(stage, residents, self.room - taken, head_start)
            plans.append(plan)
            if not plan.works:
                break
            if stage.root.unit == Unit.DMA:
                head_start = max(0, head_start - cost.loading)
            else:
                head_start = cost.cycles - cost.loading * cost.dma_slowdowns["in"]
                spare = self.room - plan.layout.bytes - max(live[number : number + 2])
                head_start = min(head_start, max(0, spare) / PREFETCH / bus)
        return plans

    def _in_the_way(self, plans: Sequence[StagePlan]) -> set[Buffer]:
        """Residents that cost a chain more, by cramping its tiles, than their trips would take."""
        stages, residents = [plan.layout.stage for plan in plans], plans[0].layout.residents
        pinned, lives = pinned_residents(self.schedule, stages)[0], lifetimes(stages)
        found: set[Buffer] = set()
        for number, taken in enumerate(resident_bytes(stages, residents)):
            stage, cycles = stages[number], plans[number].cost.cycles
            # A contraction reads its operands many times, so their tiles would take the room back.
            kept = {
                u.buffer
                for n, u in stage.uses
                if stage.tasks[n].unit == Unit.MATRIX and (u.part, u.role) == (0, "in")
            }
            live = [b for b in residents if number in lives[b] and b not in {*pinned, *kept}]
            if not stage.leading or not live or found.intersection(live):
                continue
            largest = max(live, key=lambda buffer: buffer.size * buffer.item)
            size = padded_bytes(largest, residents[largest])
            trips = 2 * (size / self.npu.transfer_bytes + self.npu.timing.dependent_job)
            if cycles - engine_cycles(stage, self.npu) > 2 * trips:
                others = {b: padding for b, padding in residents.items() if b is not largest}
                roomy = self._search(stage, others, self.room - taken + size, 0)
                if roomy.works and cycles - roomy.cost.cycles > trips:
                    found.add(largest)
        return found

    def _make_room(self, layout: Layout, stages: Sequence[Stage]) -> None:
        """Evicts the largest resident that lives during a stage, or else cuts the stage in two."""
        stage, residents = layout.stage, layout.residents
        pinned, _ = pinned_residents(self.schedule, stages)
        lives = lifetimes(stages)
        live = [b for b in residents if stages.index(stage) in lives[b]]
        movable = [buffer for buffer in live if buffer not in pinned]
        producers = [t for t in stage.tasks[:-1] if not self.schedule.of(t.name).inside]
        if movable:
            self.evicted.add(max(movable, key=lambda buffer: buffer.size * buffer.item))
        elif producers:
            self.apart.add(producers[len(producers) // 2])
        else:
            needed = layout.bytes + sum(padded_bytes(b, residents[b]) for b in live)
            raise self._does_not_fit(stage, needed)

    def _does_not_fit(self, stage: Stage, needed: int) -> CompileError:
        task, loops = stage.root, self.npu.loops
        cause = f"needs {in_units(needed)}, but {in_units(self.room)} of the scratchpad are free"
        remedy = "use a smaller tile or fewer buffers, or raise scratchpad.kib"
        if needed <= self.room // 2:  # Room is not what it lacks.
            steps = 1 << loops.bound_bits
            cause = f"has a tile beyond the NPU's {loops.levels} loops of up to {steps} steps"
            remedy = "use a smaller tile"
        names = [part.name for each in reversed(stage.tasks) for part in each.parts]
        if scheduled := [name for name in names if name in self.schedule.ops]:
            return self.schedule.refusal(scheduled[0], cause, remedy)
        location = source_location(task.main.location)
        return CompileError(
            f"the smallest tile of '{task.name}' {cause}", location, "raise scratchpad.kib"
        )


def _users(tasks: Sequence[Task]) -> dict[Buffer, list[Task]]:
    found = defaultdict(list)
    for task in tasks:
        for use in task.uses:
            found[use.buffer].append(task)
    return found


def _in_any_case(*_: Stage) -> bool:
    return True


def _always_pays(joined: Stage, _producer: Stage, _consumer: Stage) -> bool:
    """Tasks on the vector engine take turns anyway, so only computing something twice costs."""
    return all(task.unit == Unit.VECTOR for task in joined.tasks) and not joined.recomputes()
