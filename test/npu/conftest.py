"""Four NPUs serve all of these tests, since each costs a build of the simulator."""

import pytest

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
    ops = [supported_operations(), programs.argmax(8, 8), programs.min_plus(8, 8, 8)]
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


@pytest.fixture
def npu(request):
    """The NPU that an indirect parameter names."""
    return request.getfixturevalue(request.param)
