"""The part of a PE that a setting of its switches puts to use."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from npu_compile.kernel.bits import CONSTANT, ONE, Bits, index_of, ones, source_of, value_of
from npu_compile.kernel.operations import bit_width
from npu_compile.pe.datapath import MODE, OUTPUTS, Choice, Datapath, Supported
from npu_compile.pe.units import Need, needs

Wire = tuple[int, Choice]  # A source, or CONSTANT, reaches an operand or a result.


@dataclass(frozen=True)
class Route:
    modes: frozenset[tuple[int, str]]  # Each unit in use has its mode here.
    wires: frozenset[Wire]


def route_of(datapath: Datapath, supported: Supported) -> Route:
    kernel, mapping = supported.kernel, supported.mapping
    bits = [bit_width(kernel.nodes[node].type) for node in kernel.results]
    return route(datapath, mapping.switches, dict(zip(mapping.results, bits, strict=True)))


def options_in(datapath: Datapath, switches: int) -> list[int]:
    """The inverse of `Datapath.switch_value`."""
    options = []
    for bits in datapath.switches:
        options.append((switches & ones(bits)).bit_length())
        switches >>= bits
    return options


def route(datapath: Datapath, options: Sequence[int], results: Mapping[int, int]) -> Route:
    """Works back from the result ports. `results` says how many bits of each are used.

    It goes bit by bit, since merging fills the bits that a kernel ignores from other kernels'
    wires, and those would bring in units that it has no use for.
    """
    chosen = dict(zip(datapath.choices, options, strict=True))
    used: defaultdict[int, int] = defaultdict(int)  # Each source has a mask of its bits.
    wires: set[Wire] = set()
    modes: set[tuple[int, str]] = set()

    def follow(choice: Choice, need: Need) -> None:
        bits = [bit for place, bit in enumerate(need.bits) if need.care >> place & 1]
        for bit in (bit for bit in bits if bit > ONE):
            used[source_of(bit)] |= 1 << index_of(bit)
        sources = {source_of(bit) for bit in bits}
        wires.update((source, choice) for source in sources - {CONSTANT} or sources)

    for port, width in results.items():
        wiring = datapath.outputs[port][chosen.get((OUTPUTS, port), 0)]
        follow((OUTPUTS, port), Need(wiring, ones(width)))
    for number, unit in reversed(list(enumerate(datapath.units))):
        if mask := used[datapath.first_unit + number]:
            mode = unit.modes[chosen.get((number, MODE), 0)]
            modes.add((number, mode))
            operands = tuple(p[chosen.get((number, k), 0)] for k, p in enumerate(unit.operands))
            for k, need in enumerate(needs(mode, operands, mask)):
                if k != _passed_over(mode, operands):
                    follow((number, k), need)
    return Route(frozenset(modes), frozenset(wires))


def _passed_over(mode: str, operands: Sequence[Bits]) -> int | None:
    """The operand that a selector with a fixed condition never takes."""
    condition = value_of(operands[0]) if mode == "select" else None
    return None if condition is None else 2 if condition else 1
