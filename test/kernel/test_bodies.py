import pytest

from helpers.kernels import binary, kernel
from npu_compile.dialects.base import ir, walk
from npu_compile.kernel.bodies import build_body, read_body
from npu_compile.kernel.kernel import Constant, Input
from npu_compile.kernel.queries import describe, has_units, reduction_identity
from npu_compile.pe.merge.draft import area_alone


def generic(body, element="i32"):
    module = ir.Module.parse(f"""
    func.func @f(%in: tensor<4x{element}>, %scale: {element}, %table: tensor<4x{element}>,
                 %buffer: memref<{element}>) {{
      %seven = arith.constant {"7.0" if "f" in element else "7"} : {element}
      %0 = linalg.generic {{indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>],
                           iterator_types = ["parallel"]}}
          ins(%in : tensor<4x{element}>) outs(%in : tensor<4x{element}>) {{
      ^bb0(%a: {element}, %old: {element}):
        {body}
        linalg.yield %y : {element}
      }} -> tensor<4x{element}>
      return
    }}""")
    return module, walk(module, "linalg.generic")[0].regions[0].blocks[0]


def test_captured_values_become_uniform_inputs_or_constants(mlir):
    _module, block = generic("""%i = linalg.index 0 : index
        %t = tensor.extract %table[%i] : tensor<4xi32>
        %m = arith.muli %t, %scale : i32
        %y = arith.addi %m, %seven : i32""")
    read, captured = read_body(block, [1])
    uniform = [Input(each, uniform=True) for each in ("i32", "tensor<4xi32>", "i32")]
    assert read.inputs == (Input("i32"), *uniform)
    assert [str(value.type) for value in captured] == ["tensor<4xi32>", "i32"]
    assert Constant("i32", 7) in read.nodes
    assert not has_units(read)


@pytest.mark.parametrize(
    "body",
    [
        "memref.store %a, %buffer[] : memref<i32>\n%y = arith.addi %a, %a : i32",
        "%y = scf.execute_region -> i32 { scf.yield %a : i32 }",
    ],
)
def test_side_effects_and_regions_are_no_kernel(mlir, body):
    _module, block = generic(body)
    assert read_body(block) is None


@pytest.mark.parametrize("element", ["f16", "bf16", "f32", "f64"])
def test_a_built_body_reads_back_with_its_locations(mlir, element):
    module, block = generic(f"%y = arith.addf %a, %seven fastmath<nnan> : {element}", element)
    first, _ = read_body(block)
    terminator = block.operations[1]
    with ir.InsertionPoint(terminator):
        (terminator.operands[0],) = build_body(first, list(block.arguments))
    module.operation.verify()
    second, _ = read_body(block)
    assert second == first
    assert second.operations[0].location == first.operations[0].location is not None
    assert "7.000000e+00" in str(terminator.operands[0].owner.operands[1].owner)


def test_promises_are_dropped():
    assert kernel("i32 i32", "%y = addi %a, %b overflow<nsw> : i32") == binary("addi")
    assert kernel("i32 i32", "%y = divsi %a, %b exact : i32") == binary("divsi")


def test_a_change_of_signedness_is_wiring():
    cast = "%y = builtin.unrealized_conversion_cast %a : ui8 to "
    assert area_alone(kernel("ui8", cast + "i8", "i8")) == 0
    assert not has_units(kernel("ui8", cast + "i16", "i16"))


@pytest.mark.parametrize(
    ("name", "identity"),
    [("addi", 0), ("muli", 1), ("andi", 255), ("ori", 0), ("xori", 0), ("minsi", 127),
     ("maxsi", 128), ("minui", 255), ("maxui", 0), ("subi", None), ("shli", None)],
)  # fmt: skip
def test_reduction_identity(name, identity):
    assert reduction_identity(binary(name, "i8")) == identity


def test_only_plain_reductions_have_an_identity():
    choice = "%p = cmpi sgt, %b, %a : i8; %y = select %p, %b, %a : i8"
    assert reduction_identity(kernel("i8 i8", choice, "i8")) == 128
    assert reduction_identity(kernel("i8 i8", "%y = addi %a, %a : i8", "i8")) is None
    assert reduction_identity(binary("addf", "f32")) is None


def test_estimates_rank_the_units():
    xor, add, multiply, divide = (area_alone(binary(n)) for n in ("xori", "addi", "muli", "divsi"))
    assert 0 < xor < add < multiply < divide


def test_descriptions():
    source = kernel("i8 i32", "%w = extsi %a : i8 to i32; %y = cmpi ult, %w, %b : i32", "i1")
    described = [describe(operation, source) for operation in source.operations]
    assert described == ["arith.extsi from i8 to i32", "arith.cmpi ult on i32"]
