"""One compile, from the user's files to an output folder."""

import logging
import shutil
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from torch_mlir import ir

from npu_compile.builtin.sets import is_set, read_set, refuse_as_source
from npu_compile.dialects import marks
from npu_compile.dialects.base import context
from npu_compile.dialects.passes import Pass, run_passes
from npu_compile.dialects.syntax import parse, to_text
from npu_compile.driver.folders import output_folder
from npu_compile.driver.given import with_hardware_of_schedule
from npu_compile.driver.numbers import numbers_for, take_quantisation
from npu_compile.driver.phases import PHASE_NAMES, Given, phases_of
from npu_compile.driver.request import Request
from npu_compile.frontend.normalise import Normalise
from npu_compile.frontend.read import read_module
from npu_compile.hardware.area.measure import measure
from npu_compile.hardware.arrays.matrix_window import note_windows, noted_window
from npu_compile.hardware.generate import generate, outline
from npu_compile.hardware.moves import add_moves, moves_of
from npu_compile.hardware.silicon import measure as silicon
from npu_compile.hardware.silicon import stored
from npu_compile.hardware.splitting import Splitting
from npu_compile.hardware.supported import LinalgToPhs
from npu_compile.importers.read import is_model, read_source
from npu_compile.lowering.codegen.firmware import build_firmware
from npu_compile.lowering.signature import Signature, read_signature
from npu_compile.npu.estimate import estimate, estimate_without_npu
from npu_compile.npu.schedule import ScheduleError
from npu_compile.npu.straighten.rewrite import Straighten
from npu_compile.report.collect import core_summary, occupancy, operations, prediction
from npu_compile.report.model import Proof, Report
from npu_compile.report.page import write_page
from npu_compile.simulation.program import save_program
from npu_compile.snitch.build import build_library
from npu_compile.support import progress
from npu_compile.support.errors import CompileError, counted, did_you_mean
from npu_compile.support.files import display_name
from npu_compile.target.architecture import Memory
from npu_compile.target.description import Npu
from npu_compile.target.existing import load_npu
from npu_compile.toolchain import tools

_LOG = logging.getLogger(__name__)
_UNPROVED = {
    "not proved": "the solver ran out of time",
    "not covered": "the proof does not cover float arithmetic",
}


def compile(request: Request, hold: ExitStack | None = None) -> Report:
    """Writes the output folder, or nothing. No other compile replaces it until `hold` closes."""
    with output_folder(request.output, request.inputs, hold=hold) as folder:
        report = _run(request, folder, None)
        (folder / "report.json").write_text(report.model_dump_json(indent=2) + "\n", "utf-8")
        write_page(folder)
    accelerated = request.target != "cpu" and request.extensions != "none"
    if accelerated and (summary := core_summary(report)):
        _LOG.warning(summary)
    return report


def compile_to(request: Request, phase: str) -> str:
    """The IR after `phase`. Writes nothing."""
    if phase not in PHASE_NAMES:
        remedy = did_you_mean(phase, PHASE_NAMES) or f"the phases are {', '.join(PHASE_NAMES)}"
        raise CompileError(f"there is no phase '{phase}'", remedy=remedy)
    with TemporaryDirectory() as folder:
        try:
            _run(request, Path(folder), phase)
        except _Stop as stop:
            return str(stop)
    raise CompileError(f"with these flags, the phase '{phase}' does not run")


def _run(request: Request, folder: Path, last_phase: str | None) -> Report:
    """A stored schedule may be for the operations as they are written, so that is tried too."""
    try:
        return _Flow(request, folder, last_phase).run()
    except ScheduleError:
        shutil.rmtree(folder)
        folder.mkdir()
        with suppress(CompileError):
            return _Flow(request, folder, last_phase, as_written=True).run()
        raise


@dataclass(frozen=True)
class Forecast:
    npu: Npu
    pe_depth: int  # The longest stage of a PE has so many levels.
    cycles: int
    whole: bool  # The cycles cover the whole run: no data steer it.


def forecast(request: Request) -> Forecast:
    """Plans the source quickly, for an NPU whose RTL is never made. Writes nothing."""
    assert request.source is not None
    with TemporaryDirectory() as folder, context():
        flow = _Flow(request, Path(folder), None)
        module, _ = flow.read(request.source, request.architecture.memory)
        npu, pe_depth = outline(flow.merged_pes(module), flow.request.architecture)
        flow.plan_quickly(module, npu)
        expected = flow.report.estimate
        assert expected is not None and expected.cycles is not None
        return Forecast(npu, pe_depth, expected.cycles, not expected.guessed)


class _Stop(Exception):
    """Carries the IR that `--compile-to` asks for out of the flow."""


@dataclass
class _Flow:
    request: Request
    folder: Path
    last_phase: str | None
    as_written: bool = False
    report: Report = field(default_factory=Report)

    def run(self) -> Report:
        request = self.request
        self.report.target = request.target
        self.report.source = display_name(request.source) if request.source else None
        existing = load_npu(request.npu) if request.npu else None
        memory = existing.description.memory if existing else request.architecture.memory
        with context(), tools.recording() as used:
            tools.record("torch-mlir", version("torch-mlir"))
            if request.timing:
                silicon.check_tools(request.timing)
            module, npu = None, existing.description if existing else None
            if request.source:
                module, signature = self.read(request.source, memory, npu)
            if existing:
                shutil.copytree(existing.hw, self.folder / "hw", copy_function=shutil.copyfile)
            elif request.target == "npu":
                npu = self._hardware(module)
            if module is not None:
                self._software(module, signature, memory, npu)
            if npu and self.last_phase is None:
                self._synthesise(self.folder / "hw")
        self.report.tools = dict(sorted(used.items()))
        return self.report

    def _synthesise(self, hw: Path) -> None:
        if self.request.timing:
            found = silicon.measure(hw, self.request.timing)
            self.report.timing, self.report.area = found.clock, found.area
            if self.request.source:
                stored.save(self.folder, stored.Timed(found.clock.period_ns, found.energy))
        if self.request.area:
            self.report.area = measure(hw, self.request.area)

    def read(
        self, source: Path, memory: Memory, npu: Npu | None = None
    ) -> tuple[ir.Module, Signature]:
        request = self.request
        refuse_as_source(source)
        module = read_source(source, request.entry, request.shapes, numbers_for(request, npu))
        self.report.quantisation = take_quantisation(module)
        self.request = request = with_hardware_of_schedule(request, module, npu)
        phases = phases_of("source", Given(request, as_written=self.as_written))
        self._phase("import", module, *phases.pop("import"))
        signature = read_signature(module, source.stem)
        save_program(module, signature, self.folder, memory, request.fast_math, request.target)
        for name, passes in phases.items():
            self._phase(name, module, *passes)
        return module, signature

    def _phase(self, name: str, module: ir.Module, *passes: Pass) -> None:
        with progress.step(f"running {name}"):
            run_passes(module, passes)
        if name == self.last_phase:
            raise _Stop(to_text(module))

    def merged_pes(self, source: ir.Module | None) -> ir.Module:
        """One module with the PEs of all programs, merged for each engine."""
        request = self.request
        if request.pes is not None:
            return parse(request.pes)
        pes = ir.Module.create()
        symbols = ir.SymbolTable(pes.operation)
        programs = [self._read_operations(path, is_model(path)) for path in request.ops]
        if source is not None and not programs:
            copy = ir.Module.create()
            for op in source.body.operations:
                op.clone(ir.InsertionPoint(copy.body))
            programs = [(copy, self._hardware_passes("linalg-to-phs"))]
        programs += [self._read_operations(path, as_source=True) for path in request.also]
        for made, to_phs in programs:
            run_passes(made, to_phs)
            add_moves(pes, moves_of(made))
            if text := marks.text(made.operation, marks.SPLITTING):
                self.report.splits.append(Splitting.model_validate_json(text))
            note_windows(pes, [noted_window(made)])
            for pe in list(made.body.operations):
                pes.body.append(pe)
                symbols.insert(pe)
        self._phase("linalg-to-phs", pes)
        self._phase("phs-aggregate", pes, *self._hardware_passes("phs-aggregate"))
        return pes

    def _hardware_passes(self, phase: str) -> list[Pass]:
        return phases_of("hardware", Given(self.request))[phase]

    def _hardware(self, source: ir.Module | None) -> Npu:
        request, architecture = self.request, self.request.architecture
        pes = self.merged_pes(source)
        if self.last_phase == "phs-to-hw":  # Otherwise `generate` builds the circuit itself.
            self._phase("phs-to-hw", pes, *self._hardware_passes("phs-to-hw"))
        with progress.step("generating the hardware"):
            hardware = generate(
                pes, architecture, self.folder / "hw", firtool=request.firtool, prove=request.prove
            )
        self.report.proofs = [
            Proof(kernel=name, status="proved")
            if outcome == "proved"
            else Proof(kernel=name, status="not proved", reason=_UNPROVED[outcome])
            for name, outcome in hardware.proofs
        ]
        self._check_proofs()
        return hardware.description

    def _read_operations(self, path: Path, as_source: bool) -> tuple[ir.Module, list[Pass]]:
        """Unless `as_source` is set, every operation counts as written, even an unused one."""
        as_source = as_source or is_set(path)
        read = read_set if is_set(path) else read_source if as_source else read_module
        module = read(path)
        run_passes(module, [Normalise(not as_source, self.request.fast_math)])
        if as_source:
            return module, self._hardware_passes("linalg-to-phs")
        return module, [Straighten(), LinalgToPhs(fuse=False, strict=True, warn=True)]

    def _check_proofs(self) -> None:
        for reason in _UNPROVED.values():
            if names := [proof.kernel for proof in self.report.proofs if proof.reason == reason]:
                message = f"{reason} on {counted(len(names), 'kernel')}: {', '.join(names)}"
                if self.request.strict_proof:
                    raise CompileError(message, remedy="use --prove, which only warns of this")
                _LOG.warning("%s; they are not proved", message)

    def _software(
        self, module: ir.Module, signature: Signature, memory: Memory, npu: Npu | None
    ) -> None:
        target, sw = self.request.target, self.folder / "sw"
        phases = phases_of(target, Given(self.request, npu))
        codegen = phases.pop("codegen")  # The build runs it, once it has taken the data out.
        if target == "cpu":
            self.report.ops = operations(module, on_core="the target has no NPU")
        for name, passes in phases.items():
            self._phase(name, module, *passes)
            self._record(name, module, npu)
        if self.last_phase == "codegen":
            self._phase("codegen", module, *codegen)
        if target == "snitch":
            with progress.step("building the library"):
                build_library(module, signature, sw, codegen)
        else:
            with progress.step("building the firmware"):
                build_firmware(module, signature, sw, codegen, memory, npu)

    def plan_quickly(self, module: ir.Module, npu: Npu) -> None:
        """Runs the NPU's phases as far as the estimate."""
        for name, passes in phases_of("npu", Given(self.request, npu, quick=True)).items():
            self._phase(name, module, *passes)
            self._record(name, module, npu)
            if name == "linalg-to-stream":
                return

    def _record(self, phase: str, module: ir.Module, npu: Npu | None) -> None:
        """Puts into the report what later phases would erase."""
        if phase == "plan":
            self.report.ops, self.report.scratchpad = operations(module), occupancy(module)
            text = marks.text(module.operation, marks.SCHEDULE) or ""
            (self.folder / "schedule.toml").write_text(text, "utf-8")
        elif phase == "linalg-to-stream" and npu:
            self.report.estimate = prediction(estimate(module, npu), self.report.ops)
        elif phase == "bufferize":
            self.report.estimate = prediction(estimate_without_npu(module), self.report.ops)
        elif phase == "linalg-to-stream":
            self.report.ops = operations(module)
