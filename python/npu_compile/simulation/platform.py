"""What every platform that runs firmware has: a main memory that lasts, and a way to run."""

import shutil
import tempfile
import weakref
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from npu_compile.dialects.elements import Array
from npu_compile.hardware.silicon.energy import Activity
from npu_compile.support.errors import CompileError
from npu_compile.target.registers import Queue
from npu_compile.toolchain import elf

NO_LIMIT = 2**63
_SCRAMBLED_BEYOND = 1 << 20  # Under stress, so many bytes after the program's end are random too.


@dataclass(frozen=True)
class Span:
    """One job or transfer, in cycles since the call."""

    queue: Queue
    start: int
    end: int
    moving: int  # Data moved for it in so many cycles.


@dataclass(frozen=True)
class Conditions:
    seed: int = 0
    stress: bool = False
    max_cycles: int | None = None
    waves: Path | None = None
    probes: Mapping[str, int] = field(default_factory=dict)  # Each variable has so many bytes.


@dataclass(frozen=True)
class Simulated:
    cycles: int
    counters: dict[str, int]
    spans: tuple[Span, ...]
    dumps: dict[str, bytes] = field(default_factory=dict)
    activity: Activity | None = None  # These are the samples of the probes.


class Machine(ABC):
    """Runs one executable. Each run resets the core and the NPU, but main memory keeps its bytes.

    So state lasts from call to call on any platform that can write, read and run.
    """

    def __init__(self, executable: Path) -> None:
        self.executable = executable
        self.symbols = {name: at or 0 for name, at in elf.symbols(executable).items()}
        self.segments = elf.segments(executable)

    @abstractmethod
    def write(self, address: int, data: bytes) -> None: ...

    @abstractmethod
    def read(self, address: int, size: int) -> bytes: ...

    @abstractmethod
    def run(self, conditions: Conditions) -> Simulated:
        """Boots the firmware and waits for its exit. Any other ending is a `CompileError`."""

    def clear(self, conditions: Conditions) -> None:  # noqa: B027
        """Makes memory as it is at power-on, if the platform can."""

    def close(self) -> None:  # noqa: B027
        """Gives back the files or the port that it holds."""

    def load(self, conditions: Conditions) -> None:
        self.clear(conditions)
        for address, data in self.segments:
            self.write(address, data)

    def call(
        self, loads: Mapping[str, bytes], dumps: Mapping[str, int], conditions: Conditions
    ) -> Simulated:
        """Fills the symbols in `loads`, runs, and returns so many bytes of each in `dumps`."""
        if not {*loads, *dumps} <= self.symbols.keys():
            raise elf.damaged(self.executable)
        for name, data in loads.items():
            self.write(self.symbols[name], data)
        done = self.run(conditions)
        return replace(done, dumps={n: self.read(self.symbols[n], dumps[n]) for n in dumps})

    def simulate(
        self, loads: Mapping[str, bytes], dumps: Mapping[str, int], conditions: Conditions
    ) -> Simulated:
        """Loads the executable afresh, and calls it."""
        self.load(conditions)
        return self.call(loads, dumps, conditions)

    def state(self) -> bytes:
        """All that the firmware keeps from call to call."""
        start, end = self.symbols["__state_start"], self.symbols["__state_end"]
        return self.read(start, end - start)

    def put_state(self, state: bytes) -> None:
        self.write(self.symbols["__state_start"], state)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class ArrayMachine(Machine):
    """Its memories are arrays in this process."""

    regions: dict[int, Array]  # Each starts at this address. `clear` makes them.

    def write(self, address: int, data: bytes) -> None:
        if data:
            self.at(address, len(data))[:] = np.frombuffer(data, np.uint8)

    def read(self, address: int, size: int) -> bytes:
        return self.at(address, size).tobytes() if size else b""

    def at(self, address: int, size: int | None = None) -> Array:
        """Without a size, it gives the rest of the memory."""
        for base, region in self.regions.items():
            if base <= address <= base + region.size - (size or 0):
                return region[address - base :][:size]
        raise CompileError("the firmware does not fit in main memory", remedy="raise memory.mib")


class MappedMachine(ArrayMachine):
    """Its memories are files in `folder`, which the simulator's process maps too."""

    @abstractmethod
    def memories(self) -> dict[str, tuple[int, int]]:
        """Gives each file's name, with the address and the size of its memory."""

    @cached_property
    def folder(self) -> Path:
        made = tempfile.mkdtemp(prefix="npu-run-")
        self._remove = weakref.finalize(self, shutil.rmtree, made, ignore_errors=True)
        return Path(made)

    @property
    def end(self) -> int:
        """The executable uses no address from here on."""
        return max([*self.symbols.values(), *(at + len(data) for at, data in self.segments)])

    def clear(self, conditions: Conditions) -> None:
        self.regions = {
            base: np.memmap(self.folder / name, np.uint8, "w+", shape=size)
            for name, (base, size) in self.memories().items()
        }
        random = np.random.default_rng(conditions.seed % 2**64)
        for base, region in self.regions.items() if conditions.stress else ():
            used = region[: max(0, self.end - base) + _SCRAMBLED_BEYOND]
            used[:] = np.frombuffer(random.bytes(used.size), np.uint8)

    def close(self) -> None:
        if self.__dict__.pop("folder", None):
            self.regions = {}
            self._remove()
