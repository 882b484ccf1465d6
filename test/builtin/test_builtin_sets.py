"""An NPU that was made for no model runs programs that share no code with its specimens."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from helpers import flow_programs
from helpers.any_programs import TYPES, AnyProgram, Recipe
from helpers.flow import EXAMPLES, Compiler, make_npu
from helpers.linalg_text import Function
from helpers.picked_steps import PICKED
from npu_compile import driver, simulation
from npu_compile.pe.merge import merger
from npu_compile.support.errors import CompileError
from npu_compile.target.existing import load_npu
from npu_compile.target.registers import Queue
from random_runs.tiers import Outcome, check

CLIFFS = sorted((Path(__file__).parents[1] / "npu" / "programs" / "cliffs").glob("*.mlir"))
BINARY = ["addi", "subi", "muli", "andi", "ori", "xori", "shli"]
BINARY += [f"{name}{sign}i" for name in ("min", "max", "shr") for sign in "su"]
PREDICATES = ["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"]


def general(folder, ops, settings):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(merger, "MOST_WORK", 0)  # The first placement is as right as the best.
        return make_npu(folder, ops, settings | {"pipeline.depth": 1000})


@pytest.fixture(scope="module")
def int8(tmp_path_factory):
    f = Function()
    counting = f.returning(f.map([f.argument((8,), "i32")], "%y0 = math.ctpop %a : T"))
    ops = [Path("builtin:int8"), counting]
    return general(tmp_path_factory.mktemp("int8"), ops, {"matrix.shape": "8x8x8"})


@pytest.fixture
def compiler(tmp_path):
    return Compiler(tmp_path)


def check_on_the_model(built):
    run = simulation.run(built.folder, simulator="model")
    assert run.match, run.mismatches[0]


def test_it_has_the_optional_features_and_those_of_other_files(int8):
    npu = load_npu(int8).description
    assert npu.dma.lanes and npu.dma.gathers and npu.loops.zero_trips
    assert npu.matrix.window.taps == 5 and npu.vector.datapath.table == (256, 4)
    assert (npu.matrix.a.bytes, npu.matrix.b.bytes) == (1, 1)
    kinds = [unit.kind for unit in npu.vector.datapath.units]
    assert "counter" in kinds and kinds.count("multiplier") <= 2
    assert not any(kind.startswith("f32") for kind in kinds)


def test_a_model_leaves_only_trifles_to_the_core(compiler, int8):
    built = compiler(EXAMPLES / "models" / "shapes.tflite", int8, strict=False)
    assert all("has only" in why or "a few elements" in why for why in built.core_reasons)
    assert not any("several jobs" in op.reason for op in built.report.ops)
    check_on_the_model(built)


@pytest.mark.parametrize("program", CLIFFS, ids=lambda path: path.stem)
def test_ordinary_programs_need_no_core(compiler, int8, program):
    assert '"core"' not in compiler.to("dispatch", program, int8)


@pytest.mark.parametrize("element", ["i8", "i16", "i32"])
def test_plain_arithmetic_takes_a_job_for_each_operation(compiler, int8, element):
    f = Function()
    pair = [f.argument((64,), element) for _ in range(2)]
    results = [f.map(pair, f"%y0 = arith.{name} %a, %b : T") for name in BINARY]
    results += [f.map(pair, f"%y0 = arith.cmpi {p}, %a, %b : T", "i1") for p in PREDICATES]
    text = compiler.to("dispatch", f.returning(*results), int8)
    assert text.count('npu.unit = "vector"') == len(results)


@pytest.mark.parametrize(("p", "q", "filled"), [(-128, 7, True), (0, -3, False), (9, 0, True)])
def test_a_product_of_activations_with_zero_points_runs_on_the_array(compiler, int8, p, q, filled):
    f = Function()
    factors = [f.argument((2, 19, 24), "i8"), f.argument((2, 24, 13), "i8")]
    first = f.filled((2, 19, 13), "i32") if filled else f.argument((2, 19, 13), "i32")
    body = (
        f"%p = arith.constant {p} : i32; %q = arith.constant {q} : i32;"
        "%x = arith.extsi %a : i8 to i32; %w = arith.extsi %b : i8 to i32;"
        "%u = arith.subi %x, %p : i32; %v = arith.subi %w, %q : i32;"
        "%t = arith.muli %u, %v : i32; %y0 = arith.addi %o0, %t : i32"
    )
    product = f.generic("h, i, k; h, k, j -> h, i, j", factors, [first], body)
    built = compiler(f.returning(product), int8)
    assert {op.name: op.unit for op in built.report.ops}["generic"] == "matrix"
    check_on_the_model(built)


@pytest.mark.parametrize(
    ("indices", "shapes"),
    [
        ("i, j; j, i -> i, j", [(96, 80), (80, 96), (96, 80)]),
        ("i, 2 * j + 1; i, 79 - j -> i, j", [(96, 160), (96, 80), (96, 80)]),
        ("i, k; i, k -> i", [(1920, 4), (1920, 4), (1920,)]),
    ],
)
def test_the_dma_lays_out_what_the_lanes_would_read_one_by_one(compiler, int8, indices, shapes):
    f = Function()
    operands = [f.argument(shape, "i8") for shape in shapes]
    reduces = "k" in indices
    body = f"%y0 = arith.maxsi %a, {'%o0' if reduces else '%b'} : i8"
    built = compiler(f.returning(f.generic(indices, operands[:2], operands[2:], body)), int8)
    run = simulation.run(built.folder, simulator="model")
    assert run.match and run.cycles < 0.55 * 96 * 80


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("move", PICKED)
def test_picks_planes_and_masks_give_the_same_bits(int8, move, seed):
    program = AnyProgram(Recipe(seed, ((move, seed),), 8, seed % 3 == 0, TYPES[0]))
    assert check("plan", program, int8) == Outcome("right")


@pytest.mark.parametrize(
    ("table", "at", "reduces"),
    [
        ((50, 64), "%u, %j", True),
        ((50, 50, 64), "%u, %u, %j", False),
        ((114,), "%w", False),
        ((64, 50), "%j, %u", False),
    ],
    ids=["bag", "two indices", "windows", "columns"],
)
def test_the_dma_gathers_other_forms_of_rows(compiler, int8, table, at, reduces):
    f = Function()
    table, picks = f.argument(table, "i32"), f.argument((40,), "i32")
    body = (
        f"%j = linalg.index {int(not reduces)} : index; %u = arith.index_cast %a : i32 to index;"
        f"%w = arith.addi %u, %j : index; %e = tensor.extract {table.name}[{at}] : {table.type};"
        f"%y0 = arith.addi %e, {'%o0' if reduces else '%a'} : i32"
    )
    out = f.filled((64,), "i32") if reduces else f.empty((40, 64), "i32")
    made = f.generic("i -> j" if reduces else "i -> i, j", [picks], [out], body)
    built = compiler(f.returning(made), int8)
    assert "it gathers rows" in {op.reason for op in built.report.ops}


@pytest.mark.parametrize(
    ("shape", "at", "oracle"),
    [
        ((16, 32), "%k, %j", lambda table: table[::-1]),
        ((16, 16, 32), "%k, %k, %j", lambda table: table.diagonal().T[::-1]),
        ((47,), "%w", lambda table: np.lib.stride_tricks.sliding_window_view(table, 32)[::-1]),
    ],
    ids=["rows", "two indices", "windows"],
)
def test_rows_may_lie_at_negative_offsets_from_their_own(compiler, int8, shape, at, oracle):
    f = Function()
    table, offsets = f.argument(shape, "i32"), f.argument((16,), "i32")
    body = (
        "%i = linalg.index 0 : index; %j = linalg.index 1 : index; %n = arith.addi %i, %j : index;"
        "%u = arith.index_cast %a : i32 to index; %k = arith.addi %i, %u : index;"
        f"%w = arith.addi %u, %n : index; %y0 = tensor.extract {table.name}[{at}] : {table.type}"
    )
    made = f.generic("i -> i, j", [offsets], [f.empty((16, 32), "i32")], body)
    built, values = compiler(f.returning(made), int8), np.int32(range(np.prod(shape)))
    inputs = [values.reshape(shape), np.int32(range(15, -16, -2))]
    run = simulation.run(built.folder, inputs, simulator="model")
    np.testing.assert_array_equal(run.outputs[0], oracle(inputs[0]))
    assert "it gathers rows" in {op.reason for op in built.report.ops}


def test_interleaved_parts_are_woven_by_a_shuffle(compiler, int8):
    f = Function()
    parts = [f.argument((3000, 1), "i16") for _ in range(3)]
    run = simulation.run(compiler(f.returning(f.concat(1, *parts)), int8).folder, simulator="model")
    assert run.match and run.cycles < 3000


@pytest.mark.parametrize("first", [0, 3])  # With 3, a share that took nothing would win a tie.
def test_the_lanes_share_an_argmax_that_keeps_the_last(compiler, int8, first):
    f = Function()
    body = (
        "%j = linalg.index 1 : index; %k = arith.index_cast %j : index to i32;"
        "%g = arith.cmpi sge, %a, %o0 : i32; %y0 = arith.select %g, %a, %o0 : i32;"
        "%y1 = arith.select %g, %k, %o1 : i32"
    )
    outs = [f.filled((3,), "i32", n) for n in (5, first)]
    _, places = f.generic("i, j -> i", [f.argument((3, 1001), "i32")], outs, body)
    rows = np.zeros((3, 1001), np.int32)
    rows[0, [7, 500, 900]], rows[1, 1] = 9, 5
    run = simulation.run(
        compiler(f.returning(places), int8, strict=False).folder, [rows], simulator="model"
    )
    assert run.outputs[0].tolist() == [900, 1, first]
    assert first or run.cycles < 1500


def test_the_float_set_runs_a_transformer(compiler, tmp_path):
    npu = general(tmp_path, [Path("builtin:f32")], {"matrix.shape": "2x2x1", "vector.lanes": 1})
    assert any(each.nibbles for each in load_npu(npu).description.matrix.streamers)
    assert '"core"' not in compiler.to("dispatch", flow_programs.ENCODER_LAYER, npu)


def test_npu_opt_reads_a_set_without_any_extra():
    script = (
        "import sys; sys.modules.update(dict.fromkeys(sys.argv[1:]));"
        "from npu_compile.cli.opt import main;"
        "sys.exit(main(['builtin:int8']) or main(['builtin:f32']))"
    )
    extras = "tflite", "tflite_micro", "flatbuffers", "onnx", "onnxruntime", "torch"
    done = subprocess.run([sys.executable, "-c", script, *extras], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "func.func @int8" in done.stdout and "func.func @f32" in done.stdout


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"ops": (Path("builtin:i8"),)}, "there is no built-in set 'builtin:i8'"),
        ({"source": Path("builtin:int8")}, "names a set of operations, not a program"),
    ],
)
def test_a_wrong_name_or_place_is_refused(tmp_path, flags, message):
    with pytest.raises(CompileError, match=message):
        driver.compile(driver.Request(output=tmp_path / "out", **flags))
    assert not (tmp_path / "out").exists()


def steps_of(built, queue):
    """The cycles in which a unit moved data, in a run that matches the host."""
    run = simulation.run(built.folder, simulator="model")
    assert run.match, run.mismatches[0]
    return sum(span.moving for span in run.spans if span.queue == queue)


def test_a_max_pool_takes_a_line_of_taps_in_one_step(compiler, int8):
    f = Function()
    image, window = f.argument((13, 13, 8), "i8"), f.empty((3, 3), "i8")
    indices, body = "2 * h + r, 2 * w + s, c; r, s -> h, w, c", "%y0 = arith.maxsi %o0, %a : i8"
    pool = f.generic(indices, [image, window], [f.filled((6, 6, 8), "i8", -128)], body)
    assert steps_of(compiler(f.returning(pool), int8), Queue.VECTOR) <= 3 * 6 * 6 * 8 / 4


def test_the_dma_transposes_what_the_lanes_compute(compiler, int8):
    f = Function()
    planes, pixels = f.argument((3, 20, 36), "i32"), f.empty((20, 36, 3), "i8")
    body = "%p = arith.muli %a, %a : i32; %y0 = arith.trunci %p : i32 to i8"
    built = compiler(f.returning(f.generic("c, h, w -> h, w, c", [planes], [pixels], body)), int8)
    assert steps_of(built, Queue.VECTOR) <= 3 * 20 * 36 / 4
    assert any(keys.get("out0", {}).get("transpose") for keys in built.schedule.values())


def test_the_last_pixel_of_a_depthwise_line_takes_one_strip(compiler, int8):
    f = Function()
    ins = [f.argument((9, 9, 32), "i8"), f.argument((3, 3, 32), "i8")]
    indices, first = "h + r, w + s, c; r, s, c -> h, w, c", f.filled((7, 7, 32), "i32")
    layer = f.generic(indices, ins, [first], flow_programs.MULTIPLY_ADD)
    assert steps_of(compiler(f.returning(layer), int8), Queue.MATRIX) <= 7 * 2 * 3 * 32 / 8


def test_a_sum_of_bytes_with_a_zero_point_runs_on_the_array(compiler, int8):
    f = Function()
    body = (
        "%z = arith.constant -9 : i32; %x = arith.extsi %a : i8 to i32;"
        "%t = arith.subi %x, %z : i32; %y0 = arith.addi %o0, %t : i32"
    )
    total = f.generic("n, c -> c", [f.argument((49, 24), "i8")], [f.filled((24,), "i32", 3)], body)
    assert steps_of(compiler(f.returning(total), int8), Queue.MATRIX)


def test_a_residual_sum_shares_a_job_with_its_convolutions_rescale(compiler, int8, tmp_path):
    model, rng = tmp_path / "block.onnx", np.random.default_rng(0)
    graph = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 19]>
        block (float[1,8,6,6] x) => (float[1,8,6,6] y) {
            [stem] a = Conv(x, w) [branch] b = Conv(a, w) [sum] c = Add(b, a) y = Relu(c)
        }""")
    weights = rng.standard_normal((8, 8, 1, 1), np.float32)
    graph.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    onnx.save(graph, model)
    samples = rng.standard_normal((4, 8, 6, 6), np.float32)
    built = compiler(model, int8, quantize="int8", calibration=(samples,))
    lanes = [op for op in built.report.ops if op.unit == "vector" and op.layer in ("branch", "sum")]
    assert len(lanes) == 1
    check_on_the_model(built)
