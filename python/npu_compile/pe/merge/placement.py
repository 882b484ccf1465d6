"""The cheapest ways to add one kernel to a draft: a beam search over its demands' slots.

Step `s` of the search gives a slot to the demand `order[s]`. A kernel takes a slot once at most, so
its choices never share wires, and their costs simply add up.
"""

from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

from npu_compile.pe.merge.draft import RESULT, Binding, Demand, Demands, Draft, Load, Slot
from npu_compile.pe.unit_graph import STREAM

HEAVY = 1500  # A demand this costly is placed first, so that no cheap one stands in its way.


class Connection(NamedTuple):
    """A port of the demand at step `owner`, and what it carries if that demand takes `form`."""

    owner: int
    form: int
    port: int
    load: Load
    sources: tuple[int, ...]  # These steps place the sources of the legs.


class Agenda:
    """The order in which a kernel's demands are placed, and what can be priced at each step."""

    def __init__(self, demands: Demands, fixed_streams: bool) -> None:
        self.demands = demands
        self.alone = {n: Slot.empty(each).own_cost_with(each, 0) for n, each in demands.items()}
        self.pinned = {n for n in demands if fixed_streams and demands[n].kind == STREAM}
        self.order = order = self._order()
        above: dict[int, set[int]] = {}
        for number, demand in demands.items():
            above[number] = {n for source in demand.sources for n in (source, *above[source])}
        # For each step, these list the earlier steps that feed it, and those that it feeds.
        steps = list(enumerate(order))
        self.feeding = [[s for s, n in steps[:step] if n in above[mine]] for step, mine in steps]
        self.fed = [[s for s, n in steps[:step] if mine in above[n]] for step, mine in steps]
        # A multiplexer can be priced once its own demand and all of its sources have slots.
        self.due: list[list[Connection]] = [[] for _ in order]
        for each in self._connections():
            self.due[max((each.owner, *each.sources))].append(each)

    def _order(self) -> list[int]:
        """Takes the costly units first, and then always the demand most tied to those taken."""
        demands = self.demands
        units = {n for n, each in demands.items() if each.sources and each.kind != RESULT}
        weight = {n: self.alone[n] if n in units else 0 for n in demands}
        ties = dict.fromkeys(demands, 0)
        order: list[int] = []
        while ties:
            taken = max(ties, key=lambda n: (weight[n] > HEAVY, ties[n], weight[n]))
            order.append(taken)
            del ties[taken]
            for n in ties:
                ties[n] += taken in demands[n].sources or n in demands[taken].sources
        return order

    def _connections(self) -> Iterator[Connection]:
        for owner, number in enumerate(self.order):
            for form, loads in enumerate(self.demands[number].loads):
                for port, load in enumerate(loads):
                    sources = tuple(self.order.index(leg.source) for leg in load.legs)
                    yield Connection(owner, form, port, load, sources)


class Partial(NamedTuple):
    """The steps taken so far. Each tuple has one entry for each of them."""

    cost: int
    slots: tuple[int, ...]
    forms: tuple[int, ...]
    ancestors: tuple[int, ...]  # Each slot depends on those in its mask, given this kernel's wires.


def _added_cost(slot: Slot, demand: Demand, form: int) -> int:
    if (price := slot.prices.get(key := (id(demand), form))) is None:
        price = slot.prices[key] = slot.own_cost_with(demand, form) - slot.own_cost
    return price


class Placer:
    def __init__(self, draft: Draft, agenda: Agenda) -> None:
        self.agenda = agenda
        self.slots = dict(draft.slots)
        self.ancestors = draft.ancestors()
        self.work = 0
        # Slots 0 and 1 are kept for fixed streams.
        fresh = (number for number in count(2) if number not in draft.slots)
        self.options = [self._options(number, draft, fresh) for number in agenda.order]

    def _options(
        self, number: int, draft: Draft, fresh: Iterator[int]
    ) -> list[tuple[int, int, int]]:
        """Lists (cost without multiplexers, slot, form) for a demand, the cheapest first."""
        demand = self.agenda.demands[number]
        if number in self.agenda.pinned:
            candidates = [number]
        else:
            candidates = [n for n, slot in sorted(draft.slots.items()) if slot.kind in demand.kinds]
            candidates.append(next(fresh))
        self.slots.setdefault(candidates[-1], Slot.empty(demand))
        options = sorted(
            (_added_cost(self.slots[n], demand, form), n, form)
            for n in candidates
            for form, kind in enumerate(demand.kinds)
            if kind == self.slots[n].kind
        )
        self.work += 3 * len(options)
        return options

    def bindings(self, width: int, bound: float) -> list[tuple[int, Binding]]:
        """Finds up to `width` bindings that add less than `bound`, each after its cost."""
        beam = [Partial(0, (), (), ())]
        least = [options[0][0] for options in self.options]  # No step can add less than this.
        for step in range(len(least)):
            beam = self._advance(beam, step, width, bound - sum(least[step + 1 :]))
        order, demands = self.agenda.order, self.agenda.demands
        return [
            (p.cost, Binding(demands, {n: (p.slots[s], p.forms[s]) for s, n in enumerate(order)}))
            for p in beam
        ]

    def _advance(self, beam: list[Partial], step: int, width: int, bound: float) -> list[Partial]:
        """Prices every option for every partial binding, and keeps the cheapest with no loop."""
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
        """Prices the multiplexers whose last end this step places."""
        total = 0
        for owner, form, port, load, sources in self.agenda.due[step]:
            if form == forms[owner]:
                behind = [slots[source] for source in sources]
                slot, key = self.slots[slots[owner]], (id(load), port, *behind)
                if (price := slot.prices.get(key)) is None:
                    mux = slot.muxes[port]
                    price = slot.prices[key] = mux.cost_with(load, behind) - mux.cost
                total += price
        return total

    def _linked(self, partial: Partial, step: int, slot: int) -> tuple[int, ...] | None:
        """Gives the ancestors once this step takes `slot`, or None if that closes a loop.

        All kernels' wires exist at once. If one kernel feeds an adder from a multiplier, another
        may not feed that multiplier from that adder, although the two never run together.
        """
        taken = list(zip(partial.slots, partial.ancestors, strict=True))
        # Above the slot lie its old ancestors, its new sources, and all that is above those.
        above = self.ancestors.get(slot, 0)
        for earlier in self.agenda.feeding[step]:
            above |= 1 << partial.slots[earlier]
        for other, ancestors in taken:
            if above & (1 << other):
                above |= ancestors
        below = (1 << slot) | sum(1 << partial.slots[each] for each in self.agenda.fed[step])
        if above & below:
            return None
        # Whatever is, or depends on, one of the slots below now depends on those above as well.
        updated = (
            ancestors | above | (1 << slot) if (ancestors | (1 << other)) & below else ancestors
            for other, ancestors in taken
        )
        return (*updated, above)
