"""Estimates a run's energy from samples of the RTL's registers.

A sample holds every register and input in two consecutive cycles. Both are put through the
netlist's gates, which shows each net that toggles between them. Glitches are not seen.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from npu_compile.hardware.silicon.logic import Logic, Numbers, Words, packed
from npu_compile.support.errors import CompileError
from npu_compile.toolchain.liberty import Floats

MAIN_MEMORY_PJ = 160  # A byte of off-chip DRAM is assumed to cost this: 20 pJ a bit.
SRAM, MAIN_MEMORY = "scratchpad SRAM", "main memory"
_BATCH = 512  # So many samples are evaluated at once, which bounds the memory.
_MOST_SURPRISES = 0.02  # Synthesis may differ from the RTL in bits that nothing uses.
_MICRO = 1e-6  # A picojoule is so many microjoules.


@dataclass(frozen=True)
class Activity:
    cycles: int  # The samples stand for so many. In any others, the NPU was at rest.
    samples: NDArray[np.uint8]  # Its axes are the sample, the two cycles and the variables' bytes.


@dataclass(frozen=True)
class BlockEnergy:
    """The figures are in microjoules."""

    name: str
    switching: float = 0  # This charges the inputs of gates.
    internal: float = 0  # This is spent inside the cells, apart from the clock's share.
    clock: float = 0
    leakage: float = 0
    accesses: float = 0  # This is modelled, and only a memory has it.

    @property
    def microjoules(self) -> float:
        return self.switching + self.internal + self.clock + self.leakage + self.accesses


@dataclass(frozen=True)
class EnergyModel:
    """Energies are in picojoules, and leakage is in nanowatts."""

    library: str
    blocks: list[str]
    variables: list[str]  # A sample holds these variables of the RTL.
    sizes: list[int]  # Each takes so many bytes.
    logic: Logic
    sources: Numbers  # These nets take their values from a sample's `bits`, perhaps `inverted`.
    bits: Numbers
    inverted: NDArray[np.bool_]
    held: Numbers  # Each row has the nets at a flip-flop's input and at its output.
    requests: Numbers  # Each of these nets asks a bank for an access.
    enables: Numbers  # Each of these opens a clock gate.
    owners: Numbers  # This and the next two have an entry for each net.
    switching: Floats
    internal: Floats
    clock: Floats  # The free clock has a row, then each gate has one, with a column for each block.
    leakage: list[float]
    sram_access: float
    sram_leakage: float

    def estimate(
        self, activity: Activity, cycles: int, period_ns: float, main_bytes: int
    ) -> list[BlockEnergy]:
        toggles, high = self.count(activity)
        clocks = np.array([cycles, *high[self.enables]]) @ self.clock * _MICRO
        switching, internal = (
            np.bincount(self.owners, toggles * prices, len(self.blocks)) * _MICRO
            for prices in (self.switching, self.internal)
        )
        leaked = cycles * period_ns * 1e-12  # A nanowatt takes so many microjoules in the run.
        blocks = [
            BlockEnergy(name, a, b, clock, leaked * leakage)
            for name, a, b, clock, leakage in zip(
                self.blocks, switching.tolist(), internal.tolist(), clocks.tolist(), self.leakage
            )
        ]
        sram = float(high[self.requests].sum()) * self.sram_access * _MICRO
        return [
            *(block for block in blocks if block.microjoules),
            BlockEnergy(SRAM, leakage=leaked * self.sram_leakage, accesses=sram),
            BlockEnergy(MAIN_MEMORY, accesses=main_bytes * MAIN_MEMORY_PJ * _MICRO),
        ]

    def count(self, activity: Activity) -> tuple[Floats, Floats]:
        """How often each net toggles in the whole run, and in how many cycles it is high."""
        (toggles, high), surprises = np.zeros((2, len(self.owners))), 0
        data, state = self.held.T
        for first in range(0, len(activity.samples), _BATCH):
            batch = activity.samples[first : first + _BATCH]
            before, after = (self._values(batch[:, cycle]) for cycle in (0, 1))
            used = packed(np.ones((1, len(batch)), bool))
            toggles += np.bitwise_count((before ^ after) & used).sum(axis=1)
            high += np.bitwise_count(before & used).sum(axis=1)
            surprises += int(np.bitwise_count((before[data] ^ after[state]) & used).sum())
        # The netlist's next state must be the RTL's, or else the samples were misread.
        if surprises > _MOST_SURPRISES * toggles[state].sum():
            raise CompileError(
                "the netlist does not behave as the RTL did",
                remedy="unless you have edited hw/, this is a bug in npu-compile; please report it",
            )
        scale = activity.cycles / max(1, len(activity.samples))
        return toggles * scale, high * scale

    def _values(self, cycles: NDArray[np.uint8]) -> Words:
        bits = (cycles[:, self.bits // 8] >> (self.bits % 8).astype(np.uint8) & 1).astype(bool)
        known = packed((bits ^ self.inverted).T)
        values = np.zeros((len(self.owners), known.shape[1]), np.uint64)
        values[self.sources] = known
        self.logic.evaluate(values)
        return values
