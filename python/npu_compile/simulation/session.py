"""Calls of one compiled program, with the host's reference in step. State lasts between them."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, Self

import numpy as np

from npu_compile.dialects.elements import Array
from npu_compile.lowering.codegen.c_interface import ENTRY_WORD, FRESH_WORD, buffer_name
from npu_compile.reference.compare import compare
from npu_compile.reference.host import Expected, HostState, Reference
from npu_compile.reference.random_inputs import draw_inputs
from npu_compile.simulation import arrays
from npu_compile.simulation.board.machine import BoardMachine
from npu_compile.simulation.estimates import Basis, basis
from npu_compile.simulation.machine import RtlMachine
from npu_compile.simulation.model.machine import ModelledMachine
from npu_compile.simulation.platform import ArrayMachine, Conditions, Machine, Simulated
from npu_compile.simulation.program import Program, load_program
from npu_compile.simulation.results import Run
from npu_compile.simulation.snitch import SnitchMachine
from npu_compile.support import progress
from npu_compile.support.errors import CompileError
from npu_compile.toolchain.verilator import VERILATOR

_LOG = logging.getLogger(__name__)
Simulator = Literal["rtl", "model", "soc", "board"]  # The last is a real one, and needs a port.
ON_BOARD = ("soc", "board")


def open_machine(
    folder: Path, program: Program, simulator: Simulator, port: str | None = None
) -> Machine:
    executable, hw = program.executable(folder), _hardware(folder)
    if simulator in ON_BOARD:
        return BoardMachine(executable, folder, port if simulator == "board" else None)
    if program.target == "snitch":
        return SnitchMachine(executable)
    if simulator == "model":
        return ModelledMachine(executable, hw, program.memory)
    _check_verilator()
    return RtlMachine(executable, hw, program.memory)


def _check_verilator() -> None:
    try:
        VERILATOR.find()
    except CompileError as missing:
        remedy = f"{missing.remedy}; --simulator model runs without it"
        raise CompileError(missing.message, remedy=remedy) from None


class Session:
    """Any call may name another simulator, and the state then moves to that."""

    def __init__(self, folder: Path, simulator: Simulator = "rtl", port: str | None = None) -> None:
        self.folder, self.port = folder, port
        self.simulator = simulator if port is None else "board"
        self.program = load_program(folder)
        self._references: dict[int, Reference] = {}
        self._machines: dict[Simulator, Machine] = {}
        self._loaded: set[Machine] = set()
        self.reset()

    def reset(self) -> None:
        """The next call is a first call. It starts with the firmware's own reset."""
        self._on_host = HostState()
        self._holder: Machine | None = None  # Its memory has the state.

    def call(
        self,
        inputs: Sequence[Array] | None = None,
        entry: str | None = None,
        *,
        seed: int = 0,
        stress: bool = False,
        max_cycles: int | None = None,
        waves: Path | None = None,
        period_ns: float | None = None,
        energy: bool = True,
        simulator: Simulator | None = None,
    ) -> Run:
        """Inputs are random by default. A hang, a trap or a failed check is a `CompileError`.

        The host goes first, so inputs on which the source is undefined leave the state as it was.
        """
        folder, program = self.folder, self.program
        simulator = simulator or self.simulator
        simulator = "model" if program.target == "snitch" and simulator == "rtl" else simulator
        number, notes = program.number_of(entry), list[str]()
        signature = program.signatures[number]
        if inputs is not None:
            arrays.check_count(len(inputs), signature)
            inputs = [arrays.conformed(np.asarray(x), signature, n) for n, x in enumerate(inputs)]
        with progress.step("running the source on the host"):
            reference = self._reference(number)
            if inputs is None:
                inputs, expected, notes = draw_inputs(reference, seed, max_cycles)
            else:
                expected = reference.evaluate(inputs, max_cycles)
        undefined = sum(int(mask.sum()) for mask in expected.undefined)
        notes += _on_undefined(expected, undefined)

        # Energy follows the RTL's signals, and the netlist has no random stalls.
        known = basis(folder, period_ns, energy and not stress and simulator == "rtl")
        if isinstance(machine := self._machine(simulator), BoardMachine) and period_ns is None:
            built = machine.system.built
            known = Basis(1000 / built.clock_mhz, "board", None) if built.used else None
        probes = dict(zip(model.variables, model.sizes)) if known and (model := known.model) else {}
        conditions = Conditions(seed, stress, max_cycles, waves, probes)
        done, outputs = self._on_machine(machine, number, inputs, conditions)
        if program.stateful:
            self._on_host = expected.state
        moved = done.counters.get("dma_bytes", 0)
        return Run(
            name=signature.name,
            has_npu=_hardware(folder) is not None,
            modelled=simulator == "model",
            simulator=simulator,
            inputs=list(inputs),
            outputs=outputs,
            expected=expected.outputs,
            mismatches=compare(signature, outputs, expected),
            tolerances=tuple(float(each.max(initial=0)) for each in expected.tolerances),
            undefined=undefined,
            notes=tuple(notes),
            cycles=done.cycles,
            counters=done.counters,
            spans=done.spans,
            estimates=known.estimates(done.cycles, moved, done.activity) if known else None,
            entry=list(program.entries)[number] if program.entries else None,
        )

    def close(self) -> None:
        for machine in self._machines.values():
            machine.close()
        self._machines, self._loaded = {}, set()
        self.reset()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _reference(self, number: int) -> Reference:
        if number not in self._references:
            self._references[number] = self.program.reference(self.folder, number)
        self._references[number].state = self._on_host
        return self._references[number]

    def _machine(self, simulator: Simulator) -> Machine:
        if simulator not in self._machines:
            self._machines[simulator] = open_machine(
                self.folder, self.program, simulator, self.port
            )
        return self._machines[simulator]

    def _on_machine(
        self, machine: Machine, number: int, inputs: Sequence[Array], conditions: Conditions
    ) -> tuple[Simulated, list[Array]]:
        program, signature = self.program, self.program.signatures[number]
        given = zip(signature.ports.items(), inputs, strict=False)
        loads = {buffer_name(number, n): port.element.stored(x).tobytes() for (n, port), x in given}
        ports = {buffer_name(number, name): port for name, port in signature.outputs.items()}
        if program.entries:
            loads[ENTRY_WORD] = number.to_bytes(4, "little")
        if program.stateful:
            loads[FRESH_WORD] = (self._holder is None).to_bytes(4, "little")
        if machine not in self._loaded or not program.stateful:
            machine.load(conditions)
            self._loaded.add(machine)
        if self._holder and self._holder is not machine:
            machine.put_state(self._holder.state())
        with self._undone_on_failure(machine):
            done = machine.call(loads, {name: p.bytes for name, p in ports.items()}, conditions)
        self._holder = machine if program.stateful else None
        dumps = (np.frombuffer(done.dumps[name], np.uint8) for name in ports)
        return done, [
            port.element.loaded(x).reshape(port.shape).copy()
            for port, x in zip(ports.values(), dumps, strict=True)
        ]

    @contextmanager
    def _undone_on_failure(self, machine: Machine) -> Iterator[None]:
        """A call that breaks off, as at --max-cycles, must not leave the state half written."""
        cheap = self._holder is machine and isinstance(machine, ArrayMachine)
        before = machine.state() if cheap else None
        try:
            yield
        except BaseException:
            if before is not None:
                machine.put_state(before)
            elif self._holder is machine:
                self.reset()
                _LOG.warning("the call broke off on a board, so the next one is a first call")
            if isinstance(machine, BoardMachine):  # It may still run, or have lost its firmware.
                machine.close()
                self._loaded.discard(machine)
            raise


def _hardware(folder: Path) -> Path | None:
    return folder / "hw" if (folder / "hw").exists() else None


def _on_undefined(expected: Expected, count: int) -> list[str]:
    cause, total = expected.cause, sum(output.size for output in expected.outputs)
    if cause is None:
        return []
    if count == total:
        remedy = "fill the tensor before it is read" if cause.unwritten else "give other inputs"
        message = f"no output is defined on these inputs: all depend on {cause.what}"
        raise CompileError(message, cause.location, remedy)
    where = f" at {cause.location}" if cause.location else ""
    return [
        f"{count:,} of {total:,} output elements are undefined and were not compared:"
        f" they depend on {cause.what}{where}"
    ]
