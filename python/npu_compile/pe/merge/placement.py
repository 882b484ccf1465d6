"""The cheapest ways to add one kernel to a fabric: a beam search over its tasks' slots.

A kernel uses a slot once at most, so the cost of each of its choices is independent of the rest.
"""

from collections.abc import Iterator
from typing import NamedTuple

from npu_compile.pe.merge.draft import RESULT, Fabric, Placement, Slot, Tasks
from npu_compile.pe.unit_graph import STREAM

HEAVY = 1500  # a task this costly is placed first, so that no cheap one stands in its way

Ports = dict[int, list[tuple[int, tuple[int, ...]]]]  # by form: (port, the steps of its legs)


class Plan:
    """The order in which a kernel's tasks are placed, and what can be priced at each step."""

    def __init__(self, tasks: Tasks, fixed_streams: bool) -> None:
        self.tasks = tasks
        self.alone = {n: empty_slot(tasks, n).own_cost_with(task, 0) for n, task in tasks.items()}
        self.pinned = {n for n in tasks if fixed_streams and tasks[n].kind == STREAM}
        self.order = self._order()
        self.step = {number: step for step, number in enumerate(self.order)}
        above: dict[int, set[int]] = {}
        for number, task in tasks.items():
            above[number] = {n for source in task.sources for n in (source, *above[source])}
        # Among the tasks placed before each: those that feed it, and those that it feeds.
        earlier = [list(enumerate(self.order[:step])) for step in range(len(tasks))]
        pairs = list(zip(self.order, earlier, strict=True))
        self.feeding = [[s for s, n in placed if n in above[number]] for number, placed in pairs]
        self.fed = [[s for s, n in placed if number in above[n]] for number, placed in pairs]
        self.due = self._due()

    def _order(self) -> list[int]:
        """Costly units first; then always the task most tied to those already placed."""
        tasks = self.tasks
        weight = {
            n: self.alone[n] * bool(tasks[n].sources and tasks[n].kind != RESULT) for n in tasks
        }
        neighbours = {n: [*task.sources] for n, task in tasks.items()}
        for number, task in tasks.items():
            for source in task.sources:
                neighbours[source].append(number)
        ties = dict.fromkeys(tasks, 0)
        order: list[int] = []
        while ties:
            order.append(max(ties, key=lambda n: (weight[n] > HEAVY, ties[n], weight[n])))
            del ties[order[-1]]
            for neighbour in set(neighbours[order[-1]]) & ties.keys():
                ties[neighbour] += 1
        return order

    def _due(self) -> list[dict[int, Ports]]:
        """For each step, the ports whose last end it places, under their own task's step."""
        due: list[dict[int, Ports]] = [{} for _ in self.order]
        for owner, number in enumerate(self.order):
            for form, loads in enumerate(self.tasks[number].loads):
                for port, load in enumerate(loads):
                    steps = tuple(self.step[source] for source, *_ in load.legs)
                    owners = due[max(owner, *steps, 0)]
                    owners.setdefault(owner, {}).setdefault(form, []).append((port, steps))
        return due


def empty_slot(tasks: Tasks, number: int) -> Slot:
    return Slot(tasks[number].kind, len(tasks[number].loads[0]))


class Partial(NamedTuple):
    cost: int
    slots: tuple[int, ...]  # by step
    forms: tuple[int, ...]
    ancestors: tuple[int, ...]  # of each slot taken, with this kernel's wires added


class Placer:
    def __init__(self, fabric: Fabric, plan: Plan) -> None:
        self.plan = plan
        self.slots = dict(fabric.slots)
        self.ancestors = fabric.ancestors()
        self.work = 0
        self._mux_costs: dict[tuple[int, ...], int] = {}
        # Slots 0 and 1 are kept for fixed streams.
        fresh = (number for number in fabric.unused_numbers() if number > 1)
        self.options = [self._options(number, fabric, fresh) for number in plan.order]

    def _options(
        self, number: int, fabric: Fabric, fresh: Iterator[int]
    ) -> list[tuple[int, int, int]]:
        """(cost without multiplexers, slot, form), the cheapest first."""
        task = self.plan.tasks[number]
        if number in self.plan.pinned:
            candidates = [number]
        else:
            candidates = [n for n, slot in sorted(fabric.slots.items()) if slot.kind in task.kinds]
            candidates.append(next(fresh))
        self.slots.setdefault(candidates[-1], empty_slot(self.plan.tasks, number))
        options = sorted(
            (self.slots[n].own_cost_with(task, form) - self.slots[n].own_cost, n, form)
            for n in candidates
            for form, kind in enumerate(task.kinds)
            if kind == self.slots[n].kind
        )
        self.work += 3 * len(options)
        return options

    def placements(self, width: int, bound: float) -> list[tuple[int, Placement]]:
        """Up to `width` placements that add less than `bound`, with what they add."""
        beam = [Partial(0, (), (), ())]
        least = [options[0][0] for options in self.options]
        for step in range(len(least)):
            beam = self._advance(beam, step, width, bound - sum(least[step + 1 :]))
        order, tasks = self.plan.order, self.plan.tasks
        return [
            (p.cost, Placement(tasks, {n: (p.slots[s], p.forms[s]) for s, n in enumerate(order)}))
            for p in beam
        ]

    def _advance(self, beam: list[Partial], step: int, width: int, bound: float) -> list[Partial]:
        children = []
        for parent, partial in enumerate(beam):
            for own, slot, form in self.options[step]:
                if partial.cost + own >= bound:
                    break
                if slot not in partial.slots:
                    muxes = self._muxes(step, (*partial.slots, slot), (*partial.forms, form))
                    children.append((partial.cost + own + muxes, parent, slot, form))
        self.work += len(children)
        survivors: list[Partial] = []
        for total, parent, slot, form in sorted(children):
            if total >= bound or len(survivors) == width:
                break
            partial = beam[parent]
            if (ancestors := self._linked(partial, step, slot)) is not None:
                slots, forms = (*partial.slots, slot), (*partial.forms, form)
                survivors.append(Partial(total, slots, forms, ancestors))
        return survivors

    def _muxes(self, step: int, slots: tuple[int, ...], forms: tuple[int, ...]) -> int:
        total = 0
        for owner, ports in self.plan.due[step].items():
            slot, form = slots[owner], forms[owner]
            for port, steps in ports.get(form, ()):
                key = (owner, slot, form, port, *[slots[s] for s in steps])
                if (added := self._mux_costs.get(key)) is None:
                    mux = self.slots[slot].muxes[port]
                    load = self.plan.tasks[self.plan.order[owner]].loads[form][port]
                    added = self._mux_costs[key] = mux.with_load(load, key[4:])[0] - mux.cost
                total += added
        return total

    def _linked(self, partial: Partial, step: int, slot: int) -> tuple[int, ...] | None:
        """The ancestors once this step's task takes `slot`, or None if that closes a loop."""
        mine = self.ancestors.get(slot, 0)
        for earlier in self.plan.feeding[step]:
            mine |= 1 << partial.slots[earlier]
        for other, theirs in zip(partial.slots, partial.ancestors, strict=True):
            if mine >> other & 1:
                mine |= theirs
        fed = sum(1 << partial.slots[later] for later in self.plan.fed[step])
        below = fed | 1 << slot
        if mine & below:
            return None
        updated = (
            theirs | mine | 1 << slot if (theirs | 1 << other) & below else theirs
            for other, theirs in zip(partial.slots, partial.ancestors, strict=True)
        )
        return (*updated, mine)
