"""How long gates take, in levels of 0.1 ns in the osu018 library."""

from dataclasses import dataclass, replace
from math import log2
from typing import NamedTuple

AIM = 0.88  # Stages are cut to this share of the target, which leaves room for the model's error.
SHORTEST = 20  # Below this target, more stages would add registers and hardly any speed.
STRETCHED_GATE = 1.65  # A gate on a path that the mapper has let grow takes so many levels.


@dataclass(frozen=True)
class Delays:
    """`scripts/measure pe_delays` fits and checks these. A `_step` is paid for each doubling.

    Gates, comparisons and reductions are set above their fit. They are quick alone, but the mapper
    counts gates, and lets all other paths of the NPU grow to as many as the longest has.
    """

    register: float = 4.01  # This is clock-to-Q and set-up.
    enable: float = 0.87
    load_step: float = 0.37
    gate: float = 0.55
    xor: float = 1.23
    mux: float = 0.99
    row: float = 2.27  # This is one level of the full adders inside a `+` or `*`.
    times_step: float = 1.52  # This is the wiring inside a `*`.
    add: float = 0.32
    add_step: float = 2.27
    increment_step: float = 1.81
    compare_step: float = 1.6
    reduce_step: float = 0.55
    table_step: float = 1.09

    def fan_out(self, loads: int) -> float:
        return self.load_step * log2(max(loads, 1))

    def adder(self, width: int) -> float:
        return self.add + self.add_step * log2(width)

    def rows(self, count: int) -> float:
        """The full adders that turn `count` rows into two."""
        return self.row + self.rows(count - count // 3) if count > 2 else 0

    def multiplier(self, rows: int, width: int) -> float:
        return self.times_step * log2(width) + self.rows(rows) + self.adder(width)

    def shifter(self, steps: int) -> float:
        return steps * (self.mux + self.fan_out(2))

    def overhead(self, enabled: bool) -> float:
        return self.register + self.enable * enabled

    def stretched(self) -> "Delays":
        """The table for a lane of floats, which prices a multiplier's tree by its count of gates.

        A tree has the most gates for its delay. Among a float lane's dozens of stages, the deepest
        tree would let a divider or a normaliser grow to as many gates, and theirs are slower.
        """
        return replace(self, xor=STRETCHED_GATE, row=2 * STRETCHED_GATE)


DELAYS = Delays()


class Margins(NamedTuple):
    """The levels of other logic that share a stage with a PE's ports."""

    before: float = 0  # These lie between a register and the streams.
    after: float = 0  # These lie between the results and a register.
    settings: float = 7  # These lie before the switches and scalars, which every stage reads.


VECTOR_MARGINS = Margins(before=17, after=6)  # The streamers were measured to need these.


def logic_levels(depth: int, enabled: bool = False) -> float:
    """The levels that a delay target leaves between two registers. Only lanes have enables."""
    return AIM * max(depth, SHORTEST) - DELAYS.overhead(enabled)
