"""Synthesises each distinct part of an NPU once, and sums the parts into blocks."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from npu_compile.hardware.area.blocks import Kind, Place, block_of, in_order
from npu_compile.hardware.area.model import Area, Block, scratchpad
from npu_compile.support import progress
from npu_compile.target.existing import read_description
from npu_compile.toolchain import process, rtlil, yosys
from npu_compile.toolchain.technologies import Fpga, Gates, PartSize, Technology

# These modules are synthesised apart: the blocks, and what they hold many of.
PARTS = (
    *("matrix_array", "matrix_pe", "accumulator", "vector_array", "vector_pe"),
    *("matrix_engine", "vector_engine", "engine_jobs", "stream_registers"),
    *("reader", "read_row", "writer", "scratchpad", "sram", "dma_in", "dma_out"),
)


def measure(hw: Path, technology: Technology | None = None) -> Area:
    """Measures the area in transistors, unless a `technology` is given."""
    technology = technology or Gates()
    npu = read_description(hw / "npu.json")
    memory = scratchpad(npu, technology)
    prefix = npu.top_module.removesuffix("top")
    with progress.step("reading the RTL into Yosys"):
        design = yosys.elaborate(hw, npu.top_module)
        parts = list(rtlil.parts(design, {prefix + name for name in PARTS}))
    logic = [part for part in parts if part.module != f"{prefix}sram"]
    figures = _synthesise(parts if isinstance(technology, Fpga) else logic, technology)

    blocks: defaultdict[Place, list[PartSize]] = defaultdict(list)
    for part in logic:
        blocks[block_of(part.path)].append(figures[part.text])
    banks = [figures[p.text] for p in parts if p.module == f"{prefix}sram" and p.text in figures]
    return Area(
        technology=technology.name,
        unit=technology.unit,
        depth_unit=technology.depth_unit,
        blocks=[_block(*place, blocks[place]) for place in sorted(blocks, key=in_order)],
        memories=[memory.model_copy(update={"resources": _bank_resources(banks)})],
    )


def _synthesise(parts: Sequence[rtlil.Part], technology: Technology) -> dict[str, PartSize]:
    """Maps each part's text to its figures. The longest start first, to even out the load."""
    modules = {part.text: part.module for part in parts}
    texts = sorted(modules, key=len, reverse=True)
    figures: dict[str, PartSize] = {}

    def synthesise(text: str) -> None:
        figures[text] = yosys.map_part(text, technology, f"synthesising {modules[text]}")

    with progress.repeating(lambda: f"synthesis: {len(figures)} of {len(texts)} parts are done"):
        process.together(*(partial(synthesise, text) for text in texts))
    return figures


def _block(name: str, kind: Kind, parts: Sequence[PartSize]) -> Block:
    return Block(
        name=name,
        kind=kind,
        logic=round(sum(part.logic for part in parts), 3),
        flip_flops=sum(part.flip_flops for part in parts),
        depth=round(max(part.depth for part in parts), 3),
        resources=_resources(parts),
    )


def _resources(parts: Sequence[PartSize]) -> dict[str, int]:
    total: Counter[str] = Counter()
    for part in parts:
        total.update(part.resources)
    return dict(total)


def _bank_resources(banks: Sequence[PartSize]) -> dict[str, int]:
    """A small bank may be made of LUTs."""
    return _resources(banks) | {"LUTs": int(sum(bank.logic for bank in banks))} if banks else {}
