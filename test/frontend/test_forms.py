"""What users' files hold besides today's linalg: older spellings, scripts, sparse constants."""

import numpy as np
import pytest

from helpers.reading import evaluated
from npu_compile.cli.compile import main
from npu_compile.frontend.read import read_program
from npu_compile.simulation import run
from npu_compile.support.errors import CompileError

A = np.float32([[1, -2], [3, np.nan]])
B = np.float32([[5, 7], [-1, 2]])


def program(body, result="T"):
    """`body` defines %r from %a, %b and the zeros %z. T is their type."""
    lines = [
        f"func.func @f(%a: T, %b: T) -> {result} {{",
        "%z = arith.constant dense<0.0> : T",
        *body.split(";"),
        f"return %r : {result} }}",
    ]
    return "\n".join(lines).replace("T", "tensor<2x2xf32>")


@pytest.fixture
def read(mlir, tmp_path):
    def from_text(text):
        (tmp_path / "f.mlir").write_text(text)
        return read_program(tmp_path / "f.mlir")

    return from_text


TWO = "ins(%b, %b : T, T) outs(%z : T) -> T"
BATCHED = "tensor<1x2x2xf32>"


@pytest.mark.parametrize(
    ("body", "wanted"),
    [
        ("%r = arith.maxf %a, %b : T", np.maximum(A, B)),
        ('%r = tosa.maximum %a, %b {nan_mode = "IGNORE"} : (T, T) -> T', np.fmax(A, B)),
        ("%m = arith.minf %a, %b : T; %r = math.abs %m : T", abs(np.minimum(A, B))),
        (f"%r = linalg.matmul_transpose_a {TWO}", B.T @ B),
        (f"%r = linalg.matmul_transpose_b {TWO}", B @ B.T),
        (f"%r = linalg.elemwise_binary {{fun = #linalg.binary_fn<mul>}} {TWO}", B * B),
        (
            "%e = linalg.init_tensor [2, 2] : T; %r = linalg.elemwise_unary"
            " {fun = #linalg.unary_fn<negf>} ins(%a : T) outs(%e : T) -> T",
            -A,
        ),
        (
            f"%x = tensor.expand_shape %b [[0, 1], [2]] : T into {BATCHED};"
            f"%y = linalg.batch_matmul_transpose_b ins(%x, %x : {BATCHED}, {BATCHED})"
            f" outs(%x : {BATCHED}) -> {BATCHED};"
            f"%r = tensor.collapse_shape %y [[0, 1], [2]] : {BATCHED} into T",
            B + B @ B.T,
        ),
        (
            "%i = arith.constant dense<-1> : tensor<2x2xi8>;"
            "%r = linalg.matmul_unsigned ins(%i, %i : tensor<2x2xi8>, tensor<2x2xi8>)"
            " outs(%z : T) -> T",
            np.full((2, 2), 2 * 255**2),
        ),
        (
            "%v = tensor.empty() : tensor<2x2x1xf32>;"
            "%p = tensor.pack %a inner_dims_pos = [0] inner_tiles = [1] into %v"
            " : T -> tensor<2x2x1xf32>;"
            "%r = tensor.unpack %p inner_dims_pos = [0] inner_tiles = [1] into %z"
            " : tensor<2x2x1xf32> -> T",
            A,
        ),
    ],
)
def test_older_spellings_are_read(tmp_path, body, wanted):
    np.testing.assert_array_equal(evaluated(tmp_path, program(body), A, B)[0], wanted)


def test_older_layouts_and_reductions_are_read(read):
    text = """func.func @f(%v: memref<4xf32>) -> f32 {
      %s = memref.subview %v[1] [2] [1] : memref<4xf32> to memref<2xf32, offset: 1, strides: [1]>
      %c = arith.constant dense<[1.0, 2.0]> : vector<2xf32>
      %r = vector.reduction <maxf>, %c : vector<2xf32> into f32
      return %r : f32 }"""
    assert all(new in str(read(text)) for new in ("strided<[1], offset: 1>", "<maximumf>"))


@pytest.mark.parametrize(
    ("line", "new"),
    [
        ("%r = tensor.expand_shape %a [[0, 1], [2]] : T into tensor<?x2x2xf32>", "output_shape"),
        ("%r = bufferization.to_memref %a : memref<2x2xf32>", "to_buffer"),
        ("%r = bufferization.to_tensor %a : memref<2x2xf32>", "MEMREF to TENSOR"),
        ("%r = vector.splat %a : vector<4xf32>", "vector.broadcast"),
        ("%r = linalg.map ins(%a : T) outs(%z : T) (%x: f32) { linalg.yield %x : f32 }", "output"),
        ('%r = "tosa.const"() {value = dense<1.0> : T} : () -> T', "'values'"),
        ("%r = tosa.reshape %a {new_shape = array<i64: 2, 2>} : (T) -> T", "tosa.const_shape"),
        ("%r = tosa.mul %a, %b {shift = 0 : i8} : (T, T) -> T", "are operands"),
        ("%r = tosa.clamp %a {min_fp = 0.0 : f32, max_fp = 6.0 : f32} : (T) -> T", "min_val"),
    ],
)
def test_other_older_spellings_get_the_new_one(read, line, new):
    with pytest.raises(CompileError, match=rf"(?s)f\.mlir:[34]:.*older MLIR: .*{new}"):
        read(program(line))


def test_a_fault_after_an_older_spelling_keeps_its_place(read):
    with pytest.raises(CompileError, match=r"f\.mlir:4:\d+: error: [^\n]*undeclared[^\n]*$"):
        read(program("%m = arith.maxf %a, %b : T; %r = arith.addf %m, %typo : T"))


@pytest.mark.parametrize(
    ("constant", "wanted"),
    [
        ("sparse<[[0, 1], [1, 0]], [5.0, -2.0]>", [[0, 5], [-2, 0]]),
        ("sparse<[[0, 0], [1, 0]], 7.0>", [[7, 0], [7, 0]]),
        ("sparse<1, 3.0>", [[0, 0], [0, 3]]),
        ("sparse<>", [[0, 0], [0, 0]]),
    ],
)
def test_sparse_constants(tmp_path, constant, wanted):
    body = f"%c = arith.constant {constant} : T; %r = arith.addf %c, %b : T"
    np.testing.assert_array_equal(evaluated(tmp_path, program(body), A, B)[0], B + wanted)


SCRIPT = """transform.named_sequence @main(%root: !transform.any_op {transform.readonly}) {
  transform.yield }"""
SCRIPTED = "module attributes {transform.with_named_sequence}"


@pytest.mark.parametrize(
    "form",
    [
        f"{SCRIPTED} {{ F {SCRIPT} }}",
        f"F {SCRIPTED} {{ {SCRIPT} }}",
        f"module {{ F }} {SCRIPTED} {{ {SCRIPT} }}",
    ],
    ids=["inside", "after", "beside"],
)
def test_a_transform_script_is_dropped_with_a_warning(read, caplog, form):
    plain = program("%r = arith.addf %a, %b : T")
    assert str(read(form.replace("F", plain))) == str(read(plain))
    assert caplog.text.count("the transform script is not applied") == 1


MATMUL = "linalg.matmul ins(%a, %b : T, T) outs(%e : T) -> T"
MEMREF = "memref<2x2xf32>"
ON_MEMREFS = f"linalg.matmul ins(%m, %m : {MEMREF}, {MEMREF}) outs(%e : {MEMREF})"
BUFFERS = f"%m = bufferization.to_buffer %a : T to {MEMREF}; %e = memref.alloc() : {MEMREF}"


@pytest.mark.parametrize(
    ("body", "warnings"),
    [
        (f"%e = tensor.empty() : T; %r = {MATMUL}", 1),
        (f"%e = bufferization.alloc_tensor() : T; %r = {MATMUL}", 1),
        (
            "%w = tensor.empty() : tensor<4x2xf32>;"
            f"%e = tensor.extract_slice %w[0, 0] [2, 2] [1, 1] : tensor<4x2xf32> to T;"
            f"%r = {MATMUL}",
            1,
        ),
        (
            "%w = tensor.empty() : T; %i = arith.constant 0 : index; %j = arith.constant 1 : index;"
            f"%r = scf.for %k = %i to %j step %j iter_args(%e = %w) -> T {{ %s = {MATMUL};"
            "scf.yield %s : T }",
            1,
        ),
        (f"{BUFFERS}; {ON_MEMREFS}; %r = arith.addf %a, %b : T", 1),
        (
            f"{BUFFERS}; memref.copy %m, %e : {MEMREF} to {MEMREF}; {ON_MEMREFS};"
            "%r = math.exp %a : T",
            0,
        ),
        ("%e = tensor.empty() : T; %r = linalg.add ins(%a, %b : T, T) outs(%e : T) -> T", 0),
        (f"%e = arith.addf %z, %z : T; %r = {MATMUL}", 0),
    ],
)
def test_a_sum_into_unwritten_memory_is_named(read, caplog, body, warnings):
    read(program(body))
    named = [r for r in caplog.messages if "f.mlir:" in r and "'linalg.matmul'" in r]
    assert len(caplog.messages) == len(named) == warnings
    assert all("linalg.fill" in message for message in named)


def test_affine_loops_and_branches_on_tensors_run_on_the_core(tmp_path):
    body = """%s:2 = affine.for %i = 0 to 5 iter_args(%p = %a, %q = %b) -> (T, T) {
      %n = affine.if affine_set<(d) : (d - 3 >= 0)>(%i) -> T {
        %x = linalg.matmul ins(%p, %q : T, T) outs(%b : T) -> T
        affine.yield %x : T
      } else {
        %x = arith.addf %p, %q : T
        affine.yield %x : T
      }
      affine.yield %q, %n : T, T
    }; %r = arith.subf %s#1, %s#0 : T"""
    (tmp_path / "f.mlir").write_text(program(body))
    assert main([str(tmp_path / "f.mlir"), "--target=cpu", "-o", str(tmp_path / "out")]) == 0
    p, q = B.T, B
    for i in range(5):
        p, q = q, B + p @ q if i >= 3 else p + q
    np.testing.assert_array_equal(run(tmp_path / "out", [B.T, B]).outputs[0], q - p)
