"""Yosys's area and logic depth for merged PEs, beside PEs that share no unit.

scripts/measure pe_area [FILE.mlir ...]      operation sets; examples/opsets by default
scripts/measure pe_area --calibrate TYPE...  the cost table beside Yosys, unit by unit
scripts/measure pe_area --float-units        each float unit's transistors and stages
"""

import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.measure import Row, parser_of, table
from benchmarks.synthesis import Synthesis, synthesise
from npu_compile.dialects.base import context, walk
from npu_compile.dialects.passes import run_upstream
from npu_compile.frontend.read import read_module
from npu_compile.hardware import circt
from npu_compile.hardware.export.verilog import export
from npu_compile.hardware.pe.module import build_pe
from npu_compile.kernel.bodies import read_body
from npu_compile.kernel.formats import FORMATS
from npu_compile.kernel.kernel import Input, Kernel
from npu_compile.kernel.operations import OPERATIONS, spelled
from npu_compile.pe.datapath import Datapath
from npu_compile.pe.lower import lower
from npu_compile.pe.merge.assemble import Assembler
from npu_compile.pe.merge.draft import RESULT, Binding, Draft, demands_of
from npu_compile.pe.merge.merger import Merger, merge
from npu_compile.pe.unit_graph import STREAM

OPSETS = Path(__file__).resolve().parents[2] / "examples" / "opsets"

# Each entry is one PE, made for these operations.
CALIBRATION = (
    ("addi",), ("addi", "subi"), ("muli",), ("andi",), ("xori",), ("andi", "ori", "xori"),
    ("cmpi slt",), ("cmpi eq",), ("cmpi slt", "cmpi eq"), ("minsi",), ("shli",), ("shrsi",),
    ("shli", "shrsi"), ("divui",), ("divsi", "remsi"), ("addi", "andi", "xori", "maxsi"),
)  # fmt: skip
FLOAT_CALIBRATION = (
    ("addf",), ("addf", "subf"), ("mulf",), ("math.fma",), ("divf",), ("math.sqrt",),
    ("cmpf olt",), ("cmpf olt", "cmpf une", "cmpf oge"), ("maximumf",), ("math.roundeven",),
    ("math.floor", "math.ceil"), ("fptosi",), ("sitofp",),
)  # fmt: skip
FLOAT_UNITS = {
    "adder": "addf", "multiplier": "mulf", "fma": "math.fma", "divider": "divf",
    "root": "math.sqrt", "comparator": "cmpf olt", "minmax": "maximumf",
    "rounder": "math.roundeven", "to_int": "fptosi", "from_int": "sitofp",
}  # fmt: skip


@dataclass(frozen=True)
class Comparison:
    name: str
    kernels: int
    merged: Synthesis
    unshared: Synthesis


def compare(paths: Sequence[Path] = ()) -> Iterator[Comparison]:
    """Both PEs are combinational, and built from the same units."""
    for path in paths or sorted(OPSETS.glob("*.mlir")):
        kernels = read_kernels(path)
        merged = merge([(str(number), kernel) for number, kernel in enumerate(kernels)])
        yield Comparison(path.stem, len(kernels), measure(merged), measure(unshared(kernels)))


def read_kernels(path: Path) -> list[Kernel]:
    with context():
        module = read_module(path)
        run_upstream(module, "linalg-generalize-named-ops")
        bodies = (read_body(op.regions[0].blocks[0]) for op in walk(module, "linalg.generic"))
        return [body[0] for body in bodies if body]


def unshared(kernels: Sequence[Kernel]) -> Datapath:
    """Every kernel has its own units, between common streams and a multiplexer on each result."""
    draft, slots = Draft(), dict[object, int]()
    for number, kernel in enumerate(kernels):
        demands, places, seen = demands_of(lower(kernel)), {}, Counter[str]()
        for node, demand in demands.items():
            seen[demand.kind] += 1
            key = (
                (demand.kind, seen[demand.kind])
                if demand.kind in (STREAM, RESULT)
                else (number, node)
            )
            places[node] = slots.setdefault(key, len(slots)), 0
        draft.place(number, Binding(demands, places))
    return Assembler(draft, kernels, fixed_streams=False).finish()[0]


def measure(datapath: Datapath) -> Synthesis:
    with circt.design() as top, tempfile.TemporaryDirectory() as scratch:
        build_pe(datapath, "pe", stages=0)
        folder = Path(scratch)
        (folder / "pe.sv").write_text(export(top)["pe.sv"])
        (folder / "files.f").write_text("pe.sv\n")
        return synthesise(folder, "pe")


def calibrate(elements: Sequence[str]) -> Iterator[tuple[str, int, int]]:
    """(operations, the cost table's transistors, Yosys's)."""
    for element in elements:
        for names in FLOAT_CALIBRATION if element in FORMATS else CALIBRATION:
            kernels = [_alone(name, element) for name in names]
            draft = Merger(kernels, fixed_streams=False).run()
            ports = (slot for slot in draft.slots.values() if slot.kind in (STREAM, RESULT))
            modelled = draft.cost - sum(slot.own_cost for slot in ports)
            measured = measure(Assembler(draft, kernels, fixed_streams=False).finish()[0])
            yield f"{', '.join(names)} on {element}", modelled, measured.transistors


def unit_size(name: str, element: str) -> tuple[int, int]:
    """The transistors of a PE with one operation and no registers, and its stages by default."""
    datapath = merge([(name, _alone(name, element))])
    with circt.design():
        stages = build_pe(datapath, "pe").stages
    return measure(datapath).transistors, stages


def float_units() -> Iterator[Row]:
    for unit, name in FLOAT_UNITS.items():
        sizes = (unit_size(name, element) for element in FORMATS)
        yield unit, *(f"{transistors / 1000:.1f} / {stages}" for transistors, stages in sizes)


def _alone(name: str, element: str) -> Kernel:
    key = name if "." in name else f"arith.{name}"
    given = "i32" if key.endswith("tofp") else element
    result = "i1" if "cmp" in key else "i32" if "fpto" in key else element
    arity = OPERATIONS[key].arity
    return Kernel((*[Input(given)] * arity, spelled(key, tuple(range(arity)), result)), (arity,))


def main() -> None:
    parser = parser_of("pe_area", __doc__)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--calibrate", nargs="+", metavar="TYPE", choices=["i8", "i32", *FORMATS])
    parser.add_argument("--float-units", action="store_true")
    options = parser.parse_args()
    if options.float_units:
        print(table(("Unit", *(f"`{element}`" for element in FORMATS)), float_units()))
        return
    if options.calibrate:
        print(f"{'PE':40}{'table':>8}{'Yosys':>8}{'ratio':>7}")
        for name, modelled, measured in calibrate(options.calibrate):
            print(f"{name:40}{modelled:8}{measured:8}{modelled / measured:7.2f}", flush=True)
        return
    print(
        f"{'set':14}{'kernels':>8}{'merged':>9}{'unshared':>9}{'ratio':>7}{'depth':>7}{'unshared':>9}"
    )
    for row in compare(options.files):
        merged, apart = row.merged, row.unshared
        print(
            f"{row.name:14}{row.kernels:8}{merged.transistors:9}{apart.transistors:9}"
            f"{merged.transistors / apart.transistors:7.2f}{merged.depth:7}{apart.depth:9}",
            flush=True,
        )


if __name__ == "__main__":
    main()
