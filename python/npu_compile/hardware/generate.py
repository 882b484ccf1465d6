"""Makes the `hw` folder from aggregated PEs."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from torch_mlir import ir

from npu_compile.dialects.passes import Pass
from npu_compile.dialects.syntax import to_text
from npu_compile.hardware import circt
from npu_compile.hardware.arrays.dataflow import read_dataflow
from npu_compile.hardware.arrays.matrix_array import Grid, K, M, N, build_matrix_array
from npu_compile.hardware.arrays.matrix_pe import MatrixArithmetic, Surroundings, build_matrix_pe
from npu_compile.hardware.arrays.matrix_window import array_window, noted_window
from npu_compile.hardware.arrays.vector_array import build_vector_array
from npu_compile.hardware.export.library import PARAMETERS, WRAPPER, library_files
from npu_compile.hardware.export.manifests import manifests
from npu_compile.hardware.export.verilog import export
from npu_compile.hardware.moves import with_moves
from npu_compile.hardware.parameters import parameters, slot_bits
from npu_compile.hardware.pe.module import Pe, build_pe
from npu_compile.hardware.sizing import FABRIC_DEPTH, describe, matrix_shape
from npu_compile.hardware.top import build_top
from npu_compile.pe.datapath import Datapath
from npu_compile.pe.dialect import read_engines
from npu_compile.support.errors import CompileError
from npu_compile.target.architecture import Architecture
from npu_compile.target.description import Npu, Window
from npu_compile.target.identity import npu_id
from npu_compile.target.register_files import sv_package


@dataclass(frozen=True)
class Hardware:
    description: Npu
    proofs: list[tuple[str, str]]  # Each pair is a kernel's name and its status.


@dataclass(frozen=True)
class NpuModules:
    """An NPU's generated modules, while their CIRCT context lives."""

    top: circt.ir.Module
    npu: Npu
    grid: Grid | None
    pes: list[tuple[Pe, Datapath]]  # The grid has the matrix engine's.


@dataclass(frozen=True)
class PhsToHw(Pass):
    """Replaces the aggregated PEs by the NPU's modules in CIRCT's `hw`, `comb` and `seq`."""

    name: ClassVar[str] = "phs-to-hw"
    removes: ClassVar[tuple[str, ...]] = ("phs.pe",)
    foreign: ClassVar[bool] = True
    architecture: Architecture = field(default_factory=Architecture)

    def apply(self, module: ir.Module) -> None:
        architecture = with_moves(self.architecture, module)
        with _design(read_engines(module), architecture, noted_window(module)) as design:
            design.top.operation.verify()
            text = design.top.operation.get_asm(print_generic_op_form=True)
        for op in reversed(list(module.body.operations)):
            op.erase()
        # Modules cross from one MLIR library to the other only as text.
        parsed = ir.Module.parse(text)
        for op in list(parsed.body.operations):
            module.body.append(op)


def generate(
    module: ir.Module,
    architecture: Architecture,
    hw: Path,
    *,
    firtool: Path | None = None,
    prove: bool = False,
) -> Hardware:
    """Makes the folder `hw` from `phs.pe @vector`, `@combine` and `@reduce`, or some of them."""
    hardware = generate_from(
        read_engines(module),
        with_moves(architecture, module),
        hw,
        firtool=firtool,
        prove=prove,
        window=noted_window(module),
    )
    _write(hw / "phs.mlir", to_text(module))
    return hardware


def outline(module: ir.Module, architecture: Architecture) -> tuple[Npu, int]:
    """Gives `generate`'s description, but for its id, and the levels in the PEs' longest stage."""
    architecture = with_moves(architecture, module)
    with _design(read_engines(module), architecture, noted_window(module)) as design:
        depths = [pe.depth for pe, _ in design.pes]
        return design.npu, max([design.grid.pe.depth if design.grid else 0, *depths])


def generate_from(
    datapaths: Mapping[str, Datapath],
    architecture: Architecture,
    hw: Path,
    *,
    firtool: Path | None = None,
    prove: bool = False,
    window: Window | None = None,
) -> Hardware:
    fpga = architecture.pipeline.technology == "fpga"
    with _design(datapaths, architecture, window) as design:
        proofs = _proofs(design) if prove else []
        generated, hw_dialect = export(design.top, firtool), str(design.top)
        npu = design.npu.model_copy(update={"id": npu_id(design.npu.model_dump(mode="json"))})
        package = f"{architecture.name}_{PARAMETERS}"
        files = {f"{package}.sv": sv_package(package, npu, parameters(npu, design.grid, fpga))}

    files |= library_files(architecture.name, npu, fpga) | generated
    wrapper = f"{architecture.name}_{WRAPPER}.sv"
    files[wrapper] = files.pop(wrapper)  # It goes last, since it holds the generated top.
    (hw / "rtl").mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        _write(hw / "rtl" / name, text)
    depth = architecture.pipeline.depth
    for name, text in manifests(architecture.name, list(files), depth).items():
        _write(hw / name, text)
    _write(hw / "hw.mlir", hw_dialect)
    _write(hw / "npu.json", npu.model_dump_json(indent=2) + "\n")
    return Hardware(npu, proofs)


@contextmanager
def _design(
    datapaths: Mapping[str, Datapath], architecture: Architecture, window: Window | None
) -> Iterator[NpuModules]:
    prefix, lanes = architecture.name, architecture.vector.lanes
    with circt.design() as top:
        arrays, vector = {}, None
        if datapath := datapaths.get("vector"):
            stages, depth = architecture.vector.stages, architecture.pipeline.depth
            fpga = architecture.pipeline.technology == "fpga"
            vector = build_pe(datapath, f"{prefix}_vector_pe", stages, depth, fpga=fpga), datapath
            arrays["vector"] = build_vector_array(f"{prefix}_vector_array", *vector, lanes, fpga)
        pes = [vector] if vector else []
        grid = _grid(datapaths, architecture, window)
        npu = describe(architecture, vector, grid)
        if grid:
            group_rows = npu.vector.writers[0].rows if npu.vector else 1
            arrays["matrix"] = build_matrix_array(prefix, grid, group_rows, slot_bits(npu))
        build_top(prefix, npu, arrays)
        yield NpuModules(top, npu, grid, pes)


def _grid(
    datapaths: Mapping[str, Datapath], architecture: Architecture, needed: Window | None
) -> Grid | None:
    dataflow = read_dataflow(architecture.matrix.dataflow)
    missing = [part for part in ("combine", "reduce") if part not in datapaths]
    if len(missing) == 2:
        return None
    if missing:
        raise CompileError(
            f"a matrix engine needs a PE named '{missing[0]}'",
            remedy="give it both 'combine' and 'reduce'",
        )
    arithmetic = MatrixArithmetic(datapaths["combine"], datapaths["reduce"])
    shape = matrix_shape(architecture, dataflow, arithmetic)
    sharers = max(1 if dataflow.delays[loop] else shape[loop] for loop in (M, N))
    around = Surroundings(architecture.pipeline.depth < FABRIC_DEPTH, sharers)
    pe = build_matrix_pe(architecture, arithmetic, shape[K], dataflow.delays[K], around)
    window = array_window(architecture.matrix.window, needed, shape, dataflow)
    return Grid(shape, dataflow, arithmetic, pe, int(around.registered), window)


def _proofs(design: NpuModules) -> list[tuple[str, str]]:
    # These are imported only now, because the solver is slow to import.
    from npu_compile.hardware.prove.matrix import prove_matrix
    from npu_compile.hardware.prove.proof import prove

    proofs: list[tuple[str, str]] = [each for pe in design.pes for each in prove(*pe)]
    if grid := design.grid:
        status = prove_matrix(grid.pe, grid.shape[K], grid.arithmetic.reduce)
        for pe, datapath in zip(
            (grid.pe.combine, grid.pe.reduce), grid.arithmetic.parts, strict=True
        ):
            # A part with no module of its own is proved with the wiring.
            proofs += prove(pe, datapath) if pe else [(k.name, status) for k in datapath.kernels]
        proofs.append(("the matrix PE's wiring", status))
    return proofs


def _write(path: Path, text: str) -> None:
    path.write_text(text, encoding="utf-8", newline="\n")
