"""Random programs with every feature give NumPy's results. scripts/random-programs runs more."""

import json
from dataclasses import replace

import numpy as np
import pytest

from helpers.any_programs import MOVES, TYPES, AnyProgram, Recipe
from helpers.picked_steps import PICKED
from helpers.scalar_values import ROUNDINGS, rounded
from random_runs.__main__ import Worker, main
from random_runs.tiers import TIERS, Outcome, check, differences

# The compiler refuses some programs with these steps, and its message then has these words.
REFUSALS = {"negative_pad": "negative amount", "rounding": "cannot round", "wide_index": "32 bits"}
# The steps that pick need a DMA that gathers and shuffles, so the built-in set's tests have them.
COMPILED = [move for move in MOVES if move not in (*REFUSALS, *PICKED)]
ALONE = [
    pytest.param(
        Recipe(seed, ((move, seed),), 30, on_memrefs, TYPES[seed % len(TYPES)]),
        id=f"{move} on {'memrefs' if on_memrefs else 'tensors'}",
    )
    for seed, move in enumerate(dict.fromkeys(COMPILED))
    for on_memrefs in (False, True)
    if not (move == "tosa" and on_memrefs)
]


@pytest.mark.parametrize("recipe", ALONE)
def test_each_feature_alone(cramped, recipe):
    for tier in "reference", "dispatch":
        assert check(tier, AnyProgram(recipe), cramped) == Outcome("right"), tier


@pytest.mark.parametrize("seed", range(24))
def test_features_together(cramped, seed):
    tier = "rtl" if seed < 3 else ("dispatch", "cpu", "plan")[seed % 3]
    assert check(tier, AnyProgram(Recipe.drawn(seed, COMPILED)), cramped) == Outcome("right")


@pytest.mark.parametrize(("move", "words"), REFUSALS.items())
def test_a_hard_feature_is_right_or_refused_by_name(cramped, move, words):
    recipes = (Recipe(seed, ((move, seed),), 30, False, ("i32",)) for seed in range(10))
    outcomes = [check("dispatch", AnyProgram(recipe), cramped) for recipe in recipes]
    assert {outcome.verdict for outcome in outcomes} == {"right", "refused"}
    assert all(words in outcome.detail for outcome in outcomes if outcome.verdict == "refused")


def test_a_negative_pad_is_refused_beside_tosa_too(cramped):
    """TOSA's lowering folds away a pad whose result has the type of its source."""
    steps = ("tosa", 3830967839), ("negative_pad", 2436217918)
    program = AnyProgram(Recipe(1118, steps, 8, False, ("i8", "i32", "f32")))
    assert "low[1] high[-1]" in program.text
    assert REFUSALS["negative_pad"] in check("dispatch", program, cramped).detail


def test_an_input_that_cannot_change_the_result_is_not_poison(cramped):
    """The body clamps its input so tightly that the PE needs no stream for it."""
    steps = ("insert_in_a_loop", 2985517952), ("elementwise", 1442257391)
    program = AnyProgram(Recipe(4564, steps, 8, False, ("i8", "i16", "i32")))
    assert check("plan", program, cramped) == Outcome("right")


@pytest.mark.parametrize("tier", [tier for tier in TIERS if tier != "audit"])
def test_a_tier_sees_one_wrong_bit(cramped, tier):
    program = AnyProgram(Recipe(0, (("diagonal", 0),), 8, False, ("i32",)))
    want = program.f.expected["result0"] = program.f.expected["result0"].copy()
    want.flat[-1] ^= 1
    assert check(tier, program, cramped) == Outcome("wrong", "result0")


def test_the_audit_names_a_pass_that_changes_the_result(cramped):
    """Upstream ignores the strides when it folds the insertion of a pad into a fill."""
    program = AnyProgram(Recipe(0, (("insert", 6),), 8, False, ("i32",)))
    assert check("audit", program, cramped) == Outcome("wrong", "canonicalize")


def test_any_nan_is_right_but_the_sign_of_a_zero_counts():
    f = AnyProgram(Recipe(0, (("view", 0),), 8, False, ("f32",))).f
    f.expected = {"result0": np.float32([np.nan, 0.0])}
    assert not differences(f, {"result0": np.float32([-np.nan, 0.0])})
    assert differences(f, {"result0": np.float32([np.nan, -0.0])})
    assert differences(f, {"result0": np.float32([np.inf, 0.0])})


def test_the_evaluators_rounding():
    """Between 2048 and 4096, f16 has the even numbers. Its largest is 65504."""
    exact = np.array([2049.0, -2049.0, 2051.0, 65520.0, 1e-9])
    assert dict(zip(ROUNDINGS, (rounded(exact, np.float16, m).tolist() for m in ROUNDINGS))) == {
        "to_nearest_even": [2048, -2048, 2052, np.inf, 0],
        "to_nearest_away": [2050, -2050, 2052, np.inf, 0],
        "toward_zero": [2048, -2048, 2050, 65504, 0],
        "upward": [2050, -2048, 2052, np.inf, 2.0**-24],
        "downward": [2048, -2050, 2050, 65504, 0],
    }


def test_the_long_form_resumes_and_shrinks(cramped, tmp_path, monkeypatch, capsys):
    guilty = Recipe.drawn(0).steps[-1]
    assert len(Recipe.drawn(0).steps) > 1

    def verdict(_, tier, recipe):
        return Outcome("wrong", "result0") if guilty in recipe.steps else Outcome("right")

    monkeypatch.setattr(Worker, "check", verdict)
    (tmp_path / "npu").symlink_to(cramped)
    only = [f"--every={tier}=0" for tier in TIERS if tier != "cpu"] + ["--every=cpu=1"]
    assert main([str(tmp_path), "--seeds=0:2", *only])
    assert not main([str(tmp_path), "--seeds=1:3", *only])
    rows = map(json.loads, (tmp_path / "outcomes.jsonl").read_text().splitlines())
    assert [row["seed"] for row in rows] == [0, 1, 2]
    assert f"cpu, wrong 1 times (seeds 0): {guilty[0]}" in capsys.readouterr().out
    smallest = replace(Recipe.drawn(0), steps=(guilty,), largest=8)
    assert (tmp_path / "wrong-cpu-0.mlir").read_text().endswith(AnyProgram(smallest).text)
