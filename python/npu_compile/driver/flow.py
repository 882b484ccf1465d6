"""One compile, from the user's files to an output folder."""

import logging
import shutil
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from torch_mlir import ir

from npu_compile.builtin.sets import is_set, read_set, refuse_as_source
from npu_compile.dialects import marks
from npu_compile.dialects.base import context
from npu_compile.dialects.passes import Pass, run_passes
from npu_compile.dialects.side_by_side import side_by_side
from npu_compile.dialects.syntax import parse, to_text
from npu_compile.driver.boards import OnBoard, modelled_cycles
from npu_compile.driver.entries import read_library, requests_by_entry, schedule_file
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
from npu_compile.lowering.allocate import check_weights_fit
from npu_compile.lowering.codegen.firmware import build_firmware
from npu_compile.lowering.entries import Library
from npu_compile.npu.estimate import estimate, estimate_without_npu
from npu_compile.npu.schedule import ScheduleError
from npu_compile.npu.straighten.rewrite import Straighten
from npu_compile.npu.turned_state import turn_state
from npu_compile.report.collect import core_summary, occupancy, operations, prediction
from npu_compile.report.model import EntryReport, Proof, Report
from npu_compile.report.page import write_page
from npu_compile.simulation.program import save_library
from npu_compile.snitch.build import build_library
from npu_compile.soc import fit, routed
from npu_compile.support import progress
from npu_compile.support.errors import CompileError, counted, did_you_mean
from npu_compile.support.files import display_name
from npu_compile.target.architecture import Architecture, Memory
from npu_compile.target.description import Npu
from npu_compile.target.existing import load_npu
from npu_compile.toolchain import tools
from npu_compile.toolchain.technologies import Fpga, Liberty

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
    for entry in list(report.entries) or [""]:
        if accelerated and (summary := core_summary(report.of(entry))):
            _LOG.warning("%s%s", entry and f"in '{entry}', ", summary)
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
        module = flow.read(request.source, request.architecture.memory).entries[0].module
        npu, pe_depth = outline(flow.merged_pes([module]), flow.request.architecture)
        flow.plan_quickly(module, npu)
        expected = flow.report.estimate
        assert expected is not None and expected.cycles is not None
        return Forecast(npu, pe_depth, expected.cycles, not (expected.guessed or expected.at_most))


class _Stop(Exception):
    """Carries the IR that `--compile-to` asks for out of the flow."""

    def __init__(self, *modules: ir.Module) -> None:
        super().__init__("// -----\n".join(map(to_text, modules)))


@dataclass
class _Flow:
    request: Request
    folder: Path
    last_phase: str | None
    as_written: bool = False
    report: Report = field(default_factory=Report)
    on_board: OnBoard | None = None

    def run(self) -> Report:
        request = self.request
        self.report.target = request.target
        self.report.source = display_name(request.source) if request.source else None
        existing = load_npu(request.npu) if request.npu else None
        with context(), tools.recording() as used:
            tools.record("torch-mlir", version("torch-mlir"))
            self.on_board = OnBoard.of(request, existing)
            memory = existing.description.memory if existing else self._architecture().memory
            if isinstance(request.timing, Liberty):
                silicon.check_tools(request.timing)
            library, npu = None, existing.description if existing else None
            if request.source:
                library = self.read(request.source, memory, npu)
            if existing:
                shutil.copytree(existing.hw, self.folder / "hw", copy_function=shutil.copyfile)
            elif request.target == "npu":
                npu = self._hardware(library)
            if library:
                self.software(library, memory, npu)
            if npu and self.last_phase is None:
                self._synthesise(self.folder / "hw")
        self.report.tools = dict(sorted(used.items()))
        return self.report

    def _architecture(self) -> Architecture:
        asked = self.request.architecture
        return fit.for_board(asked, self.on_board.board) if self.on_board else asked

    def _synthesise(self, hw: Path) -> None:
        if self.on_board:
            self.report.board = self.on_board.finish(
                self.folder, self.request, self.report.estimate
            )
        if isinstance(self.request.timing, Fpga):
            built = self.report.board  # One that came with --npu may never have been routed.
            self.report.timing = (built and built.timing) or routed.time_alone(hw)
        elif self.request.timing:
            found = silicon.measure(hw, self.request.timing)
            self.report.timing, self.report.area = found.clock, found.area
            if self.request.source:
                stored.save(self.folder, stored.Timed(found.clock.period_ns, found.energy))
        if self.request.area:
            self.report.area = measure(hw, self.request.area)

    def read(self, source: Path, memory: Memory, npu: Npu | None = None) -> Library:
        request = self.request
        refuse_as_source(source)
        library = read_library(request, source, numbers_for(request, npu))
        for module in library.modules if is_model(source) else ():
            check_weights_fit(module, memory.mib)
        self.report.quantisation = take_quantisation(library.modules[0])
        for module in library.modules:
            self.request = request = with_hardware_of_schedule(request, module, npu)
        requests = requests_by_entry(request, library)
        phases = [phases_of("source", Given(own, as_written=self.as_written)) for own in requests]
        for name in phases[0]:
            self._phase_of_each(name, library.modules, [own[name] for own in phases])
            if name == "import":
                save_library(library, self.folder, memory, request.fast_math, request.target)
        return library

    def _phase(self, name: str, module: ir.Module, *passes: Pass) -> None:
        self._phase_of_each(name, [module], [passes])

    def _phase_of_each(
        self, name: str, modules: Sequence[ir.Module], passes: Sequence[Sequence[Pass]]
    ) -> None:
        with progress.step(f"running {name}"):
            for module, own in zip(modules, passes, strict=True):
                run_passes(module, own)
        if name == self.last_phase:
            raise _Stop(*modules)

    def merged_pes(self, sources: Sequence[ir.Module]) -> ir.Module:
        """One module with the PEs of all programs, merged for each engine."""
        request = self.request
        if request.pes is not None:
            return parse(request.pes)
        pes = ir.Module.create()
        symbols = ir.SymbolTable(pes.operation)
        programs = [self._read_operations(path, is_model(path)) for path in request.ops]
        tasks = [partial(self._pes_of, source) for source in sources if not request.ops]
        programs += [(made, []) for made in side_by_side(tasks)]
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

    def _pes_of(self, source: ir.Module) -> ir.Module:
        copy = ir.Module.create()
        for op in source.body.operations:
            op.clone(ir.InsertionPoint(copy.body))
        run_passes(copy, self._hardware_passes("linalg-to-phs"))
        return copy

    def _hardware_passes(self, phase: str) -> list[Pass]:
        return phases_of("hardware", Given(self.request))[phase]

    def _hardware(self, library: Library | None) -> Npu:
        self.request = replace(self.request, architecture=self._architecture())
        with progress.step("making the PEs"):
            pes = self.merged_pes(library.modules if library else [])
        if self.on_board:
            race = _Race(self.request, library, pes, self.folder) if library else None
            chosen = self.on_board.fill(self.request.architecture, pes, race)
            self.request = replace(self.request, architecture=chosen)
        request, architecture = self.request, self.request.architecture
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

    def software(self, library: Library, memory: Memory, npu: Npu | None) -> None:
        target, sw, first = self.request.target, self.folder / "sw", library.entries[0]
        requests = requests_by_entry(self.request, library)
        phases = [phases_of(target, Given(own, npu)) for own in requests]
        # The build runs this phase, once it has taken the data out.
        codegen = [own.pop("codegen") for own in phases]
        if npu:
            turn_state(library.modules, npu)
        tasks = [partial(self._lowered, *both, npu) for both in zip(library.modules, phases)]
        with progress.step("compiling the entry points") if len(tasks) > 1 else nullcontext():
            modules, reports, schedules = zip(*side_by_side(tasks), strict=True)
        if self.last_phase in phases[0]:
            raise _Stop(*modules)
        entries = (replace(e, module=m) for e, m in zip(library.entries, modules, strict=True))
        library = replace(library, entries=tuple(entries))
        for number, text in enumerate(schedules):
            if text is not None:
                schedule_file(self.folder / "schedule.toml", library, number).write_text(
                    text, "utf-8"
                )
        self.report = self.report.model_copy(update=dict(reports[0]))
        if len(reports) > 1:
            self.report.entries = {e.name: own for e, own in zip(library.entries, reports)}
        if self.last_phase == "codegen":
            self._phase_of_each("codegen", library.modules, codegen)
        if target == "snitch":
            with progress.step("building the library"):
                build_library(first.module, first.signature, sw, codegen[0])
        else:
            with progress.step("building the firmware"):
                build_firmware(library, sw, codegen[0], memory, npu)

    def _lowered(
        self, module: ir.Module, phases: Mapping[str, Sequence[Pass]], npu: Npu | None
    ) -> tuple[ir.Module, EntryReport, str | None]:
        """Takes one entry point through the phases. The text is its schedule, if it has one."""
        report, schedule = EntryReport(), None
        if self.request.target == "cpu":
            report.ops = operations(module, on_core="the target has no NPU")
        for name, passes in phases.items():
            with progress.step(f"running {name}"):
                run_passes(module, passes)
            if name == self.last_phase:
                break
            _record(name, module, npu, report)
            if name == "plan":
                schedule = marks.text(module.operation, marks.SCHEDULE) or ""
        return module, report, schedule

    def plan_quickly(self, module: ir.Module, npu: Npu) -> None:
        """Runs the NPU's phases as far as the estimate."""
        turn_state([module], npu)
        for name, passes in phases_of("npu", Given(self.request, npu, quick=True)).items():
            self._phase(name, module, *passes)
            _record(name, module, npu, self.report)
            if name == "linalg-to-stream":
                return


@dataclass(frozen=True)
class _Race:
    """Compiles copies of the entry points for each design that a board might get."""

    request: Request
    library: Library
    pes: ir.Module
    imported: Path  # This folder holds the program's description.

    def estimated(self, npu: Npu) -> int:
        total = 0
        for module in self.library.copy().modules:
            (trial := _Flow(self.request, self.imported, None)).plan_quickly(module, npu)
            total += _estimated(trial.report)
        return total

    def modelled(self, architecture: Architecture) -> int:
        """The fast model runs the first entry point, and any others count as estimated."""
        with TemporaryDirectory() as name:
            trial = _Flow(replace(self.request, architecture=architecture), Path(name), None)
            shutil.copytree(self.imported, name, dirs_exist_ok=True)
            npu = generate(self.pes, architecture, trial.folder / "hw").description
            trial.software(self.library.copy(), architecture.memory, npu)
            assert trial.report.estimate
            first = modelled_cycles(trial.folder, trial.report.estimate)
        return first + sum(map(_estimated, list(trial.report.entries.values())[1:]))


def _estimated(report: EntryReport) -> int:
    return (report.estimate and report.estimate.cycles) or 0


def _record(phase: str, module: ir.Module, npu: Npu | None, report: EntryReport) -> None:
    """Puts into the report what later phases would erase."""
    if phase == "plan":
        report.ops, report.scratchpad = operations(module), occupancy(module)
    elif phase == "linalg-to-stream" and npu:
        report.estimate = prediction(estimate(module, npu), report.ops)
    elif phase == "bufferize":
        report.estimate = prediction(estimate_without_npu(module), report.ops)
    elif phase == "linalg-to-stream":
        report.ops = operations(module)
