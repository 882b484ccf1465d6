"""Runs an executable on a board's system, real or simulated."""

from collections.abc import Mapping
from pathlib import Path

from npu_compile.simulation.board.link import Line, Link
from npu_compile.simulation.board.serial_line import SerialLine
from npu_compile.simulation.board.simulated import SimulatedLine, simulator
from npu_compile.simulation.platform import Conditions, Machine, Simulated
from npu_compile.simulation.stops import Ending, explain
from npu_compile.soc.registers import Control, Stop
from npu_compile.soc.system import BITSTREAM, FOLDER, find_system, load_system
from npu_compile.support import memory_map, progress
from npu_compile.support.errors import CompileError, Location
from npu_compile.target.existing import load_npu
from npu_compile.target.registers import COUNTER_NAMES

LONGEST_MESSAGE = 512
FIRST_BYTES = 16  # So many bytes of the firmware are read back before each call.


class BoardMachine(Machine):
    """Without a `port`, the system runs under Verilator."""

    def __init__(self, executable: Path, folder: Path, port: str | None = None) -> None:
        super().__init__(executable)
        if not find_system(folder):
            remedy = "compile with --board NAME, or with --npu and a folder that has a board"
            raise CompileError("this folder has no board's system", Location(str(folder)), remedy)
        self._npu, self._soc, self._port = load_npu(folder), folder / FOLDER, port
        self.system = load_system(self._soc, self._npu.description.id)
        self._link: Link | None = None
        self._waves: Path | None = None

    @property
    def link(self) -> Link:
        assert self._link, "nothing is loaded"
        return self._link

    def write(self, address: int, data: bytes) -> None:
        self.link.write(address, data)

    def read(self, address: int, size: int) -> bytes:
        return self.link.read(address, size) if size else b""

    def load(self, conditions: Conditions) -> None:
        """The line is slow, so the image goes once. Firmware changes only the state in it."""
        self._check(conditions)
        if self._link:
            return
        self._link, self._waves = Link(self.open_line(conditions.waves)), conditions.waves
        try:
            self._greet()
            with progress.step("sending the firmware"):
                super().load(conditions)
        except BaseException:
            self.close()
            raise

    def call(
        self, loads: Mapping[str, bytes], dumps: Mapping[str, int], conditions: Conditions
    ) -> Simulated:
        self._check(conditions)
        if conditions.waves != self._waves:  # That takes another simulator.
            state = self.state()
            self.close()
            self.load(conditions)
            self.put_state(state)
        self._check_firmware()
        return super().call(loads, dumps, conditions)

    def run(self, conditions: Conditions) -> Simulated:
        self._set(Control.RUN, 0)
        self._set(Control.RUN, 1)
        with progress.step("running on the board" if self._port else "simulating"):
            ending = self._wait(conditions.max_cycles)
        # After these two, the core may still be waiting in the NPU's port.
        values = self._readings() if ending.stop not in ("hang", "limit") else {}
        self._set(Control.RUN, 0)
        if ending.stop != "exit" or ending.value:
            faults = self._npu.description.registers.describe_faults(values.get("fault", 0))
            raise explain(ending, faults, None)
        return Simulated(ending.cycles, {name: values[name] for name in COUNTER_NAMES}, (), {})

    def close(self) -> None:
        if self._link:
            self._link.line.close()
        self._link = None

    def _check(self, conditions: Conditions) -> None:
        if conditions.stress:
            message = "a board's system has no random stalls"
            raise CompileError(message, remedy="use --stress with --simulator rtl")
        if conditions.waves and self._port:
            raise CompileError("a board gives no waves", remedy="use --simulator soc for those")

    def open_line(self, waves: Path | None) -> Line:
        if self._port is not None:
            return SerialLine(self._port, self.system.board.serial.baud)
        program = simulator(self.system.rtl(self._npu, self._soc.parent), waves is not None)
        return SimulatedLine(program, self.system, waves)

    def _greet(self) -> None:
        (found,) = self.link.read_words(memory_map.SIMULATOR + Control.ID, 1)
        if found != self.system.id:
            raise CompileError(
                f"{self.link.line.name} has another bitstream: its id is {found:#010x},"
                f" but this folder's is {self.system.id:#010x}",
                remedy=f"load {self._soc / BITSTREAM}, or compile with --npu and that one's folder",
            )
        self._set(Control.RUN, 0)  # An interrupted run may still be writing to memory.

    def _check_firmware(self) -> None:
        """Loading a bitstream empties the block RAM, and the core would trap there for ever."""
        address, code = self.segments[0]
        if self.read(address, FIRST_BYTES) != code[:FIRST_BYTES]:
            message = "the board has lost its firmware since the last call"
            raise CompileError(message, remedy="call again, which sends it afresh")

    def _set(self, register: Control, value: int) -> None:
        self.link.write_word(memory_map.SIMULATOR + register, value)

    def _status(self) -> dict[Control, int]:
        words = self.link.read_words(memory_map.SIMULATOR + Control.ID, len(Control))
        return dict(zip(Control, words, strict=True))

    def _wait(self, max_cycles: int | None) -> Ending:
        """`STOP` is read before the figures, so they are final if it is set."""
        while True:
            status = self._status()
            if not status[Control.RUN]:
                remedy = "check its power, and that no other program uses the port"
                raise CompileError("the board was reset during the run", remedy=remedy)
            cycles = status[Control.CYCLES_HIGH] << 32 | status[Control.CYCLES]
            over = max_cycles is not None and cycles > max_cycles
            if over or status[Control.STOP]:
                break
            self.link.line.idle()
        stop = "limit" if over else Stop(status[Control.STOP]).name.lower()
        value, units = status[Control.VALUE], status[Control.UNITS]
        return Ending(
            stop=stop,
            value=value,
            detail="",
            pc=status[Control.PC],
            trap_value=status[Control.TRAP_VALUE],
            pending=units & 15,
            running=units >> 4,
            cycles=cycles,
            message=self._text(value).hex() if stop == "assert" else "",
        )

    def _readings(self) -> dict[str, int]:
        npu = self._npu.description
        offsets = npu.registers.readings
        first, base = offsets[COUNTER_NAMES[0]], npu.memory.registers_base
        values = dict(zip(COUNTER_NAMES, self.link.read_words(base + first, len(COUNTER_NAMES))))
        return values | {"fault": self.link.read_words(base + offsets["fault"], 1)[0]}

    def _text(self, address: int) -> bytes:
        size = min(LONGEST_MESSAGE, max(0, self.symbols["__bss_end"] - address))
        return self.read(address, size).partition(b"\0")[0]
