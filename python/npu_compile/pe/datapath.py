"""A programmable PE as plain data, and the settings that make it compute one kernel."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator

from npu_compile.dialects.elements import storage_bits
from npu_compile.kernel import notation
from npu_compile.kernel.bits import ONE, Bits, index_of, source_of
from npu_compile.kernel.canonical import Canonical, canonical
from npu_compile.kernel.kernel import Kernel
from npu_compile.kernel.lookups import MOST_ENTRIES, MOST_ENTRY_BITS, TableSize
from npu_compile.kernel.operations import PORT_BITS, bit_width
from npu_compile.pe.units import KINDS, SCALARS


@dataclass(frozen=True)
class Argument:
    """A port carries this input of the kernel."""

    number: int


@dataclass(frozen=True)
class Literal:
    """A port carries a constant."""

    bits: int


Feed = Argument | Literal | None  # An unused port has None.


def _from_text(parse: Callable[[str], Any], kind: type) -> PlainValidator:
    def read(value: object) -> Any:
        if isinstance(value, str):
            return parse(value)
        if isinstance(value, kind):
            return value
        raise ValueError("expected a string")

    return PlainValidator(read)


def _parse_numbers(text: str) -> tuple[int, ...]:
    return tuple(map(int, text.split()))


Wiring = Annotated[
    Bits, _from_text(notation.parse_wiring, tuple), PlainSerializer(notation.wiring_text)
]
Body = Annotated[
    Kernel, _from_text(notation.parse_kernel, Kernel), PlainSerializer(notation.kernel_text)
]
Numbers = Annotated[
    tuple[int, ...],
    _from_text(_parse_numbers, tuple),
    PlainSerializer(lambda numbers: " ".join(map(str, numbers)), str),
]

# The wirings, all of one width, that an operand or a result can be switched to. Their sources
# are numbered through the streams, then the registers, then the units.
Port = tuple[Wiring, ...]


@dataclass(frozen=True)
class ArithmeticUnit:
    width: int
    modes: tuple[str, ...]
    operands: tuple[Port, ...]

    @property
    def kind(self) -> str:
        return KINDS[self.modes[0]]


@dataclass(frozen=True)
class Mapping:
    switches: Numbers  # Each switch picks this option.
    streams: tuple[Feed, ...]
    registers: tuple[Feed, ...]
    results: Numbers  # Each of the kernel's results leaves by this output port.


@dataclass(frozen=True)
class Supported:
    """A kernel that the PE was made for. Constants that firmware sets are uniform inputs."""

    name: str
    kernel: Body
    mapping: Mapping


# A switch controls (unit, operand), (unit, MODE) or (OUTPUTS, port).
Choice = tuple[int, int]
MODE = OUTPUTS = -1


@dataclass(frozen=True)
class Datapath:
    streams: tuple[int, ...]  # Streamers feed inputs of these widths.
    registers: tuple[int, ...]  # Firmware sets inputs of these widths once for a job.
    units: tuple[ArithmeticUnit, ...]  # Each reads only earlier ones, so there is no loop.
    outputs: tuple[Port, ...]
    kernels: tuple[Supported, ...] = ()
    fixed_streams: bool = False  # Stream k can only carry a kernel's input k.

    def __post_init__(self) -> None:
        if fault := next(self._faults(), None):
            raise ValueError(fault)

    @classmethod
    def empty(cls) -> "Datapath":
        """Stands for an engine that the NPU does not have: nothing maps onto it."""
        return cls((), (), (), ())

    @property
    def results(self) -> tuple[int, ...]:
        """Gives the width of each output."""
        return tuple(len(port[0]) for port in self.outputs)

    @cached_property
    def stored_results(self) -> tuple[int, ...]:
        """Bits of the widest element that each output's writer stores."""
        widths = list(self.results)
        for each in self.kernels:
            for port, node in zip(each.mapping.results, each.kernel.results, strict=True):
                widths[port] = max(widths[port], bit_width(each.kernel.nodes[node].type))
        return tuple(map(storage_bits, widths))

    @cached_property
    def table(self) -> TableSize | None:
        """The size of the table that the look-up units read. An index has a clear sign on top."""
        if not (units := [unit for unit in self.units if unit.kind == "table"]):
            return None
        index_bits = max(len(unit.operands[0][0]) - 1 for unit in units)
        return TableSize.holding(index_bits, max(unit.width for unit in units))

    def table_read(self, kernel: Kernel, mapping: Mapping) -> TableSize | None:
        """The table without the planes that reach no result under these settings."""
        if self.table is None:
            return None
        picks = dict(zip(self.choices, mapping.switches, strict=True))
        read: dict[int, int] = {}  # Of each source, so many low bits may be read.

        def use(bits: Bits) -> None:
            for bit in set(bits):
                read[source_of(bit)] = max(read.get(source_of(bit), 0), index_of(bit) + 1)

        for k, result in zip(mapping.results, kernel.results, strict=True):
            stored = storage_bits(bit_width(kernel.nodes[result].type))
            use(self.outputs[k][picks.get((OUTPUTS, k), 0)][:stored])
        widest = 0
        for number, unit in reversed(list(enumerate(self.units))):
            if width := read.get(self.first_unit + number):
                widest = max(widest, width if unit.kind == "table" else 0)
                for k, port in enumerate(unit.operands):
                    use(port[picks.get((number, k), 0)])
        return self.table._replace(planes=-(-widest // 8))

    @cached_property
    def first_unit(self) -> int:
        """The source number of unit 0."""
        return len(self.streams) + len(self.registers)

    @cached_property
    def tried(self) -> dict[Hashable, Mapping | None]:
        """What the mapper found for each kernel and graph, since a network's layers are alike."""
        return {}

    @cached_property
    def routes(self) -> dict[Hashable, Any]:
        """The mapper's notes on which of a port's wirings can meet a need, whatever the graph."""
        return {}

    @cached_property
    def widths(self) -> tuple[int, ...]:
        """Gives the width of each source."""
        return (*self.streams, *self.registers, *(unit.width for unit in self.units))

    @property
    def unit_names(self) -> list[str]:
        kinds = [unit.kind for unit in self.units]
        return [f"{kind}{kinds[:number].count(kind)}" for number, kind in enumerate(kinds)]

    @cached_property
    def choices(self) -> dict[Choice, int]:
        """The number of options of everything that has several, in the order of the switches."""
        counts: dict[Choice, int] = {}
        for number, unit in enumerate(self.units):
            counts |= {(number, k): len(port) for k, port in enumerate(unit.operands)}
            counts[number, MODE] = len(unit.modes)
        counts |= {(OUTPUTS, k): len(port) for k, port in enumerate(self.outputs)}
        return {choice: count for choice, count in counts.items() if count > 1}

    @property
    def switches(self) -> tuple[int, ...]:
        """Bits of each switch. They are decoded: option k sets bit k - 1, and option 0 none."""
        return tuple(count - 1 for count in self.choices.values())

    @property
    def switch_bits(self) -> int:
        return sum(self.switches)

    def switch_value(self, mapping: Mapping) -> int:
        """All the switches' bits, the first switch lowest."""
        value = 0
        for bits, option in reversed(list(zip(self.switches, mapping.switches, strict=True))):
            value = value << bits | (1 << option) >> 1
        return value

    def switch_words(self, mapping: Mapping) -> tuple[int, ...]:
        value = self.switch_value(mapping)
        return tuple(value >> low & 0xFFFF_FFFF for low in range(0, self.switch_bits, 32))

    @cached_property
    def catalogue(self) -> dict[Kernel, tuple[Canonical, Mapping]]:
        """The supported kernels by their canonical form."""
        forms = [(canonical(s.kernel, self.fixed_streams), s.mapping) for s in self.kernels]
        return {form.kernel: (form, mapping) for form, mapping in reversed(forms)}

    def _faults(self) -> Iterator[str]:
        for number, unit in enumerate(self.units):
            kinds = {KINDS.get(mode) for mode in unit.modes}
            if len(kinds) != 1 or None in kinds:
                yield f"no unit has the modes {list(unit.modes)}"
            if unit.width < 1 or len(unit.operands) != SCALARS[unit.modes[0]].arity:
                yield f"unit {number} has the wrong width or number of operands"
            for port in unit.operands:
                yield from self._port_faults(port, self.first_unit + number)
        for port in self.outputs:
            yield from self._port_faults(port, len(self.widths))
        if not all(0 < n <= PORT_BITS for n in (*self.streams, *self.registers, *self.results)):
            yield f"a port must have 1 to {PORT_BITS} bits"
        largest = TableSize(MOST_ENTRIES, MOST_ENTRY_BITS // 8)
        if self.table and (self.fixed_streams or not largest.holds(self.table)):
            yield "this PE cannot have a table of that size"
        for supported in self.kernels:
            if not self._suits(supported.kernel, supported.mapping):
                yield f"the settings of '{supported.name}' do not suit the PE"

    def _port_faults(self, port: Port, sources: int) -> Iterator[str]:
        if len({len(option) for option in port}) != 1 or not port[0]:
            yield "a port's options must have one width"
        for bit in {bit for option in port for bit in option if bit > ONE}:
            if source_of(bit) >= sources or index_of(bit) >= self.widths[source_of(bit)]:
                yield f"bit {index_of(bit)} of source {source_of(bit)} is read before it is made"

    def _suits(self, kernel: Kernel, mapping: Mapping) -> bool:
        counts = list(self.choices.values())
        feeds = (*mapping.streams, *mapping.registers)
        return (
            (len(mapping.switches), len(mapping.streams), len(feeds))
            == (len(counts), len(self.streams), self.first_unit)
            and all(0 <= k < count for k, count in zip(mapping.switches, counts, strict=True))
            and all(_carries(kernel, feed, k >= len(self.streams)) for k, feed in enumerate(feeds))
            and len(set(mapping.results)) == len(mapping.results) == len(kernel.results)
            and all(0 <= port < len(self.outputs) for port in mapping.results)
        )


def _carries(kernel: Kernel, feed: Feed, is_register: bool) -> bool:
    """A supported kernel has its uniform inputs in registers, and the others on streams."""
    if isinstance(feed, Argument):
        inputs = kernel.inputs
        return 0 <= feed.number < len(inputs) and inputs[feed.number].uniform == is_register
    return feed is None or 0 <= feed.bits < 1 << PORT_BITS
