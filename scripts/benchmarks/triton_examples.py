"""The Triton examples beside the same work as linalg on whole tensors."""

from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from benchmarks.float_workloads import PRODUCT, SUM, Program, softmax
from benchmarks.measure import Bench, Row, each, table

EXAMPLES = Path(__file__).parents[2] / "examples" / "triton"
NPU = ("--matrix", "4x4x1", "--lanes", "4", "--strict")


def measure(bench: Bench) -> Iterator[str]:
    if find_spec("triton") is None:
        yield "Skipped: the extra `triton` is not installed."
        return
    wholes = {"add": _add(), "softmax": softmax(64, 64), "flash_attention": _attention()}
    pairs = {name: (EXAMPLES / f"{name}.py", bench.source(text)) for name, text in wholes.items()}
    first, *others = (source for pair in pairs.values() for source in pair)
    npu = bench.compile(first, *NPU, *(word for each in others for word in ("--also", each))).folder

    def row(name: str) -> Row:
        kernel, whole = pairs[name]
        sources = [(kernel,), (whole,), (whole, "--fast-math")]
        ours, plain, free = (bench.compile(*x, "--npu", npu, "--strict").run() for x in sources)
        return f"`{name}.py`", ours["cycles"], ours["dma_bytes"], plain["cycles"], free["cycles"]

    headings = ("Example", "Cycles", "DMA bytes", "Cycles of linalg", "With `--fast-math`")
    yield table(headings, each(row, pairs))


def _add() -> str:
    p = Program(i=1000)
    return p.returning(p.binary("addf", p.argument("i"), p.argument("i")))


def _attention() -> str:
    """It divides after the second product, where there are fewer elements."""
    p = Program(s=64, t=64, e=32)
    queries, keys, values = map(p.argument, ("se", "te", "te"))
    scores = p.scaled("mulf", p.apply(PRODUCT, queries, keys, to="st"), 32**-0.5)
    peak = p.apply("%y = arith.maxnumf %a, %old : T", scores, to="s", first="0xFF800000")
    powers = p.apply("%y = math.exp %a : T", p.binary("subf", scores, peak))
    mixed = p.apply(PRODUCT, powers, values, to="se")
    return p.returning(p.binary("divf", mixed, p.apply(SUM, powers, to="s")))
