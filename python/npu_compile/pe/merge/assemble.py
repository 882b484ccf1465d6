"""Turns a finished draft into a datapath, and each kernel's binding into its settings."""

from collections.abc import Sequence

from npu_compile.kernel.bits import ZERO, Bits, ones, renumbered, resized, value_of, wire
from npu_compile.kernel.kernel import Kernel
from npu_compile.kernel.operations import PORT_BITS, bit_width
from npu_compile.pe.cost import SETTING, literals_cost
from npu_compile.pe.datapath import (
    MODE,
    OUTPUTS,
    Argument,
    ArithmeticUnit,
    Choice,
    Datapath,
    Feed,
    Literal,
    Mapping,
    Port,
)
from npu_compile.pe.merge.draft import RESULT, Demand, Draft, Slot, Tenant
from npu_compile.pe.unit_graph import REGISTER, STREAM
from npu_compile.pe.units import MODES, Form, Need

Pattern = list[int | None]  # A pattern is wiring with None where any bit will do.


class Assembler:
    def __init__(self, draft: Draft, kernels: Sequence[Kernel], fixed_streams: bool) -> None:
        self.draft, self.kernels, self.fixed_streams = draft, kernels, fixed_streams
        order = list(draft.ancestors())

        def slots(*kinds: str) -> list[int]:
            return [number for number in order if draft.slots[number].kind in kinds]

        self.streams = [0, 1] if fixed_streams else sorted(slots(STREAM))
        self.registers, self.units, self.results = slots(REGISTER), slots(*MODES), slots(RESULT)
        # These (slot, operand) pairs get a register, which holds each kernel's literal.
        self.held = {
            (number, operand): literals
            for number in self.units
            for operand in range(len(draft.slots[number].muxes))
            if (literals := _held_literals(draft.slots[number], operand))
        }
        sources = (*self.streams, *self.registers, *self.held, *self.units)
        self.sources = {slot: source for source, slot in enumerate(sources)}
        self.picks: dict[Choice, dict[int, int]] = {}  # Each kernel takes this option.

    def finish(self) -> tuple[Datapath, list[Mapping]]:
        slots = self.draft.slots
        streams = tuple(map(self._stream_width, self.streams))
        registers = tuple(slots[number].used.bit_length() for number in self.registers)
        registers += tuple(slots[number].muxes[operand].length for number, operand in self.held)
        units = tuple(self._unit(k, number) for k, number in enumerate(self.units))
        outputs = tuple(
            self._port((OUTPUTS, k), number, 0, slots[number].used.bit_length())
            for k, number in enumerate(self.results)
        )
        datapath = Datapath(streams, registers, units, outputs, (), self.fixed_streams)
        return datapath, [self._mapping(datapath, k) for k in range(len(self.kernels))]

    def _stream_width(self, slot: int) -> int:
        if self.fixed_streams:
            return max(bit_width(kernel.inputs[slot].type) for kernel in self.kernels)
        return self.draft.slots[slot].used.bit_length()

    def _unit(self, number: int, place: int) -> ArithmeticUnit:
        slot = self.draft.slots[place]
        modes = tuple(mode for mode in MODES[slot.kind] if mode in slot.modes)
        self.picks[number, MODE] = {
            kernel: modes.index(tenant.demand.forms[tenant.form].mode)
            for kernel, tenant in slot.tenants.items()
        }
        ports = (self._port((number, k), place, k, mux.length) for k, mux in enumerate(slot.muxes))
        return ArithmeticUnit(slot.used.bit_length(), modes, tuple(ports))

    def _port(self, choice: Choice, slot: int, operand: int, width: int) -> Port:
        patterns = {}
        for kernel, tenant in sorted(self.draft.slots[slot].tenants.items()):
            places = self.draft.bindings[kernel].places
            numbers = {n: self.sources.get(place[0], 0) for n, place in places.items()}
            patterns[kernel] = _pattern(
                tenant.demand.forms[tenant.form].needs[operand], numbers, width
            )
        for kernel in self.held.get((slot, operand), ()):
            patterns[kernel] = list(wire(self.sources[slot, operand], width))
        options = _options(list(patterns.values()))
        self.picks[choice] = {
            kernel: next(k for k, option in enumerate(options) if _agree(pattern, option))
            for kernel, pattern in patterns.items()
        }
        return options

    def _mapping(self, datapath: Datapath, kernel: int) -> Mapping:
        places = self.draft.bindings[kernel].places
        demands = {slot: number for number, (slot, _) in places.items()}

        def feeds(slots: list[int]) -> tuple[Feed, ...]:
            return tuple(Argument(demands[slot]) if slot in demands else None for slot in slots)

        results = sorted(
            (demands[slot], k) for k, slot in enumerate(self.results) if slot in demands
        )
        return Mapping(
            tuple(self.picks[choice].get(kernel, 0) for choice in datapath.choices),
            feeds(self.streams),
            (*feeds(self.registers), *(each.get(kernel) for each in self.held.values())),
            tuple(port for _, port in results),
        )


def _held_literals(slot: Slot, operand: int) -> dict[int, Literal]:
    """Gives each kernel's literal on this operand, if one register is smaller than their wires."""
    width = slot.muxes[operand].length
    literals = {}
    for kernel, (demand, form, _) in slot.tenants.items():
        if value := value_of(demand.forms[form].needs[operand].bits):
            literals[kernel] = Literal(value & ones(width))
    values = sorted({each.bits for each in literals.values()})
    if len(values) < 2 or width > PORT_BITS:
        return {}
    with_register = Slot(slot.kind, len(slot.muxes))
    for kernel, tenant in slot.tenants.items():
        with_register.add(
            kernel, _from_register(tenant, operand, width) if kernel in literals else tenant
        )
    smaller = with_register.cost + SETTING * width < slot.cost + literals_cost(values, width)
    return literals if smaller else {}


def _from_register(tenant: Tenant, operand: int, width: int) -> Tenant:
    mode, needs = tenant.demand.forms[tenant.form]
    form = Form(mode, (*needs[:operand], Need(wire(0, width)), *needs[operand + 1 :]))
    demand = Demand(tenant.demand.kind, tenant.demand.used, (form,))
    slots = list(tenant.slots)
    slots[operand] = (-1,) * len(demand.loads[0][operand].legs)
    return Tenant(demand, 0, tuple(slots))


def _pattern(need: Need, numbers: dict[int, int], width: int) -> Pattern:
    bits = renumbered(resized(need.bits, width), lambda node: numbers.get(node, 0))
    return [bit if need.care >> position & 1 else None for position, bit in enumerate(bits)]


def _agree(pattern: Pattern, other: Sequence[int | None]) -> bool:
    return all(a == b or a is None or b is None for a, b in zip(pattern, other, strict=True))


def _options(patterns: list[Pattern]) -> tuple[Bits, ...]:
    """Finds few wirings that serve all patterns. Zero is put first, as option 0 costs no gate."""
    merged: list[Pattern] = []
    for pattern in sorted(patterns, key=lambda each: each.count(None)):
        known = next((each for each in merged if _agree(pattern, each)), None)
        if known is None:
            merged.append(list(pattern))
        else:
            known[:] = [b if a is None else a for a, b in zip(known, pattern, strict=True)]
    # If all other options agree on a free bit, it copies them and needs no gate. Else it is zero.
    columns = [{bit for bit in column if bit is not None} for column in zip(*merged, strict=True)]
    fills = [min(column) if len(column) == 1 else ZERO for column in columns]
    options = {
        tuple(fill if bit is None else bit for bit, fill in zip(each, fills, strict=True))
        for each in merged
    }
    if len(options) > 1 and not any(fills):
        options.add((ZERO,) * len(fills))
    return tuple(sorted(options, key=lambda bits: (max(bits), bits)))
