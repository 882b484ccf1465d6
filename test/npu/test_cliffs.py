"""Programs that are not plain nests as written still run at nearly the lanes' or the bus's rate."""

from pathlib import Path

import pytest

from helpers.any_programs import TYPES, AnyProgram, Recipe
from helpers.flow import make_npu
from helpers.linalg_text import Function
from random_runs.tiers import Outcome, check

PROGRAMS = sorted((Path(__file__).parent / "programs" / "cliffs").glob("*.mlir"))
LEAST = 1084  # The lanes take so long for 16,384 elements, and the bus for as many of i32.
# The lanes share these three on floats, and the last is PyTorch's. test_kernels.py has integers.
RANDOM = [("argmax", 1), ("argmax", 9), ("argmax", 19), ("long_index", 0), ("short_rows", 0)]


def random_program(move, seed):
    return AnyProgram(Recipe(seed, ((move, seed),), 20, False, TYPES[seed % 2 * 2]))


def counting(size):
    f = Function()
    body = "%i = linalg.index 0 : index; %k = arith.index_cast %i : index to i32;"
    return f.returning(f.map([f.argument((size,), "i32")], f"{body} %y0 = arith.xori %a, %k : T"))


@pytest.fixture(scope="module")
def made_for_them(tmp_path_factory):
    ops = [*PROGRAMS, counting(1000), *(random_program(*each).text for each in RANDOM)]
    settings = {"vector.lanes": 16, "scratchpad.kib": 128, "pipeline.depth": 120}
    return make_npu(tmp_path_factory.mktemp("cliffs"), ops, settings)


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: path.stem)
def test_the_estimate_is_near_the_least(compiler, made_for_them, program):
    factor = 4 if program.stem == "row_loop_scan" else 2  # A scan does its work twice.
    assert compiler(program, made_for_them).report.estimate.cycles <= factor * LEAST


@pytest.mark.parametrize(("move", "seed"), RANDOM)
def test_shared_and_joined_lanes_give_the_same_bits(made_for_them, move, seed):
    assert check("plan", random_program(move, seed), made_for_them) == Outcome("right")


def test_a_long_index_needs_no_long_table(compiler, made_for_them):
    built = compiler(counting(1 << 20), made_for_them)
    assert max(map(len, built.files("sw").values())) < 1 << 19
