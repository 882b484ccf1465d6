"""The public Python API: compile a program, then call it on NumPy arrays."""

import json
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from npu_compile import driver, simulation
from npu_compile.importers import objects, python_file
from npu_compile.importers.triton.launch import Grid, is_kernel
from npu_compile.importers.triton.launch import Launch as Launch
from npu_compile.report.layers import layers
from npu_compile.report.page import update_page
from npu_compile.report.timeline import read_report
from npu_compile.simulation.program import load_program
from npu_compile.simulation.running import version_of
from npu_compile.simulation.session import ON_BOARD
from npu_compile.soc.board import board_file
from npu_compile.support.errors import AGAIN, CompileError, Location, counted
from npu_compile.support.files import read_text
from npu_compile.target.architecture_file import load_architecture
from npu_compile.toolchain import technologies

if TYPE_CHECKING:
    import torch

StrPath = str | PathLike[str]

_SIMULATORS = ("rtl", "model", "soc")
_DICTIONARIES = {
    "settings": "{'scratchpad.kib': 256}",
    "shapes": "{0: (1, 96, 96, 3)}",
    "state": "{result: argument}",
}
_INSTEAD_OF_A_PATH = {
    "arch": "give single keys as settings",
    "schedule": "compile a Schedule in place of its kernel",
    **dict.fromkeys(("ops", "also"), "save a kernel in a .py file, and a module as a .pt2"),
}


@dataclass(frozen=True, kw_only=True)
class Run:
    """One simulated run, whose outputs matched the host's."""

    inputs: tuple[NDArray[Any], ...]
    outputs: tuple[NDArray[Any], ...]  # Written memref arguments follow the results.
    cycles: int
    cycles_from: Literal["rtl", "model", "board"] = "rtl"
    jobs: int
    dma_bytes: int
    layers: tuple[dict[str, Any], ...]  # These are the rows of `npu-run --json`.
    notes: tuple[str, ...]
    estimates: dict[str, Any] | None = None  # These are the time and energy of `npu-run --json`.


class Model:
    """A compiled program and its NPU. `compile` and `load` make one.

    Its state lasts from call to call, on whichever simulator each runs, until `reset`.
    """

    def __init__(
        self, folder: StrPath, simulator: simulation.Simulator = "rtl", port: StrPath | None = None
    ) -> None:
        _check_choice("simulator", simulator, _SIMULATORS)
        self._port = None if port is None else fspath(port)
        self._simulator = simulator if port is None else "board"
        self._program = load_program(Path(folder))
        self._folder = Path(folder).absolute()
        self._session: tuple[object, simulation.Session] | None = None

    @property
    def folder(self) -> Path:
        """The output folder, as `npu-compile -o` writes it."""
        return self._folder

    @property
    def report(self) -> dict[str, Any]:
        """The contents of `report.json`."""
        file = self.folder / "report.json"
        try:
            return dict(json.loads(read_text(file)))
        except (TypeError, ValueError):
            raise CompileError("this file is damaged", Location(str(file)), AGAIN) from None

    def __call__(
        self,
        *arguments: ArrayLike,
        entry: str | None = None,
        simulator: simulation.Simulator | None = None,
    ) -> Any:
        """Simulates one call. Returns the one output, or a tuple of them."""
        inputs = self._inputs(arguments, entry)
        if (simulator or self._simulator) == "model":  # Many calls need not each redraw the page.
            run = self._call(inputs, entry=entry, simulator="model")
            self._check_match(run)
            outputs = tuple(run.outputs)
        else:
            outputs = self.run(*arguments, entry=entry, energy=False, simulator=simulator).outputs
        return outputs[0] if len(outputs) == 1 else outputs

    def reset(self) -> None:
        """Gives the state its first values again."""
        if self._session:
            self._session[1].reset()

    def run(
        self,
        *arguments: ArrayLike,
        entry: str | None = None,
        seed: int = 0,
        stress: bool = False,
        max_cycles: int | None = None,
        period: float | None = None,
        energy: bool = True,
        simulator: simulation.Simulator | None = None,
        report: bool = True,
    ) -> Run:
        """Simulates a call, on random inputs if none is given. A mismatch is a `CompileError`.

        Without `report`, the run has no `layers` and `report.html` stays as it is, which is faster.
        """
        _check_choice("simulator", simulator or "rtl", _SIMULATORS)
        simulator = simulator or self._simulator
        inputs = self._inputs(arguments, entry) if arguments else None
        if max_cycles is not None and max_cycles < 1:
            raise CompileError(f"max_cycles cannot be {max_cycles}", remedy="it must be positive")
        run = self._call(
            inputs,
            entry=entry,
            seed=seed,
            stress=stress,
            max_cycles=max_cycles,
            period_ns=period,
            energy=energy,
            simulator=simulator,
        )
        by_layer = (
            layers(self.folder, read_report(self.folder).of(run.entry), run) if report else []
        )
        if report:
            update_page(self.folder, run, by_layer, stress)
        self._check_match(run)
        return Run(
            inputs=tuple(run.inputs),
            outputs=tuple(run.outputs),
            cycles=run.cycles,
            cycles_from=run.cycles_from,
            jobs=run.jobs,
            dma_bytes=run.dma_bytes,
            layers=tuple(map(asdict, by_layer)),
            notes=run.notes,
            estimates=run.estimates.as_json() if run.estimates else None,
        )

    def __repr__(self) -> str:
        entries = (
            f"{s.name}({', '.join(map(str, s.arguments))})" for s in self._program.signatures
        )
        return f"<Model {', '.join(entries)} in '{self.folder}'>"

    def _call(self, inputs: Sequence[NDArray[Any]] | None, **options: Any) -> simulation.Run:
        if not self._program.stateful and options["simulator"] not in ON_BOARD:
            return simulation.run(self.folder, inputs, **options)
        version = version_of(self.folder)
        if self._session is None or self._session[0] != version:
            if self._session:  # It may hold the port.
                self._session[1].close()
            self._session = version, simulation.Session(self.folder, port=self._port)
        return self._session[1].call(inputs, **options)

    def _inputs(self, given: Sequence[ArrayLike], entry: str | None) -> list[NDArray[Any]]:
        signature = self._program.signatures[self._program.number_of(entry)]
        if entry is None and len(self._program.entries) > 1:
            self._check_default_entry(given)
        if len(given) != len(ports := signature.arguments):
            raise CompileError(
                f"{signature.name} takes {counted(len(ports), 'argument')}"
                f" ({', '.join(map(str, ports))}), but got {len(given)}",
                remedy="pass one array for each, in order",
            )
        return list(map(objects.as_argument, given, ports))

    def _check_default_entry(self, given: Sequence[ArrayLike]) -> None:
        shapes = [getattr(each, "shape", None) for each in given]
        entries = dict(zip(self._program.entries, self._program.signatures, strict=True))
        fitting = [n for n, each in entries.items() if [p.shape for p in each.arguments] == shapes]
        if fitting and (default := next(iter(entries))) not in fitting:
            message = f"these arguments fit '{fitting[0]}', but the default entry is '{default}'"
            raise CompileError(message, remedy=f"add entry={fitting[0]!r}")

    def _check_match(self, run: simulation.Run) -> None:
        if run.mismatches:
            raise CompileError("\n".join(map(str, run.mismatches)), Location(str(self.folder)))


def load(
    folder: StrPath, *, simulator: simulation.Simulator = "rtl", port: StrPath | None = None
) -> Model:
    """Opens a folder that `compile` or `npu-compile` wrote. With a `port`, calls run on a board."""
    return Model(folder, simulator, port)


def compile(
    source: "StrPath | python_file.Program | torch.nn.Module",
    output: StrPath | None = None,
    *,
    inputs: Any = None,
    grid: Grid | None = None,
    target: Literal["npu", "cpu", "snitch"] = "npu",
    npu: Model | StrPath | None = None,
    ops: StrPath | Iterable[StrPath] = (),
    also: StrPath | Iterable[StrPath] = (),
    arch: StrPath | None = None,
    settings: Mapping[str, object] | None = None,
    lanes: int | None = None,
    matrix: str | None = None,
    entry: str | Sequence[str] | None = None,
    state: Mapping[int | str, int | str] | None = None,
    shapes: Mapping[int | str, Sequence[int]] | None = None,
    quantize: Literal["int8"] | None = None,
    calibration: Any = None,
    weights: Literal["int8", "int4"] | None = None,
    schedule: StrPath | None = None,
    operands: Literal["main", "scratchpad"] = "main",
    fuse: bool = True,
    strict: bool = False,
    fast_math: bool = False,
    area: bool = False,
    timing: bool = False,
    liberty: StrPath | None = None,
    fpga: str | None = None,
    board: StrPath | None = None,
    bitstream: bool = True,
    simulator: simulation.Simulator = "rtl",
) -> Model:
    """Does what `npu-compile` does. With no `output`, the folder lasts as long as the model.

    A PyTorch module needs `inputs`: the arguments of an example call. `calibration` has an array or
    a .npy file for each input, whose first axis counts the samples. With a list of entry points,
    `inputs` maps each to its arguments. `state` maps results to the next call's arguments. A Triton
    kernel needs a `grid`, and `inputs` with all of its arguments by name.
    """
    if is_kernel(source) or grid is not None:
        source, inputs = Launch(source, grid, inputs), None
    files, others = _paths("ops", ops), _paths("also", also)
    _check_paths(output=output, arch=arch, schedule=schedule, liberty=liberty, board=board)
    _check_dictionaries(settings=settings, state=state, shapes=shapes)
    hardware = {"arch": arch, "settings": settings, "lanes": lanes, "matrix": matrix}
    _check_choice("target", target, ("npu", "cpu", "snitch"))
    _check_choice("simulator", simulator, _SIMULATORS)
    _check_choice("operands", operands, ("main", "scratchpad"))
    if quantize is not None:
        _check_choice("quantize", quantize, ("int8",))
    elif calibration is not None:
        raise CompileError("calibration needs quantize", remedy="add quantize='int8'")
    if weights is not None:
        _check_choice("weights", weights, ("int8", "int4"))
        _refuse("quantises the weights too", quantize=quantize)
    if npu is not None:
        why = "would change the hardware, but npu names an NPU that exists already"
        _refuse(why, ops=files, also=others, **hardware)
    if target != "npu":
        why = f"needs an NPU, but the target {target} has none"
        _refuse(why, npu=npu, ops=files, also=others, schedule=schedule)
        _refuse(why, area=area, timing=timing, liberty=liberty, fpga=fpga, board=board)
        _refuse(why, **({"strict": strict} if target == "cpu" else hardware))
    if simulator == "soc" and board is None and npu is None:
        raise CompileError("the simulator 'soc' runs a board's system", remedy="name a board")
    if fpga:
        _refuse("names another technology than fpga", liberty=liberty)
    in_parts, timed_in = technologies.chosen(area, timing, _path(liberty), fpga, board is not None)
    keys = dict(settings or {})
    keys |= {k: v for k, v in (("vector.lanes", lanes), ("matrix.shape", matrix)) if v is not None}
    texts = [f"{key}={json.dumps(value, default=_plain)}" for key, value in keys.items()]
    entries = () if entry is None else (entry,) if isinstance(entry, str) else tuple(entry)
    with ExitStack() as undo, objects.as_files(source, inputs, entry) as (file, own_files):
        folder = Path(tempfile.mkdtemp(prefix="npu-model-") if output is None else output)
        if output is None:
            undo.callback(shutil.rmtree, folder, ignore_errors=True)
        request = driver.Request(
            source=file,
            output=folder,
            target=target,
            npu=npu.folder if isinstance(npu, Model) else _path(npu),
            ops=files,
            also=others,
            architecture=load_architecture(_path(arch), texts),
            entries=() if len(own_files) == 1 else entries,
            sources=own_files,
            state=tuple((state or {}).items()),
            shapes={key: _shape(sizes) for key, sizes in (shapes or {}).items()},
            quantize=quantize,
            calibration=objects.as_samples(calibration),
            weights=weights,
            schedule=_path(schedule),
            operands=operands,
            fuse=fuse,
            strict=strict,
            fast_math=fast_math,
            area=in_parts,
            timing=timed_in,
            board=None if board is None else board_file(Path(board)),
            bitstream=bitstream,
        )
        driver.compile(request)
        model = Model(folder, simulator)
        weakref.finalize(model, undo.pop_all().close)
    return model


def _paths(name: str, given: Any) -> tuple[Path, ...]:
    paths = [*given] if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    for path in paths:
        _check_paths(**{name: path})
    return tuple(Path(path) for path in paths if path is not None)


def _check_paths(**options: object) -> None:
    for name, value in options.items():
        if not isinstance(value, str | PathLike | None):
            message = f"{name} takes a path, not a {type(value).__name__}"
            raise CompileError(message, remedy=_INSTEAD_OF_A_PATH.get(name, ""))


def _check_dictionaries(**options: object) -> None:
    for name, value in options.items():
        if not isinstance(value, Mapping | None):
            remedy = f"write it as {_DICTIONARIES[name]}"
            raise CompileError(f"{name} must be a dictionary", remedy=remedy)


def _shape(sizes: Any) -> tuple[int, ...]:
    """A text such as "96" would pass for the sizes 9 and 6."""
    with suppress(TypeError, ValueError):
        if not isinstance(sizes, str):
            return tuple(map(int, sizes))
    remedy = f"write shapes as {_DICTIONARIES['shapes']}"
    raise CompileError(f"a shape cannot be {sizes!r}", remedy=remedy)


def _path(path: StrPath | None) -> Path | None:
    return None if path is None else Path(path)


def _plain(value: object) -> object:
    """A sweep's settings often come from NumPy."""
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else str(value)


def _check_choice(name: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        remedy = f"it must be {' or '.join(map(repr, choices))}"
        raise CompileError(f"{name} cannot be {value!r}", remedy=remedy)


def _refuse(why: str, **options: object) -> None:
    for name, value in options.items():
        if value:
            raise CompileError(f"{name} {why}", remedy="drop one of the two")
