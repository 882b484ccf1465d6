"""An NPU that was made for no model runs programs that share no code with its specimens."""

import subprocess
import sys
from pathlib import Path

import pytest

from helpers import flow_programs
from helpers.flow import EXAMPLES, Compiler, make_npu
from helpers.linalg_text import Function
from npu_compile import driver, simulation
from npu_compile.pe.merge import merger
from npu_compile.support.errors import CompileError
from npu_compile.target.existing import load_npu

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
