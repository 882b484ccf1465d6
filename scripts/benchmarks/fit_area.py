"""Fits the area estimate's weights to Yosys's figures, and rewrites hardware/area/weights.json.

scripts/measure fit_area           on the designs below
scripts/measure fit_area DIR...    and on these output folders too
"""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.measure import parser_of
from npu_compile import driver
from npu_compile.hardware.area.estimate import WEIGHTS, Terms, blocks, estimate
from npu_compile.hardware.area.measure import measure
from npu_compile.target.architecture_file import load_architecture
from npu_compile.target.existing import ExistingNpu, load_npu

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
DESIGNS = (
    ("matmul.mlir", "matrix.shape=2x2x2 memory.bus_bits=64 scratchpad.kib=8"),
    ("matmul.mlir", "matrix.shape=8x8x8"),
    ("alu.mlir", "vector.lanes=1 memory.bus_bits=32 scratchpad.kib=1"),
    ("alu.mlir", "vector.lanes=1 loops.levels=4"),
    ("alu.mlir", "vector.lanes=8"),
    ("models/shapes.tflite", "matrix.shape=4x4x4 vector.lanes=8 memory.bus_bits=128"),
)
TOTAL = 4  # An error in a design's total counts so many times as much as one in a block.
PRIOR = 0.01  # This pulls towards 1 the weights that the designs do not settle.

Row = tuple[
    Terms, float, float
]  # These terms should add up to this area, at such a cost per error.


def rows_of(npu: ExistingNpu) -> Iterator[Row]:
    area, total = measure(npu.hw), dict[str, float]()
    measured = {block.name: block.logic for block in area.blocks}
    for (name, _), terms in blocks(npu.description):
        total |= {term: total.get(term, 0) + size for term, size in terms.items()}
        if logic := measured.get(name):
            yield terms, logic, (logic * area.logic) ** -0.5
    yield total, area.logic, TOTAL / area.logic


def fitted(rows: Sequence[Row]) -> dict[str, float]:
    """Gauss-Newton steps on the weights' logarithms, which keeps the weights positive."""
    names = sorted({term for terms, _, _ in rows for term in terms})
    sizes = np.array([[cost * terms.get(name, 0) for name in names] for terms, _, cost in rows])
    wanted, logs = np.array([cost * area for _, area, cost in rows]), np.zeros(len(names))
    for _ in range(200):
        parts = sizes * np.exp(logs)
        slopes = np.vstack([parts, PRIOR * np.eye(len(names))])
        errors = np.concatenate([wanted - parts.sum(axis=1), -PRIOR * logs])
        logs += np.linalg.lstsq(slopes, errors)[0].clip(-1, 1) / 4
    return dict(zip(names, np.exp(logs).round(3).tolist()))


def main() -> None:
    parser = parser_of("fit_area", __doc__)
    parser.add_argument("folders", nargs="*", type=Path, metavar="DIR")
    npus = {str(folder): load_npu(folder) for folder in parser.parse_args().folders}
    with TemporaryDirectory() as scratch:
        for number, (source, settings) in enumerate(DESIGNS):
            output, keys = Path(scratch, str(number)), load_architecture(None, settings.split())
            driver.compile(
                driver.Request(output=output, also=(EXAMPLES / source,), architecture=keys)
            )
            npus[f"{source} {settings}"] = load_npu(output)
        rows = {name: list(rows_of(npu)) for name, npu in npus.items()}
    weights = fitted([row for each in rows.values() for row in each])
    WEIGHTS.write_text(json.dumps(weights, indent=2) + "\n")
    for name, npu in npus.items():
        _, logic, _ = rows[name][-1]
        print(f"{logic:12,.0f} {estimate(npu.description).logic / logic - 1:+7.1%}  {name}")


if __name__ == "__main__":
    main()
