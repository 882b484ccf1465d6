"""Float programs on RTL: the same bits as the source's order gives, whatever the compiler does."""

import json

import numpy as np
import pytest

from benchmarks import float_workloads as workloads
from benchmarks.accuracy import samples
from benchmarks.float_workloads import PRODUCT, SUM
from helpers.flow import make_npu
from helpers.flow_programs import ENCODER_LAYER
from helpers.linalg_text import Function
from npu_compile.cli import run as run_command
from npu_compile.reference.host import differing


def body(text, flags="none"):
    text = text.replace(" : T", f" fastmath<{flags}> : f32")
    return text.replace("%y", "%y0").replace("%old", "%o0")


def reduction(indices, shapes, result, text, first="-0.0"):
    f = Function()
    ins = [f.table(s) if isinstance(s, np.ndarray) else f.argument(s, "f32") for s in shapes]
    return f.returning(f.generic(indices, ins, [f.filled(result, "f32", first)], text))


def in_order(terms):
    """Sums over the first axis."""
    return np.add.accumulate(terms, 0)[-1]


def spread(*shape, seed=0):
    """So different in size that any other order of a sum shows."""
    rng = np.random.default_rng(seed)
    return np.float32(rng.standard_normal(shape) * 10.0 ** rng.integers(-3, 4, shape))


@pytest.fixture(scope="module")
def reordering(tmp_path_factory):
    fast = body(PRODUCT, "fast")
    ops = [reduction("i, k; k, j -> i, j", [(8, 8)] * 2, (8, 8), fast)]
    ops.append(reduction("i; i -> ", [(8,), (8,)], (), fast))
    settings = {"vector.lanes": 2, "vector.stages": 3, "matrix.shape": "2x1x3"}
    return make_npu(tmp_path_factory.mktemp("reordering"), ops, settings | {"memory.bus_bits": 64})


def test_an_encoder_layer(compiler, transformer):
    assert compiler(ENCODER_LAYER, transformer).check().tolerance == 0


@pytest.mark.parametrize("name", ["exp", "log", "erf", "rsqrt"])
def test_a_math_function_has_the_same_bits_in_a_pe_as_folded(compiler, transformer, name):
    x, f = samples("f32", 2000), Function()
    operands = f.argument(x.shape, "f32"), f.table(x)
    results = [f.map([each], f"%y0 = math.{name} %a : T") for each in operands]
    compiled = compiler(f.returning(*results), transformer)
    assert [op.unit for op in compiled.report.ops].count("vector") == 1
    assert not differing(*compiled.check([x], stress=False).outputs).any()


def test_a_function_that_the_npu_lacks_is_all_that_the_core_does(compiler, transformer):
    text = "%n = arith.constant 3 : i32; %c = math.fpowi %a, %n : T, i32; %t = math.tanh %c : T"
    text += "; %y = math.exp %t : T"
    compiled = compiler(workloads.elementwise(text, 40), transformer, strict=False)
    assert compiled.core_reasons == ["this NPU has no unit for math.tanh on f32"]
    compiled.check()


@pytest.mark.parametrize("unit", ["vector", "matrix"])
def test_a_sum_over_two_loops_keeps_its_order_across_tiles(compiler, transformer, unit):
    x = spread(7, 5, 70)
    text = reduction("k, i, l -> i", [x.shape], (5,), body(SUM))
    run = compiler(text, transformer, {"generic": {"unit": unit}}).check([x])
    np.testing.assert_array_equal(run.outputs[0], in_order(x.transpose(0, 2, 1).reshape(-1, 5)))


def test_no_zero_is_added_to_a_sum_and_none_multiplies_an_infinity(compiler, transformer):
    """As on a depthwise layer's diagonal, or past the end of a loop."""
    x, w = np.full((5, 4), -0.0, np.float32), abs(spread(3, 4))
    x[0, 1] = np.inf
    want = np.full((3, 4), -0.0, np.float32)
    want[0, 1] = np.inf
    depthwise = reduction("h + r, c; r, c -> h, c", [x.shape, w], want.shape, body(PRODUCT))
    assert not differing(compiler(depthwise, transformer).check([x]).outputs[0], want).any()
    pooling = reduction("h + r, c; r -> h, c", [x.shape, w[:, 0]], want.shape, body(SUM))
    pooled = compiler(pooling, transformer, {"generic": {"unit": "matrix"}}).check([x])
    assert not differing(pooled.outputs[0], want).any()


def test_a_bias_stays_behind_its_sum(compiler, transformer):
    x, w, bias, f = spread(3, 9), spread(9, 5, seed=1), spread(3, 5, seed=2), Function()
    ins = [f.argument(x.shape, "f32"), f.table(w)]
    product = f.named("matmul", ins, f.filled((3, 5), "f32", 0.0))
    run = compiler(f.returning(f.named("add", [product, f.table(bias)], product)), transformer)
    want = in_order(x.T[:, :, None] * w[:, None]) + bias
    np.testing.assert_array_equal(run.check([x]).outputs[0], want)


def test_the_lanes_share_a_maximum_without_any_flag(compiler, transformer):
    x = -abs(spread(3, 101))
    x[1, 50], x[2, 3], x[2, 98] = np.nan, -0.0, 0.0
    text = body("%y = arith.maximumf %a, %old : T")
    compiled = compiler(reduction("i, k -> i", [x.shape], (3,), text, "0xFF800000"), transformer)
    assert compiled.schedule["generic"]["partial_results"] > 1
    want = np.float32([x[0].max(), np.nan, 0])
    assert not differing(compiled.check([x]).outputs[0], want).any()


def test_a_constant_sum_is_folded_in_order(compiler, transformer):
    x = spread(40, 3)
    compiled = compiler(reduction("k, i -> i", [x], (3,), body(SUM)), transformer)
    assert compiled.units == {"dma"}
    np.testing.assert_array_equal(compiled.check().outputs[0], in_order(x))


def test_only_a_flag_lets_the_array_reduce_in_a_tree(compiler, reordering):
    a, b = spread(8, 30), spread(30, 4, seed=1)
    text = reduction("i, k; k, j -> i, j", [a.shape, b.shape], (8, 4), body(PRODUCT))
    strict = compiler(text, reordering).check([a, b], stress=False)
    fast = compiler(text, reordering, fast_math=True).check([a, b], stress=False)
    np.testing.assert_array_equal(strict.outputs[0], in_order(a.T[:, :, None] * b[:, None]))
    assert (fast.outputs[0] != strict.outputs[0]).any()
    assert strict.tolerance == 0 < fast.tolerance


def test_a_flag_lets_a_dot_product_be_shared_and_contracted(compiler, reordering):
    (vector, _) = json.loads((reordering / "hw/npu.json").read_text())["engines"]
    assert ["f32.fma"] in [unit["modes"] for unit in vector["datapath"]["units"]]
    text = reduction("i; i -> ", [(999,), (999,)], (), body(PRODUCT, "reassoc,contract"))
    compiled = compiler(text, reordering)
    assert compiled.schedule["generic"]["partial_results"] > 1
    compiled.check()


def test_a_run_catches_an_error_of_one_ulp(compiler, transformer, capsys):
    """One constant in the firmware is a last bit off, and is added to zero."""
    weights, f = np.float32([1.25, 1234.5678, -3, 7]), Function()
    x = f.argument((4,), "f32")
    folder = compiler(f.returning(f.named("add", [x, f.table(weights)], x)), transformer).folder
    np.save(folder / "x.npy", np.zeros(4, np.float32))
    command = [str(folder), "--input", str(folder / "x.npy")]
    assert run_command.main(command) == 0
    elf, wrong = folder / "sw/kernel.elf", weights.copy()
    wrong[1] = np.nextafter(weights[1], np.inf)
    elf.write_bytes(elf.read_bytes().replace(weights.tobytes(), wrong.tobytes()))
    assert run_command.main(command) == 1
    message = " ".join(capsys.readouterr().err.split())
    assert "1 of 4 elements: the first, [1], is 1234.5679 (0x449a522c) but should be" in message
