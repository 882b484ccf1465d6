"""Chooses the sizes that the user left open so that they fill the part, or refuses a design."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import prod
from typing import Any, Protocol

from npu_compile.hardware.arrays.dataflow import read_dataflow
from npu_compile.soc.board import Board
from npu_compile.soc.estimate import costs, estimate
from npu_compile.soc.parts import BLOCK_RAM_BYTES, TITLES, Use
from npu_compile.support import memory_map, progress
from npu_compile.support.errors import CompileError
from npu_compile.target.architecture import Architecture, Memory
from npu_compile.target.description import Npu

_LOG = logging.getLogger(__name__)
BUS_BITS = 32
LATENCY = 7  # The DMA's first word comes from block RAM after so many cycles.
ROUTABLE = 0.95  # No design is routed that takes more of the LUTs than this.
BLOCK_RAM_FILL = 0.88  # The rest is left free, so that the scratchpad can lie near the NPU.
# Every bank's word goes to each row of the array's operands, and those wires crowd one spot.
# nextpnr routes so many pairs of a row and a bank. It may fail with 48, and stalls with 64.
MOST_CROSSINGS = 32
RAM_STEP, LEAST_RAM = 16 << 10, 32 << 10
AS_FAST = 1.02  # A smaller design is preferred if its cycles are within this factor.

SHAPES = (
    *((1, 1, 1), (2, 2, 1), (2, 2, 2), (2, 4, 2), (4, 4, 1), (4, 4, 2), (4, 4, 4), (8, 8, 1)),
    *((4, 4, 8), (4, 8, 4), (8, 8, 4), (8, 8, 8)),
)
LANES = (1, 2, 4, 8, 16, 32)
BANKS = (2, 4, 8, 16, 32, 64)


@dataclass(frozen=True)
class Design:
    architecture: Architecture
    npu: Npu
    use: Use


def for_board(architecture: Architecture, board: Board) -> Architecture:
    """Sets the keys that follow from the board."""
    quarter = board.fpga.holds.block_rams * BLOCK_RAM_BYTES // 4 // 1024
    usual = {
        "memory.bus_bits": BUS_BITS,
        "memory.latency": LATENCY,
        "pipeline.technology": "fpga",
        "scratchpad.kib": 1 << quarter.bit_length() - 1,
    }
    architecture = _with(architecture, {k: v for k, v in usual.items() if _open(architecture, k)})
    check_platform(architecture.name, architecture.memory)
    return architecture


def check_platform(name: str, memory: Memory) -> None:
    if memory.bus_bits != BUS_BITS:
        raise CompileError(
            f"a board's bus has {BUS_BITS} bits, but memory.bus_bits is {memory.bus_bits}",
            remedy="make the NPU with --board, and leave that key out",
        )
    if (
        memory.npu_base == memory_map.SIMULATOR
        or 0 <= memory.npu_base - memory_map.MAIN_MEMORY < 1 << 26
    ):
        raise CompileError(
            f"memory.npu_base is {memory.npu_base:#x}, where a board has its memory or registers",
            remedy="make the NPU with another base, or leave that key out",
        )
    if name in ("soc", "ibex"):
        message = f"an NPU named '{name}' would share its modules' names with the system"
        raise CompileError(message, remedy="give it another name")


class Race(Protocol):
    """Times the user's program on the designs that compete for the part."""

    def estimated(self, npu: Npu) -> int:
        """This is quick, but up to a fifth too low where the banks are few."""

    def modelled(self, architecture: Architecture) -> int: ...


def choose(
    architecture: Architecture,
    board: Board,
    outline: Callable[[Architecture], Npu],
    race: Race | None,
) -> Architecture:
    """Finds the designs to which nothing can be added, and takes the one that wins the `race`,
    or else the largest. If none is within the board's `fill`, it takes the smallest."""
    search = _Search(architecture, board, outline)
    with progress.step("choosing sizes for the board"):
        smallest = search.smallest()
        check_fits(smallest.npu, board, search.fpga, architecture)
        if is_crowded(smallest.npu, board):
            _LOG.warning(
                "the array has so many rows and banks that routing may not finish;"
                " lower matrix.shape or scratchpad.banks, or leave them open"
            )
        full = list(search.full(smallest)) or [smallest]
        if race is None or len(full) == 1:
            return max(full, key=lambda each: (each.use.dsps, each.use.luts)).architecture
        timed = _timed(full, race) or [(0, smallest)]
    least = min(count for count, _ in timed)
    fast = [design for count, design in timed if count <= AS_FAST * least]
    return min(fast, key=lambda each: each.use.luts).architecture


def ram_bytes(npu: Npu, board: Board) -> int:
    """Main memory takes the block RAM that the NPU leaves."""
    left = BLOCK_RAM_FILL * board.fpga.holds.block_rams - estimate(npu, board.fpga).block_rams
    size = max(LEAST_RAM, int(left * BLOCK_RAM_BYTES) // RAM_STEP * RAM_STEP)
    # Vivado rounds the depth of a 7-series memory up to a power of two, which might not fit.
    return 1 << size.bit_length() - 1 if board.fpga.family == "xc7" else size


def expected_use(npu: Npu, board: Board, fpga: bool) -> Use:
    memory = Use(block_rams=ram_bytes(npu, board) // BLOCK_RAM_BYTES)
    return estimate(npu, board.fpga, fpga) + memory


def check_fits(npu: Npu, board: Board, fpga: bool, asked: Architecture | None = None) -> None:
    """With `asked`, the keys that it leaves open are known to be at their least already."""
    use, holds, parts = expected_use(npu, board, fpga), board.fpga.holds, costs(npu, fpga)
    if not (over := _over(use, holds, ROUTABLE)):
        return
    shares = [
        (count / getattr(use, what), key) for (what, key), count in parts.items() if what in over
    ]
    keys = [key for _, key in sorted(shares, reverse=True) if key]
    keys = [key for key in dict.fromkeys(keys) if not (asked and _open(asked, key))]
    figures = (f"{getattr(use, n):,} {TITLES[n]}, of {getattr(holds, n):,}" for n in over)
    routable = f" (only {ROUTABLE:.0%} of the LUTs can be routed)" * (use.luts <= holds.luts)
    raise CompileError(
        f"the system does not fit the {board.part}: by estimate it needs {'; and '.join(figures)}"
        + routable * ("luts" in over),
        remedy=f"lower {' or '.join(keys)}, or leave {'them' if keys[1:] else 'it'} open"
        if keys
        else "even the smallest NPU for these operations is too large: use a larger part",
    )


def is_crowded(npu: Npu, board: Board) -> bool:
    if not npu.matrix or board.fpga.family != "ecp5":
        return False
    return (npu.matrix.a.rows + npu.matrix.b.rows) * npu.scratchpad.banks > MOST_CROSSINGS


def _over(use: Use, holds: Use, lut_share: float) -> list[str]:
    return [n for n, count in use if count > getattr(holds, n) * (lut_share if n == "luts" else 1)]


def _timed(designs: Sequence[Design], race: Race) -> list[tuple[int, Design]]:
    """Models only the designs that could win by their estimates."""
    estimated, timed = list[tuple[int, Design]](), list[tuple[int, Design]]()
    for design in designs:
        with suppress(CompileError):  # If no design suits the program, its compile will say why.
            estimated.append((race.estimated(design.npu), design))
    for least, design in sorted(estimated, key=lambda pair: pair[0]):
        if all(least <= AS_FAST * cycles for cycles, _ in timed):
            with suppress(CompileError):
                timed.append((race.modelled(design.architecture), design))
    return timed


class _Search:
    def __init__(
        self, architecture: Architecture, board: Board, outline: Callable[[Architecture], Npu]
    ) -> None:
        self.architecture, self.board, self.outline = architecture, board, outline
        self.fpga = architecture.pipeline.technology == "fpga"
        dataflow = read_dataflow(architecture.matrix.dataflow)
        flat = [[n if dataflow.in_space(axis) else 1 for axis, n in enumerate(s)] for s in SHAPES]
        shapes = dict.fromkeys("x".join(map(str, each)) for each in sorted(flat, key=prod))
        self.shapes = self._values("matrix.shape", list(shapes))
        self.lanes = self._values("vector.lanes", LANES)

    def smallest(self) -> Design:
        """The user's own keys may rule out the smallest arrays."""
        for shape in self.shapes[:-1]:
            with suppress(CompileError):
                return next(self._by_banks(shape, self.lanes[0]))
        return next(self._by_banks(self.shapes[-1], self.lanes[0]))

    def full(self, smallest: Design) -> Iterator[Design]:
        """Tries the largest array that fits, and those with at least half of its MACs."""
        shapes = self.shapes if smallest.npu.matrix else self.shapes[:1]
        lanes = self.lanes if smallest.npu.vector else self.lanes[:1]
        most, may_crowd = 0, is_crowded(smallest.npu, self.board)  # The user has chosen that.
        for shape in reversed(shapes):
            if 2 * _macs(shape) < most:
                return
            fitting: list[Design] = []  # They have ever more lanes, and ever fewer banks.
            for count in lanes:
                if not (design := self._most_banks(shape, count, may_crowd)):
                    break
                banks = design.npu.scratchpad.banks
                fitting = [*(d for d in fitting if d.npu.scratchpad.banks > banks), design]
            yield from fitting
            most = most or _macs(shape) * bool(fitting)

    def _most_banks(self, shape: str, lanes: int, may_crowd: bool) -> Design | None:
        best = None
        with suppress(CompileError):
            for design in self._by_banks(shape, lanes):
                over = _over(design.use, self.board.fpga.holds, self.board.fill / 100)
                if over or (is_crowded(design.npu, self.board) and not may_crowd):
                    break
                best = design
        return best

    def _by_banks(self, shape: str, lanes: int) -> Iterator[Design]:
        """Goes from the fewest banks that the ports allow to as many as they can use."""
        keys: dict[str, Any] = {"matrix.shape": shape, "vector.lanes": lanes}
        roomy = self._design(keys)
        for banks in BANKS if _open(self.architecture, "scratchpad.banks") else ():
            if banks < roomy.npu.scratchpad.banks:
                with suppress(CompileError):
                    yield self._design(keys | {"scratchpad.banks": banks})
        yield roomy

    def _design(self, keys: dict[str, Any]) -> Design:
        npu = self.outline(architecture := _with(self.architecture, keys))
        return Design(architecture, npu, expected_use(npu, self.board, self.fpga))

    def _values(self, key: str, usual: Sequence[Any]) -> Sequence[Any]:
        section, name = key.split(".")
        fixed = getattr(getattr(self.architecture, section), name)
        return usual if _open(self.architecture, key) else [fixed]


def _macs(shape: str | None) -> int:
    return prod(map(int, shape.split("x"))) if shape else 0


def _open(architecture: Architecture, key: str) -> bool:
    section, name = key.split(".")
    part = getattr(architecture, section)
    return name not in part.model_fields_set or getattr(part, name) is None


def _with(architecture: Architecture, keys: dict[str, Any]) -> Architecture:
    for key, value in keys.items():
        section, name = key.split(".")
        part = getattr(architecture, section).model_copy(update={name: value})
        architecture = architecture.model_copy(update={section: part})
    return architecture
