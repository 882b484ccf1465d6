"""Five NPUs serve all of these tests, since each costs a build of the simulator."""

import pytest

from benchmarks.float_workloads import elementwise
from helpers import flow_programs as programs
from helpers.flow import EXAMPLES, Compiler, drawn_settings, make_npu
from helpers.linalg_text import Function
from helpers.random_programs import supported_operations


@pytest.fixture
def compiler(tmp_path):
    return Compiler(tmp_path)


@pytest.fixture(scope="session")
def roomy(tmp_path_factory):
    """Runs the random programs, and argmax and min-plus."""
    ops = [supported_operations(), programs.argmax(8, 300), programs.min_plus(8, 8, 8)]
    return make_npu(tmp_path_factory.mktemp("roomy"), ops, drawn_settings(0))


@pytest.fixture(scope="session")
def cramped(tmp_path_factory):
    """Runs the random programs, in many tiles."""
    settings = drawn_settings(1, scratchpad_kib=2)
    return make_npu(tmp_path_factory.mktemp("cramped"), [supported_operations()], settings)


@pytest.fixture(scope="session")
def wide(tmp_path_factory):
    """Runs the random programs, all of integer `arith`, and the ALU example in one job."""
    f = Function()
    body = (
        "%s = arith.addi %a, %b : T; %d = arith.subi %a, %s : T;"
        "%p = arith.muli %a, %d : T; %y0 = arith.xori %a, %p : T"
    )
    alu = f.returning(f.map([f.argument((8,), "i64"), f.argument((8,), "i64")], body))
    ops = [supported_operations(), alu, *map(programs.arithmetic, programs.WIDTHS)]
    return make_npu(tmp_path_factory.mktemp("wide"), ops, drawn_settings(2, vector_lanes=2))


@pytest.fixture(scope="session")
def for_the_model(tmp_path_factory):
    model = EXAMPLES / "models" / "shapes.tflite"
    return make_npu(tmp_path_factory.mktemp("model"), [model], drawn_settings(3, vector_lanes=2))


@pytest.fixture(scope="session")
def transformer(tmp_path_factory):
    """Runs a float encoder layer, a logarithm and a dot product."""
    f = Function()
    vectors = [f.argument((8,), "f32") for _ in range(2)]
    body = "%p = arith.mulf %a, %b : f32; %y0 = arith.addf %o0, %p : f32"
    dot = f.returning(f.generic("i; i -> ", vectors, [f.filled((), "f32", "-0.0")], body))
    ops = [programs.ENCODER_LAYER, elementwise("%y = math.log %a : T", 8), dot]
    settings = {"vector.lanes": 2, "matrix.shape": "2x2x2", "scratchpad.kib": 4}
    settings |= {"memory.bus_bits": 64, "pipeline.depth": 120}
    return make_npu(tmp_path_factory.mktemp("transformer"), ops, settings)


@pytest.fixture
def npu(request):
    """The NPU that an indirect parameter names."""
    return request.getfixturevalue(request.param)
