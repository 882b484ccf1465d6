"""Sets `--area`'s transistors beside the quick estimate, block by block.

scripts/measure area_check DIR            DIR: a folder that npu-compile wrote
scripts/measure area_check DIR --flat     and beside the NPU synthesised as one part
"""

from pathlib import Path

from benchmarks.measure import parser_of
from npu_compile.hardware.area.estimate import estimate
from npu_compile.hardware.area.measure import measure
from npu_compile.target.existing import load_npu
from npu_compile.toolchain import rtlil, yosys
from npu_compile.toolchain.technologies import Gates, PartSize


def flat(hw: Path, top: str) -> PartSize:
    parts = rtlil.parts(yosys.elaborate(hw, top), {f"{top.removesuffix('top')}sram"})
    whole = next(part for part in parts if not part.path)
    return yosys.map_part(whole.text, Gates(), f"synthesising {top}")


def main() -> None:
    parser = parser_of("area_check", __doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--flat", action="store_true")
    options = parser.parse_args()
    npu = load_npu(options.folder)
    measured, estimated = measure(npu.hw), estimate(npu.description)
    guesses = {block.name: block.logic for block in estimated.blocks}
    rows = [(block.name, block.logic, guesses[block.name]) for block in measured.blocks]
    print(f"{'block':28}{'Yosys':>12}{'estimate':>12}{'ratio':>7}")
    for name, logic, guess in [*rows, ("all logic", measured.logic, estimated.logic)]:
        print(f"{name:28}{logic:12,.0f}{guess:12,.0f}{guess / max(logic, 1):7.2f}")
    if options.flat:
        whole = flat(npu.hw, npu.description.top_module)
        print(f"flat: {whole.logic:,.0f} transistors and {whole.depth:.0f} gates deep")
        print(f"in parts: {measured.logic:,.0f} and {measured.depth:.0f}")


if __name__ == "__main__":
    main()
