"""Fusion by cost: which bodies become several jobs."""

import pytest

from helpers.flow import EXAMPLES, Compiler
from helpers.linalg_text import Function
from npu_compile.dialects.base import context
from npu_compile.dialects.syntax import parse
from npu_compile.pe.dialect import read_engines
from npu_compile.target.architecture_file import load_architecture

ROWS, COLUMNS = 70, 16
SCALED = "%p = arith.muli %a, %b : T; %k = arith.constant 3 : T; %y0 = arith.shrsi %p, %k : T"


def scaled_three_times(depth):
    """A product of `depth` terms, or none, whose results each meet three more factors."""
    f = Function()
    x = f.argument((ROWS, depth or COLUMNS), "i8" if depth else "i32")
    if depth:
        sums = f.filled((ROWS, COLUMNS), "i32")
        x = f.named("matmul", [x, f.argument((depth, COLUMNS), "i8")], sums)
    for _ in range(3):
        x = f.map([x, f.argument((ROWS, COLUMNS), "i32")], SCALED)
    return f.returning(x)


def architecture(slack):
    keys = ["vector.lanes=2", "matrix.shape=2x2x2", "scratchpad.kib=32", f"vector.slack={slack}"]
    return load_architecture(None, keys)


@pytest.mark.parametrize(
    ("depth", "slack", "multipliers"),
    [(64, 3, 1), (64, 0, 3), (4, 3, 3), (0, 3, 3), (0, 1000, 3)],
    ids=["hidden", "no slack", "short sums", "nothing to hide behind", "area times time grows"],
)
def test_the_lanes_get_the_multipliers_that_pay(tmp_path, depth, slack, multipliers):
    text = scaled_three_times(depth)
    merged = Compiler(tmp_path).to("phs-aggregate", text, None, architecture=architecture(slack))
    with context():
        units = read_engines(parse(merged))["vector"].units
    assert sum(unit.kind == "multiplier" for unit in units) == multipliers


def with_a_polynomial():
    """Beside the product, one operation on a few elements has three multipliers of its own."""
    f = Function()
    sums = f.filled((ROWS, COLUMNS), "i32")
    a, b = f.argument((ROWS, 512), "i8"), f.argument((512, COLUMNS), "i8")
    x, c = f.argument((50,), "i32"), f.argument((50,), "i32")
    steps = (
        f"%p{n} = arith.muli %s{n}, %a : T; %s{n + 1} = arith.addi %p{n}, %b : T" for n in range(3)
    )
    body = "; ".join(steps).replace("%s0", "%a").replace("%s3", "%y0")
    return f.returning(f.named("matmul", [a, b], sums), f.map([x, c], body))


def test_one_operations_own_body_is_cut(tmp_path):
    compiled = Compiler(tmp_path)(with_a_polynomial(), None, architecture=architecture(3))
    (said,) = compiled.report.splits
    assert said.jobs == {"generic": [op.name for op in compiled.report.ops if op.unit == "vector"]}
    assert (len(said.jobs["generic"]), said.needs["multiplier"]) == (3, 1)


def test_the_talks_alu_stays_one_job(tmp_path):
    pes = Compiler(tmp_path).to("linalg-to-phs", EXAMPLES / "alu.mlir", None)
    assert pes.count("phs.pe") == 1


def test_the_report_says_what_was_split(tmp_path):
    split = Compiler(tmp_path)(scaled_three_times(64), None, architecture=architecture(3))
    (said,) = split.report.splits
    (jobs,) = said.jobs.values()
    assert jobs == [op.name for op in split.report.ops if op.unit == "vector"]
    assert (said.fused_needs["multiplier"], said.needs["multiplier"]) == (3, 1)
    assert said.transistors_saved / said.fused_transistors > said.cycles_paid / said.fused_cycles
