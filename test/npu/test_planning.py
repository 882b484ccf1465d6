"""What the planner promises: small code, honest estimates, repeatable and steerable output."""

import numpy as np
import pytest

import make_shapes
from helpers import flow_programs as programs
from helpers.flow import EXAMPLES, Compiler, schedule_file
from helpers.linalg_text import Function

MODEL = EXAMPLES / "models" / "shapes.tflite"


def jobs_of(compiled):
    queues = compiled.report.estimate.queues
    return sum(count for unit in ("vector", "matrix") for _, count in queues[unit])


@pytest.mark.parametrize(
    ("small", "large"),
    [
        (programs.add(5_001), programs.add(250_001)),
        (programs.matmul(35, 35, 259), programs.matmul(131, 131, 1027)),
    ],
    ids=["add", "matmul"],
)
def test_code_does_not_grow_with_the_tensors(compiler, cramped, small, large):
    """The work is 50 times larger or more; other tiles may leave other remainders."""
    lines = [
        (compiler(text, cramped).folder / "sw" / "kernel.s").read_text().count("\n")
        for text in (small, large)
    ]
    assert lines[1] < 2.5 * lines[0]


@pytest.mark.parametrize(
    "text",
    [programs.add(20_000), programs.matmul(64, 72, 80), programs.convolution(14, 12)],
    ids=["add", "matmul", "convolution"],
)
def test_the_estimate_is_within_a_tenth(compiler, roomy, text):
    compiled = compiler(text, roomy)
    run = compiled.check(stress=False)
    assert compiled.report.estimate.cycles == pytest.approx(run.cycles, rel=0.1)
    assert jobs_of(compiled) == run.jobs


def test_a_schedule_is_followed_however_its_file_was_saved(compiler, roomy):
    keys = {"tile": {"d0": 8, "d1": 10, "d2": 12}, "order": ["d1", "d0"]}
    keys["in0"] = {"buffers": 3, "reuse": False}
    text, schedule = programs.matmul(16, 30, 24), schedule_file({"matmul": keys})
    plain = compiler(text, roomy, schedule)
    chosen = plain.schedule["matmul"]
    assert (chosen["tile"], chosen["order"]) == (keys["tile"], ["d1", "d0", "d2"])
    assert chosen["in0"]["buffers"] == 3
    assert plain.check().jobs == 2 * 3 * 2
    windows = compiler(text, roomy, "\ufeff" + schedule.replace("\n", "\r\n"))
    assert windows.files("sw") == plain.files("sw")


def test_the_same_source_gives_the_same_bytes(compiler):
    first, second = (compiler(programs.convolution(6, 5), None) for _ in range(2))
    for part in "hw", "sw":
        assert first.files(part) == second.files(part)


@pytest.fixture(scope="module")
def trained(for_the_model, tmp_path_factory):
    return Compiler(tmp_path_factory.mktemp("trained"))(MODEL, for_the_model, strict=False)


def test_a_models_schedule_gives_the_same_firmware(compiler, for_the_model, trained):
    again = compiler(MODEL, for_the_model, trained.folder / "schedule.toml", strict=False)
    assert again.files("sw") == trained.files("sw")


def retrained(branch):
    """Other weights, and so other scales and zero points."""
    rng, weights = np.random.default_rng(1), {}
    for name, shape in make_shapes.FILTERS.items():
        weights[name] = rng.normal(0, 0.4, shape).astype(np.float32)
        channels = shape[3 if name == "depthwise" else 0]
        weights[f"{name}/bias"] = rng.normal(0, 0.2, channels).astype(np.float32)
    weights["pointwise"] *= branch
    samples, _ = make_shapes.network(make_shapes.draw(rng, 8)[0] - 0.3, weights)
    return make_shapes.quantise(weights, samples)


@pytest.mark.parametrize("branch", [0.05, 1], ids=["smaller branch", "larger branch"])
def test_retraining_needs_no_new_hardware(compiler, for_the_model, trained, tmp_path, branch):
    """The residual sum scales its two inputs differently, by which of them is the larger."""
    (tmp_path / "shapes.tflite").write_bytes(retrained(branch))
    again = compiler(tmp_path / "shapes.tflite", for_the_model, strict=False)
    assert again.core_reasons == trained.core_reasons
    jobs = again.check().jobs
    assert branch < 1 or jobs == jobs_of(trained)  # in the example, the branch is the larger
    assert len(again.report.ops) <= len(trained.report.ops) + 1  # else the sum runs on its own


def test_a_producer_follows_a_reader_that_is_computed_further_out(compiler, roomy):
    """The first sum is read by the second, which covers whole rows, and by the root's tiles."""
    f = Function()
    x, add = f.argument((12, 16), "i32"), "%y0 = arith.addi %a, %b : T"
    first = f.map([x, x], add)
    second = f.map([first, x], add)
    text = f.returning(f.map([first, second], add))
    first, second, root = compiler(text, roomy, fuse=False).schedule
    schedule = {first: {"inside": root}, second: {"inside": root, "at": "d0"}}
    schedule[root] = {"tile": {"d0": 4, "d1": 4}, "order": ["d0", "d1"]}
    run = compiler(text, roomy, schedule, fuse=False).check()
    assert np.array_equal(run.outputs[0], 5 * run.inputs[0])
    assert run.jobs == 3 + 3 + 3 * 4
