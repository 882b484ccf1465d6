"""A PE while it is being merged: slots that the kernels share, and what each costs."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from npu_compile.dialects.elements import storage_bits
from npu_compile.kernel.bits import ONE, ZERO, index_of, ones, source_of
from npu_compile.pe.cost import SETTING, mux_cost, streamer_cost, unit_cost
from npu_compile.pe.unit_graph import REGISTER, STREAM, UnitGraph
from npu_compile.pe.units import KINDS, Form, Need, Shape, forms

RESULT = "result"


class Load(NamedTuple):
    """What one kernel puts on a port, as masks of the port's bits."""

    length: int
    zeros: int
    ones: int
    wired: int
    legs: tuple[tuple[int, int, int], ...]  # source, how its bits line up with the port's, mask


def load_of(need: Need) -> Load:
    bits, care = need
    masks: dict[tuple[int, int], int] = {}
    for position, bit in enumerate((*bits, bits[-1])):
        if bit <= ONE:
            key = -1, bit
        elif position == len(bits) or (position and bit == bits[position - 1]):
            key = source_of(bit), index_of(bit) << 2 | 2 | bit & 1
        else:
            key = source_of(bit), index_of(bit) - position << 2 | bit & 1
        here = (-1 if position == len(bits) else 1) << position
        masks[key] = masks.get(key, 0) | here & care
    zeros, set_bits = masks.pop((-1, ZERO), 0), masks.pop((-1, ONE), 0)
    legs = tuple((*key, mask) for key, mask in masks.items() if mask)
    return Load(len(bits), zeros, set_bits, care & ~zeros & ~set_bits, legs)


@dataclass(frozen=True)
class Task:
    """Something of a kernel that needs a slot: an input, an operation or a result."""

    kind: str
    used: int  # a mask of its value's bits
    forms: tuple[Form, ...]

    @cached_property
    def loads(self) -> tuple[tuple[Load, ...], ...]:
        return tuple(tuple(map(load_of, form.needs)) for form in self.forms)

    @cached_property
    def kinds(self) -> tuple[str, ...]:
        """Of slot, for each form. A few forms borrow a unit of another kind than the task's."""
        return tuple(KINDS.get(form.mode, self.kind) for form in self.forms)

    @cached_property
    def sources(self) -> tuple[int, ...]:
        return tuple(sorted({leg[0] for load in self.loads[0] for leg in load.legs}))


Tasks = dict[int, Task]  # under the graph's node numbers; the results follow the nodes


def tasks_of(graph: UnitGraph) -> Tasks:
    tasks = {}
    for number, (node, used) in enumerate(zip(graph.nodes, graph.used_bits(), strict=True)):
        if used and node.operands:
            options = forms(node.mode, node.operands, used)
            tasks[number] = Task(KINDS[node.mode], used, tuple(options))
        elif used:
            whole = ones(len(node.value) if node.mode == STREAM else used.bit_length())
            tasks[number] = Task(node.mode, whole, (Form(node.mode, ()),))
    for number, bits in enumerate(graph.results, len(graph.nodes)):
        tasks[number] = Task(RESULT, ones(len(bits)), (Form(RESULT, (stored(bits),)),))
    return tasks


def stored(result: tuple[int, ...]) -> Need:
    """A result as the writer must get it: with zeros up to the width of its storage."""
    width = storage_bits(len(result))
    return Need(result if width == len(result) else (*result, ZERO), ones(width))


@dataclass(frozen=True)
class Placement:
    """Where one kernel is: for each of its tasks, a slot and the number of a form."""

    tasks: Tasks
    places: dict[int, tuple[int, int]]


@dataclass
class Mux:
    """The loads of all kernels on one port."""

    length: int = 0
    zeros: int = 0
    ones: int = 0
    wired: int = 0
    several: int = 0
    wires: int = 0  # how many, within the port's length
    cost: int = 0
    legs: dict[tuple[int, int], int] = field(default_factory=dict)  # by (slot, line-up)

    def shape_with(self, load: Load) -> Shape:
        zeros, set_bits = self.zeros | load.zeros, self.ones | load.ones
        varying = self.wired | load.wired | zeros & set_bits
        return Shape(max(self.length, load.length), varying, set_bits & ~varying)

    def with_load(self, load: Load, slots: Sequence[int]) -> tuple[int, int, int]:
        """(cost, wires, several) once it also carries `load`, whose legs come from `slots`."""
        span = ones(max(self.length, load.length))
        wires, several = self.wires, self.several
        if load.length > self.length:
            wires = sum((mask & span).bit_count() for mask in self.legs.values())
        for (_, line_up, mask), slot in zip(load.legs, slots, strict=True):
            new = mask & ~self.legs.get((slot, line_up), 0)
            wires += (new & span).bit_count()
            several |= new & self.wired
        wired, zeros = (self.wired | load.wired) & span, (self.zeros | load.zeros) & span
        total = mux_cost(wires, wired, several & span, zeros, (self.ones | load.ones) & span)
        return total, wires, several

    def add(self, load: Load, slots: Sequence[int]) -> None:
        self.cost, self.wires, self.several = self.with_load(load, slots)
        self.length = max(self.length, load.length)
        self.zeros |= load.zeros
        self.ones |= load.ones
        self.wired |= load.wired
        for (_, line_up, mask), slot in zip(load.legs, slots, strict=True):
            self.legs[slot, line_up] = self.legs.get((slot, line_up), 0) | mask


class Use(NamedTuple):
    task: Task
    form: int
    slots: tuple[tuple[int, ...], ...]  # for each port, the slot behind each leg


class Slot:
    """A unit or a port of the PE, with every kernel's use of it."""

    def __init__(self, kind: str, ports: int) -> None:
        self.kind = kind
        self.uses: dict[int, Use] = {}  # by kernel
        self.modes: frozenset[str] = frozenset()
        self.used = 0
        self.muxes = [Mux() for _ in range(ports)]
        self.own_cost = 0
        self.sources: set[int] = set()

    @property
    def cost(self) -> int:
        return self.own_cost + sum(mux.cost for mux in self.muxes)

    def own_cost_with(self, task: Task, form: int) -> int:
        """Its cost, without the multiplexers, once it also does `task`."""
        used = self.used | task.used
        if self.kind == REGISTER:
            return SETTING * used.bit_length()
        if self.kind in (STREAM, RESULT):
            return streamer_cost(used.bit_length())
        shapes = tuple(map(Mux.shape_with, self.muxes, task.loads[form]))
        return unit_cost(self.kind, self.modes | {task.forms[form].mode}, used, shapes)

    def add(self, kernel: int, use: Use) -> None:
        task, form, slots = self.uses[kernel] = use
        self.own_cost = self.own_cost_with(task, form)
        self.modes |= {task.forms[form].mode}
        self.used |= task.used
        for mux, load, behind in zip(self.muxes, task.loads[form], slots, strict=True):
            mux.add(load, behind)
            self.sources.update(behind)


class Fabric:
    def __init__(self) -> None:
        self.slots: dict[int, Slot] = {}
        self.placements: dict[int, Placement] = {}  # by kernel

    @property
    def cost(self) -> int:
        return sum(slot.cost for slot in self.slots.values())

    def place(self, kernel: int, placement: Placement) -> None:
        self.placements[kernel] = placement
        places = placement.places
        for number, (slot, form) in places.items():
            task = placement.tasks[number]
            behind = tuple(tuple(places[n][0] for n, *_ in load.legs) for load in task.loads[form])
            if slot not in self.slots:
                self.slots[slot] = Slot(task.kinds[form], len(behind))
            self.slots[slot].add(kernel, Use(task, form, behind))

    def remove(self, kernels: Iterable[int]) -> dict[int, Placement]:
        removed = {kernel: self.placements.pop(kernel) for kernel in kernels}
        for number in {slot for each in removed.values() for slot, _ in each.places.values()}:
            old = self.slots.pop(number)
            rebuilt = Slot(old.kind, len(old.muxes))
            for kernel, use in old.uses.items():
                if kernel not in removed:
                    rebuilt.add(kernel, use)
            if rebuilt.uses:
                self.slots[number] = rebuilt
        return removed

    def unused_numbers(self) -> Iterator[int]:
        return (number for number in range(1 << 30) if number not in self.slots)

    def ancestors(self) -> dict[int, int]:
        """For each slot, a mask of the slots that it depends on. Sources come first."""
        found: dict[int, int] = {}
        stack = sorted(self.slots, reverse=True)
        while stack:
            sources = self.slots[stack[-1]].sources
            if waiting := sorted(sources.difference(found), reverse=True):
                stack += waiting
                continue
            mask = 0
            for source in sources:
                mask |= found[source] | 1 << source
            found[stack.pop()] = mask
        return found
