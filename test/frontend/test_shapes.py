"""--shape makes a dynamic program static, or the program is refused."""

import re

import pytest

from npu_compile.dialects.base import entry_function
from npu_compile.frontend.read import read_module, read_program
from npu_compile.support.errors import CompileError

ADD = """
func.func @f(%a: tensor<?xi32>, %b: tensor<?xi32>) -> tensor<?xi32> {
  %y = arith.addi %a, %b : tensor<?xi32>
  return %y : tensor<?xi32>
}"""

MATMUL = """
func.func @f(%a: tensor<?x?xi32>, %b: tensor<?x?xi32>) -> tensor<?x?xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0 : i32
  %m = tensor.dim %a, %c0 : tensor<?x?xi32>
  %n = tensor.dim %b, %c1 : tensor<?x?xi32>
  %e = tensor.empty(%m, %n) : tensor<?x?xi32>
  %z = linalg.fill ins(%zero : i32) outs(%e : tensor<?x?xi32>) -> tensor<?x?xi32>
  %y = linalg.matmul ins(%a, %b : tensor<?x?xi32>, tensor<?x?xi32>)
    outs(%z : tensor<?x?xi32>) -> tensor<?x?xi32>
  return %y : tensor<?x?xi32>
}"""

MEMREFS = """
func.func @f(%a: memref<?xi32>, %b: memref<?xi32>) {
  %c0 = arith.constant 0 : index
  %n = memref.dim %a, %c0 : memref<?xi32>
  %t = memref.alloc(%n) : memref<?xi32>
  linalg.add ins(%a, %a : memref<?xi32>, memref<?xi32>) outs(%t : memref<?xi32>)
  memref.copy %t, %b : memref<?xi32> to memref<?xi32>
  return
}"""

CALLS = """
func.func private @square(%x: tensor<?xi32>) -> tensor<?xi32> {
  %y = arith.muli %x, %x : tensor<?xi32>
  return %y : tensor<?xi32>
}
func.func @f(%a: tensor<?xi32>, %b: tensor<?xi32>) -> (tensor<?xi32>, tensor<?xi32>) {
  %x = call @square(%a) : (tensor<?xi32>) -> tensor<?xi32>
  %y = call @square(%b) : (tensor<?xi32>) -> tensor<?xi32>
  return %x, %y : tensor<?xi32>, tensor<?xi32>
}"""

RESHAPES = """
func.func @f(%a: tensor<?x?xi32>) -> tensor<?x4xi32> {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %flat = tensor.collapse_shape %a [[0, 1]] : tensor<?x?xi32> into tensor<?xi32>
  %size = tensor.dim %flat, %c0 : tensor<?xi32>
  %rows = arith.divui %size, %c4 : index
  %y = tensor.expand_shape %flat [[0, 1]] output_shape [%rows, 4]
    : tensor<?xi32> into tensor<?x4xi32>
  return %y : tensor<?x4xi32>
}"""

RESHAPE_BY_TENSOR = """
func.func @f(%a: tensor<?xi32>) -> tensor<?x?xi32> {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %size = tensor.dim %a, %c0 : tensor<?xi32>
  %rows = arith.divui %size, %c2 : index
  %shape = tensor.from_elements %rows, %c2 : tensor<2xindex>
  %y = tensor.reshape %a(%shape) : (tensor<?xi32>, tensor<2xindex>) -> tensor<?x?xi32>
  return %y : tensor<?x?xi32>
}"""

PAD_SLICE_CONCAT = """
func.func @f(%a: tensor<?xi32>) -> tensor<?xi32> {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0 : i32
  %n = tensor.dim %a, %c0 : tensor<?xi32>
  %padded = tensor.pad %a low[1] high[2] {
  ^bb0(%i: index):
    tensor.yield %zero : i32
  } : tensor<?xi32> to tensor<?xi32>
  %slice = tensor.extract_slice %padded[2] [%n] [1] : tensor<?xi32> to tensor<?xi32>
  %splat = tensor.splat %zero[%n] : tensor<?xi32>
  %y = tensor.concat dim(0) %padded, %slice, %splat
    : (tensor<?xi32>, tensor<?xi32>, tensor<?xi32>) -> tensor<?xi32>
  return %y : tensor<?xi32>
}"""

LOOP = """
func.func @f(%a: tensor<?xi32>, %n: index) -> tensor<?xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %y = scf.for %i = %c0 to %n step %c1 iter_args(%x = %a) -> tensor<?xi32> {
    %next = arith.muli %x, %a : tensor<?xi32>
    scf.yield %next : tensor<?xi32>
  }
  return %y : tensor<?xi32>
}"""

WHILE = """
func.func @f(%a: tensor<?xi1>) -> tensor<?xi1> {
  %c0 = arith.constant 0 : index
  %y = scf.while (%x = %a) : (tensor<?xi1>) -> tensor<?xi1> {
    %again = tensor.extract %x[%c0] : tensor<?xi1>
    scf.condition(%again) %x : tensor<?xi1>
  } do {
  ^bb0(%x: tensor<?xi1>):
    %next = arith.xori %x, %a : tensor<?xi1>
    scf.yield %next : tensor<?xi1>
  }
  return %y : tensor<?xi1>
}"""

BRANCH = """
func.func @f(%a: tensor<?xi32>, %b: tensor<?xi32>, %c: i1) -> tensor<?xi32> {
  %y = scf.if %c -> tensor<?xi32> {
    %square = arith.muli %a, %a : tensor<?xi32>
    scf.yield %square : tensor<?xi32>
  } else {
    scf.yield %b : tensor<?xi32>
  }
  return %y : tensor<?xi32>
}"""

ASSERTION = """
func.func @f(%a: tensor<?xi32>) -> tensor<?xi32> {
  %c0 = arith.constant 0 : index
  %c8 = arith.constant 8 : index
  %n = tensor.dim %a, %c0 : tensor<?xi32>
  %fits = arith.cmpi ule, %n, %c8 : index
  cf.assert %fits, "at most 8 elements"
  return %a : tensor<?xi32>
}"""

SIZE_FROM_DATA = """
func.func @f(%n: index, %x: i32) -> tensor<?xi32> {
  %y = tensor.splat %x[%n] : tensor<?xi32>
  return %y : tensor<?xi32>
}"""

DYNAMIC_VIEW = """
func.func @f(%a: tensor<8xi32>, %b: tensor<8xi32>, %n: index) -> tensor<8xi32> {
  %part = tensor.extract_slice %a[0] [%n] [1] : tensor<8xi32> to tensor<?xi32>
  %y = tensor.insert_slice %part into %b[0] [%n] [1] : tensor<?xi32> into tensor<8xi32>
  return %y : tensor<8xi32>
}"""

STEP = "arith.muli %x, %a : tensor<?xi32>"
GROWING_LOOP = LOOP.replace(
    STEP, "tensor.concat dim(0) %x, %a : (tensor<?xi32>, tensor<?xi32>) -> tensor<?xi32>"
)
SHRINKING_LOOP = LOOP.replace(
    STEP, "tensor.extract_slice %x[0] [%i] [1] : tensor<?xi32> to tensor<?xi32>"
)


@pytest.fixture
def pin(mlir, tmp_path):
    def read(text, shapes):
        (tmp_path / "f.mlir").write_text(text)
        return read_program(tmp_path / "f.mlir", shapes=shapes)

    return read


def results(module):
    signature = entry_function(module).attributes["function_type"].value
    return [tuple(result.shape) for result in signature.results]


@pytest.mark.parametrize(
    ("text", "shapes", "expected"),
    [
        (ADD, {0: (5,), 1: (5,)}, [(5,)]),
        (ADD, {"a": (5,), "%b": (5,)}, [(5,)]),
        (ADD.replace("?", "*"), {0: (2, 3), 1: (2, 3)}, [(2, 3)]),
        (ADD.replace("?", "7"), {0: (7,)}, [(7,)]),
        (MATMUL, {0: (2, 3), 1: (3, 4)}, [(2, 4)]),
        (MEMREFS, {0: (6,), 1: (6,)}, []),
        (CALLS, {0: (3,), 1: (9,)}, [(3,), (9,)]),
        (RESHAPES, {0: (2, 6)}, [(3, 4)]),
        (RESHAPE_BY_TENSOR, {0: (6,)}, [(3, 2)]),
        (PAD_SLICE_CONCAT, {0: (4,)}, [(15,)]),
        (LOOP, {0: (4,)}, [(4,)]),
        (WHILE, {0: (4,)}, [(4,)]),
        (BRANCH, {0: (4,), 1: (4,)}, [(4,)]),
        (ASSERTION, {0: (8,)}, [(8,)]),
    ],
    ids=lambda value: "" if isinstance(value, str) else None,
)
def test_everything_becomes_static(pin, text, shapes, expected):
    module = pin(text, shapes)
    assert results(module) == expected
    assert not re.search(r"[?*]x|\.cast", str(module))


@pytest.mark.parametrize(
    ("text", "shapes", "message"),
    [
        (ADD, {}, r"f.mlir:2:14: error: argument 0 has the dynamic shape.*\n.*--shape 0=16$"),
        (ADD, {0: (5,)}, r"argument 1 has the dynamic shape.*\n.*--shape 1="),
        (ADD, {0: (5,), "a": (6,)}, "argument 0 gets two different shapes"),
        (ADD, {2: (5,)}, "the argument '2', which is not there\n.*2 arguments: 0, 1"),
        (ADD, {"c": (5,)}, "the argument 'c', which is not there\n.*0 or a, 1 or b"),
        (ADD, {0: (5, 5)}, r"is a tensor<\?xi32>, so --shape cannot make it 5x5"),
        (ADD.replace("?", "7"), {0: (5,)}, "is a tensor<7xi32>, so --shape cannot make it 5"),
        (LOOP, {0: (4,), 1: (4,)}, "argument 1 is a scalar index"),
        (ADD, {0: (5,), 1: (6,)}, "f.mlir:3:8: error: the shapes do not agree"),
        (ADD.replace("?", "*"), {0: (5,), 1: (5, 1)}, "the shapes do not agree"),
        (MATMUL, {0: (2, 3), 1: (5, 4)}, "f.mlir:10:8: error: the shapes do not agree"),
        (MEMREFS, {0: (6,), 1: (7,)}, "the shapes do not agree"),
        (RESHAPES, {0: (2, 5)}, "the shapes do not agree"),
        (RESHAPE_BY_TENSOR, {0: (7,)}, "the shapes do not agree"),
        (ASSERTION, {0: (9,)}, "the shapes do not agree: at most 8 elements"),
        (GROWING_LOOP, {0: (4,)}, "the shapes do not agree"),
        (SHRINKING_LOOP, {0: (4,)}, "f.mlir:5:8: error: a shape may change from one iteration"),
        (BRANCH, {0: (4,), 1: (5,)}, "the shapes do not agree"),
        (SIZE_FROM_DATA, {}, "f.mlir:3:8: .* is not known until the program runs\n.*--shape"),
    ],
    ids=lambda value: "" if isinstance(value, str) else None,
)
def test_refusal(pin, text, shapes, message):
    with pytest.raises(CompileError, match=message):
        pin(text, shapes)


def test_view_may_have_a_size_that_is_computed(pin):
    assert results(pin(DYNAMIC_VIEW, {})) == [(8,)]


def test_file_of_operations_keeps_its_dynamic_shapes(mlir, tmp_path):
    (tmp_path / "ops.mlir").write_text(MATMUL)
    assert "tensor<?x?xi32>" in str(read_module(tmp_path / "ops.mlir"))
