"""Several vector jobs behind a contraction hide behind the array, which runs a tile ahead."""

import numpy as np
import pytest

from helpers.linalg_text import Function

ROWS, COLUMNS, DEPTH = 70, 24, 96


def chain():
    f = Function()
    operands = [f.argument((ROWS, DEPTH), "i8"), f.argument((DEPTH, COLUMNS), "i8")]
    x = f.named("matmul", operands, f.filled((ROWS, COLUMNS), "i32"))
    for _ in range(3):
        x = f.map([x, f.argument((ROWS, COLUMNS), "i32")], "%y0 = arith.muli %a, %b : T")
    return f.returning(x)


def checked(compiled, **options):
    run = compiled.check(**options)
    a, b, *factors = (each.astype(np.int32) for each in run.inputs)
    assert np.array_equal(run.outputs[0], a @ b * np.prod(factors, 0, np.int32))
    return run


def test_a_chain_beats_a_hand_over_and_its_schedule_repeats_it(compiler, roomy):
    chained = compiler(chain(), roomy)
    handed = compiler(chain(), roomy, {"matmul": {"handover": True}})
    assert chained.schedule["matmul"]["inside"]
    assert checked(chained, stress=False).cycles < checked(handed, stress=False).cycles
    again = compiler(chain(), roomy, chained.folder / "schedule.toml")
    assert again.files("sw") == chained.files("sw")


@pytest.mark.parametrize(
    ("tile", "buffers"),
    [({"d0": 16}, 2), ({"d0": 36, "d1": 10}, 3), ({"d0": 16}, 1)],
    ids=["a short last tile", "two tile loops", "one buffer, so in turns"],
)
def test_any_tiles_give_the_same_results(compiler, roomy, tile, buffers):
    root = "generic#3"
    keys = {name: {"inside": root} for name in ("matmul", "generic", "generic#2")}
    keys["matmul"]["out0"] = {"buffers": buffers}
    checked(compiler(chain(), roomy, keys | {root: {"tile": tile}}))
