"""A PE while it is being merged: slots that the kernels share, and what each costs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from npu_compile.dialects.elements import storage_bits
from npu_compile.kernel.bits import ONE, ZERO, index_of, ones, source_of
from npu_compile.kernel.kernel import Kernel
from npu_compile.pe.cost import SETTING, mux_cost, streamer_cost, unit_cost
from npu_compile.pe.lower import lower
from npu_compile.pe.unit_graph import REGISTER, STREAM, UnitGraph
from npu_compile.pe.units import KINDS, MODES, Form, Need, Shape, forms

RESULT = "result"


class Alignment(NamedTuple):
    """Says which bit of a source reaches bit `i` of a port. Equal alignments share their wires."""

    offset: int  # The source's bit is `offset + i`, or just `offset` if it repeats.
    repeats: bool
    inverts: bool


class Leg(NamedTuple):
    """One input of a port's multiplexer: the bits in `mask` come from the demand `source`."""

    source: int
    alignment: Alignment
    mask: int


class Load(NamedTuple):
    """What one kernel puts on a port, as masks of the port's bits.

    Another kernel may widen the port, and the sign then fills the new bits. So the mask that has
    the sign goes on for ever, as a negative number does. For example, `x << 1` of a 3-bit `x` has
    length 4, zeros 0b0001, a leg 0b1110 at offset -1, and a leg ...110000 that repeats bit 2.
    """

    length: int
    zeros: int
    ones: int
    wired: int
    legs: tuple[Leg, ...]


def load_of(need: Need) -> Load:
    bits, care = need
    constants = {ZERO: 0, ONE: 0}
    masks: dict[tuple[int, Alignment], int] = {}
    for position, bit in enumerate((*bits, bits[-1])):  # The extra bit stands for all above it.
        here = care & ((1 if position < len(bits) else -1) << position)
        if bit in constants:
            constants[bit] |= here
            continue
        repeats = position > 0 and bit == bits[position - 1]
        offset = index_of(bit) if repeats else index_of(bit) - position
        key = source_of(bit), Alignment(offset, repeats, inverts=bool(bit & 1))
        masks[key] = masks.get(key, 0) | here
    legs = tuple(Leg(*key, mask) for key, mask in masks.items() if mask)
    zeros, set_bits = constants.values()
    return Load(len(bits), zeros, set_bits, care & ~(zeros | set_bits), legs)


@dataclass(frozen=True)
class Demand:
    """An input, an operation or a result of a kernel. Each needs a slot."""

    kind: str
    used: int  # The kernel reads the bits of its value that this mask has.
    forms: tuple[Form, ...]

    @cached_property
    def loads(self) -> tuple[tuple[Load, ...], ...]:
        return tuple(tuple(map(load_of, form.needs)) for form in self.forms)

    @cached_property
    def kinds(self) -> tuple[str, ...]:
        """The kind of slot for each form. A float addition, for one, may borrow an fma."""
        return tuple(KINDS.get(form.mode, self.kind) for form in self.forms)

    @cached_property
    def sources(self) -> tuple[int, ...]:
        return tuple(sorted({leg.source for load in self.loads[0] for leg in load.legs}))


Demands = dict[int, Demand]  # The keys are the graph's node numbers; the results follow.


def demands_of(graph: UnitGraph) -> Demands:
    demands = {}
    for number, (node, used) in enumerate(zip(graph.nodes, graph.used_bits(), strict=True)):
        if used and node.operands:
            options = forms(node.mode, node.operands, used)
            demands[number] = Demand(KINDS[node.mode], used, tuple(options))
        elif used:
            whole = ones(len(node.value) if node.mode == STREAM else used.bit_length())
            demands[number] = Demand(node.mode, whole, (Form(node.mode, ()),))
    for number, bits in enumerate(graph.results, len(graph.nodes)):
        demands[number] = Demand(RESULT, ones(len(bits)), (Form(RESULT, (stored(bits),)),))
    return demands


def area_alone(kernel: Kernel) -> int:
    """Estimates the transistors of the units in a PE that does only this kernel."""
    units = (each for each in demands_of(lower(kernel)).values() if each.kind in MODES)
    return sum(Slot.empty(each).own_cost_with(each, 0) for each in units)


def stored(result: tuple[int, ...]) -> Need:
    """A result as the writer must get it: with zeros up to the width of its storage."""
    width = storage_bits(len(result))
    return Need(result if width == len(result) else (*result, ZERO), ones(width))


@dataclass(frozen=True)
class Binding:
    """Where one kernel is: for each of its demands, a slot and the number of a form."""

    demands: Demands
    places: dict[int, tuple[int, int]]


@dataclass
class Mux:
    """The loads of all kernels on one port."""

    length: int = 0
    zeros: int = 0
    ones: int = 0
    wired: int = 0
    several: int = 0  # More than one wire reaches the bits of this mask.
    wires: int = 0  # This counts the wires within the port's length.
    cost: int = 0
    legs: dict[tuple[int, Alignment], int] = field(default_factory=dict)  # Sources are slots here.

    def shape_with(self, load: Load) -> Shape:
        zeros, set_bits = self.zeros | load.zeros, self.ones | load.ones
        varying = self.wired | load.wired | zeros & set_bits
        return Shape(max(self.length, load.length), varying, set_bits & ~varying)

    def cost_with(self, load: Load, slots: Sequence[int]) -> int:
        """Prices the port as if `load` were added, with its legs from `slots`."""
        span = ones(max(self.length, load.length))
        wires, several = self.wires, self.several
        if load.length > self.length:
            wires = sum((mask & span).bit_count() for mask in self.legs.values())
        for (_, alignment, mask), slot in zip(load.legs, slots, strict=True):
            new = mask & ~self.legs.get((slot, alignment), 0)
            wires += (new & span).bit_count()
            several |= new & self.wired
        wired, zeros = (self.wired | load.wired) & span, (self.zeros | load.zeros) & span
        return mux_cost(wires, wired, several & span, zeros, (self.ones | load.ones) & span)

    def add(self, load: Load, slots: Sequence[int], priced: bool = True) -> None:
        for (_, alignment, mask), slot in zip(load.legs, slots, strict=True):
            old = self.legs.get((slot, alignment), 0)
            self.several |= mask & ~old & self.wired
            self.legs[slot, alignment] = old | mask
        self.length = max(self.length, load.length)
        self.zeros |= load.zeros
        self.ones |= load.ones
        self.wired |= load.wired
        if priced:
            span = ones(self.length)
            self.wires = sum((mask & span).bit_count() for mask in self.legs.values())
            masks = self.wired, self.several, self.zeros, self.ones
            self.cost = mux_cost(self.wires, *(mask & span for mask in masks))


class Tenant(NamedTuple):
    """The demand that one kernel has in a slot."""

    demand: Demand
    form: int
    slots: tuple[tuple[int, ...], ...]  # Each leg of each port comes from this slot.


class Slot:
    """A unit or a port of the PE, with at most one tenant from each kernel."""

    def __init__(self, kind: str, ports: int) -> None:
        self.kind = kind
        self.tenants: dict[int, Tenant] = {}  # The keys are kernels' numbers.
        self.modes: frozenset[str] = frozenset()
        self.used = 0
        self.muxes = [Mux() for _ in range(ports)]
        self.own_cost = 0
        self.sources: set[int] = set()
        self.prices: dict[tuple[int, ...], int] = {}  # A `Placer` notes here what it has priced.

    @classmethod
    def empty(cls, demand: Demand, form: int = 0) -> "Slot":
        return cls(demand.kinds[form], len(demand.loads[form]))

    @property
    def cost(self) -> int:
        return self.own_cost + sum(mux.cost for mux in self.muxes)

    def own_cost_with(self, demand: Demand, form: int) -> int:
        """Prices the slot, without its multiplexers, as if it also met `demand`."""
        used = self.used | demand.used
        if self.kind == REGISTER:
            return SETTING * used.bit_length()
        if self.kind in (STREAM, RESULT):
            return streamer_cost(used.bit_length())
        shapes = tuple(map(Mux.shape_with, self.muxes, demand.loads[form]))
        return unit_cost(self.kind, self.modes | {demand.forms[form].mode}, used, shapes)

    def add(self, kernel: int, tenant: Tenant, priced: bool = True) -> None:
        """Of several tenants that come together, only the last needs to be `priced`."""
        demand, form, slots = self.tenants[kernel] = tenant
        if priced:
            self.own_cost = self.own_cost_with(demand, form)
        self.modes |= {demand.forms[form].mode}
        self.used |= demand.used
        for mux, load, behind in zip(self.muxes, demand.loads[form], slots, strict=True):
            mux.add(load, behind, priced)
            self.sources.update(behind)

    def copy(self) -> "Slot":
        made = Slot(self.kind, 0)
        made.tenants, made.sources = dict(self.tenants), set(self.sources)
        made.modes, made.used, made.own_cost = self.modes, self.used, self.own_cost
        made.muxes = [replace(mux, legs=dict(mux.legs)) for mux in self.muxes]
        return made


class Draft:
    """Its slots never change. A search meets the same ones again and again, with their prices."""

    def __init__(self) -> None:
        self.slots: dict[int, Slot] = {}
        self.bindings: dict[int, Binding] = {}  # The keys are kernels' numbers.
        self._seen: dict[frozenset[object], Slot] = {}

    @property
    def cost(self) -> int:
        return sum(slot.cost for slot in self.slots.values())

    def place(self, kernel: int, binding: Binding) -> None:
        self.bindings[kernel] = binding
        places = binding.places
        for number, (slot, form) in places.items():
            demand = binding.demands[number]
            behind = tuple(
                tuple(places[leg.source][0] for leg in load.legs) for load in demand.loads[form]
            )
            old = self.slots.get(slot) or Slot.empty(demand, form)
            self.slots[slot] = self._with(old, {kernel: Tenant(demand, form, behind)})

    def remove(self, kernels: Iterable[int]) -> dict[int, Binding]:
        removed = {kernel: self.bindings.pop(kernel) for kernel in kernels}
        for number in {slot for each in removed.values() for slot, _ in each.places.values()}:
            old = self.slots.pop(number)
            if left := {k: tenant for k, tenant in old.tenants.items() if k not in removed}:
                self.slots[number] = self._with(Slot(old.kind, len(old.muxes)), left)
        return removed

    def _with(self, slot: Slot, more: dict[int, Tenant]) -> Slot:
        tenants = (slot.tenants | more).items()
        key = frozenset((k, id(demand), form, slots) for k, (demand, form, slots) in tenants)
        if key not in self._seen:
            self._seen[key] = slot = slot.copy()
            *others, last = more.items()
            for kernel, tenant in others:
                slot.add(kernel, tenant, priced=False)
            slot.add(*last)
        return self._seen[key]

    def ancestors(self) -> dict[int, int]:
        """Gives a mask of the slots that each slot depends on, in topological order."""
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
