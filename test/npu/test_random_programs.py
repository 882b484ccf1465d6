"""Whatever the program, the NPU and the schedule, RTL under stress gives NumPy's answer."""

import random

import pytest

from helpers.random_programs import RandomProgram
from npu_compile.support.errors import CompileError
from random_runs.tiers import differences

NPUS = ("roomy", "cramped", "wide")


def cases(first, count):
    return [(NPUS[seed % len(NPUS)], seed) for seed in range(first, first + count)]


@pytest.mark.parametrize(("npu", "seed"), cases(1000, 45), indirect=["npu"])
def test_a_random_program_runs_on_the_npu_alone(compiler, npu, seed):
    program = RandomProgram(seed)
    compiled = compiler(program.text, npu, fuse=seed % 5 > 0)
    assert "core" not in compiled.units
    outputs = compiled.check(program.f.inputs, seed=seed).outputs
    assert not differences(program.f, {f"result{n}": y for n, y in enumerate(outputs)})


@pytest.mark.parametrize(("npu", "seed"), cases(2000, 9), indirect=["npu"])
def test_the_planners_schedule_gives_the_same_firmware(compiler, npu, seed):
    text = RandomProgram(seed).text
    planned = compiler(text, npu)
    assert compiler(text, npu, planned.folder / "schedule.toml").files("sw") == planned.files("sw")


def edits(rng, planned):
    """Changes that a user might make to a schedule: (operation, key, value), in any order."""
    names, found = list(planned), []
    for name, following in zip(names, [*names[1:], None], strict=True):
        keys = planned[name]
        loops = keys.get("order") or ["d0"]
        options = {
            "tile": {loop: rng.randint(1, 9) for loop in loops if rng.random() < 0.7},
            "order": rng.sample(loops, len(loops)),
        }
        if "array" in keys:  # it runs on an engine
            options |= {"inside": following or False, "at": rng.choice(["d0", "d1"])}
        for key in {"swap", "handover"} & keys.keys():
            options[key] = not keys[key]
        if "partial_results" in keys:
            options["partial_results"] = rng.choice([1, 2, 3, 8])
        if "array" in keys:
            options["array"] = {axis: rng.choice(loops) for axis in keys["array"]}
        for operand in (key for key in keys if key[-1].isdigit()):
            choices = {
                "buffers": rng.randint(1, 3),
                "reuse": rng.random() < 0.5,
                "transpose": rng.random() < 0.5,
                "padding": rng.choice([0, 1, 4, 24]),
                "memory": rng.choice(["main", "scratchpad"]),
            }
            options[operand] = {key: value for key, value in choices.items() if rng.random() < 0.5}
        found += [(name, key, options[key]) for key in sorted(options)]
    return rng.sample(found, len(found))


def is_followed(key, asked, chosen):
    """The planner writes its choices in full, but leaves out what cannot matter."""
    if key in ("tile", "order") and key not in chosen:  # It runs in another operation's loops.
        return chosen.get("inside") is not False
    if key == "tile":  # A loop that fits into one tile is not listed.
        return chosen[key].items() <= asked.items()
    if key == "order":
        return [loop for loop in asked if loop in chosen[key]] == chosen[key][: len(asked)]
    if key[-1].isdigit():  # An operand never has more buffers than tiles.
        return chosen.get(key, {}).get("buffers", 1) <= asked.get("buffers", 64)
    return key == "inside" or chosen.get(key) == asked


@pytest.mark.parametrize(("npu", "seed"), cases(3000, 12), indirect=["npu"])
def test_a_random_schedule_keeps_the_result_or_is_refused(compiler, npu, seed):
    text, schedule, accepted = RandomProgram(seed, steps=3, largest=600).text, {}, []
    tried = edits(random.Random(seed), compiler(text, npu).schedule)[:8]
    for name, key, value in tried:
        edited = schedule | {name: schedule.get(name, {}) | {key: value}}
        try:
            compiler.to("plan", text, npu, edited)
        except CompileError as refusal:
            assert "the schedule of" in str(refusal)
        else:
            schedule = edited
            accepted.append((name, key, value))
    assert 3 * len(accepted) >= len(tried) > 0
    compiled = compiler(text, npu, schedule)
    for name, key, value in accepted:
        assert is_followed(key, value, compiled.schedule[name]), (name, key, value)
    compiled.check(seed=seed)
