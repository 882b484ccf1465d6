"""Loops with several states and JAX's argmax become plain nests, with NumPy's answers."""

import numpy as np
import pytest

from npu_compile.dialects.base import walk
from npu_compile.frontend.normalise import Normalise
from npu_compile.fusion.extremes import as_extreme
from npu_compile.importers.read import read_source
from npu_compile.lowering.signature import read_signature
from npu_compile.nest.read import read_nest
from npu_compile.npu.straighten.rewrite import Straighten
from npu_compile.reference.host import Reference

pytestmark = pytest.mark.usefixtures("mlir")
ROWS = np.random.default_rng(0).integers(-99, 99, (7, 3), np.int32)
OPERATIONS = {"addi": np.add, "subi": np.subtract, "maxsi": np.maximum, "xori": np.bitwise_xor}


def straightened(folder, text, *inputs):
    (source := folder / "program.mlir").write_text(text)
    module = read_source(source)
    Normalise().apply(module)
    Straighten().apply(module)
    with (folder / "made.mlirbc").open("wb") as stream:
        module.operation.write_bytecode(stream)
    return module, Reference(folder / "made.mlirbc", read_signature(module)).run(inputs)


@pytest.mark.parametrize("collected", [None, "H"])
@pytest.mark.parametrize(
    ("steps", "carried"),
    [
        ("G addi x g, H maxsi x h", "G H"),  # Neither needs the other.
        ("G addi x g, H maxsi G h", "G H"),
        ("G subi h g, H xori x h", "G H"),  # The first needs the second's old value.
        ("t addi x h, G addi t g, H subi h G", "G H"),  # Each needs the other.
        ("t subi x g, H addi t h", "h H"),  # A filter of second order.
        ("H subi x g", "x H"),  # One only hands a row on, and the other is never read.
    ],
)
def test_a_loop_with_two_states(tmp_path, steps, carried, collected):
    steps, row, rows = (
        [step.split() for step in steps.split(",")],
        "tensor<3xi32>",
        "tensor<7x3xi32>",
    )
    body = "\n".join(f"%{y} = arith.{op} %{a}, %{b} : {row}" for y, op, a, b in steps)
    first, second = carried.split()
    text = f"""func.func @f(%a: {rows}, %p: {row}, %q: {row}) -> ({rows}, {row}, {row}) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c7 = arith.constant 7 : index
      %r:3 = scf.for %i = %c0 to %c7 step %c1 iter_args(%o = %a, %g = %p, %h = %q)
          -> ({rows}, {row}, {row}) {{
        %x = tensor.extract_slice %a[%i, 0] [1, 3] [1, 1] : {rows} to {row}
        {body}
        %u = tensor.insert_slice %H into %o[%i, 0] [1, 3] [1, 1] : {row} into {rows}
        scf.yield %u, %{first}, %{second} : {rows}, {row}, {row}
      }}
      return {"%r#0" if collected else "%a"}, %r#1, %r#2 : {rows}, {row}, {row}
    }}"""
    module, got = straightened(tmp_path, text, ROWS, ROWS[1], ROWS[2])
    values, seen = {"g": ROWS[1], "h": ROWS[2]}, []
    for values["x"] in ROWS:
        for y, op, a, b in steps:
            values[y] = OPERATIONS[op](values[a], values[b])
        seen.append(values[collected or "x"])
        values["g"], values["h"] = values[first], values[second]
    assert not walk(module, "scf.for")
    for each, want in zip(got, (seen, values["g"], values["h"]), strict=True):
        np.testing.assert_array_equal(each, want)


def jax_argmax(element, relation, start, tie="LT"):
    value, place, truth = f"tensor<{element}>", "tensor<i32>", "tensor<i1>"
    values, places = f"({value}, {value}) -> {truth}", f"({place}, {place}) -> {truth}"
    kind = "FLOAT" if element == "f32" else "SIGNED"
    return f"""func.func @main(%x: tensor<5x40x{element}>) -> tensor<5xi32> {{
      %n = stablehlo.iota dim = 0 : tensor<40xi32>
      %i = stablehlo.broadcast_in_dim %n, dims = [1] : (tensor<40xi32>) -> tensor<5x40xi32>
      %m = stablehlo.constant dense<{start}> : {value}
      %z = stablehlo.constant dense<0> : {place}
      %r:2 = stablehlo.reduce(%x init: %m), (%i init: %z) across dimensions = [1]
        : (tensor<5x40x{element}>, tensor<5x40xi32>, {value}, {place})
        -> (tensor<5x{element}>, tensor<5xi32>)
      reducer(%a: {value}, %b: {value}) (%p: {place}, %q: {place}) {{
        %beats = stablehlo.compare {relation}, %a, %b, {kind} : {values}
        %nan = stablehlo.compare NE, %a, %a, {kind} : {values}
        %keeps = stablehlo.or %beats, %nan : {truth}
        %equal = stablehlo.compare EQ, %a, %b, {kind} : {values}
        %first = stablehlo.compare {tie}, %p, %q, SIGNED : {places}
        %ties = stablehlo.and %equal, %first : {truth}
        %stays = stablehlo.or %keeps, %ties : {truth}
        %v = stablehlo.select %keeps, %a, %b : {truth}, {value}
        %k = stablehlo.select %stays, %p, %q : {truth}, {place}
        stablehlo.return %v, %k : {value}, {place}
      }}
      return %r#1 : tensor<5xi32>
    }}"""


@pytest.mark.parametrize(
    ("element", "relation", "start", "oracle"),
    [
        ("i8", "GT", -128, np.argmax),
        ("f32", "GT", "0xFF800000", np.argmax),
        ("f32", "LT", "0x7F800000", np.argmin),
    ],
)
def test_the_lanes_can_share_jax_s_argmax(tmp_path, element, relation, start, oracle):
    x = np.random.default_rng(0).integers(-3, 3, (5, 40)).astype("f4" if element == "f32" else "i1")
    if element == "f32":
        x[1, [7, 30]], x[2], x[3, ::2], x[3, 1::2] = np.nan, -np.inf, -0.0, 0.0
    module, (got,) = straightened(tmp_path, jax_argmax(element, relation, start), x)
    np.testing.assert_array_equal(got, oracle(x, axis=1))
    assert as_extreme(read_nest(walk(module, "linalg.generic")[-1]).simplified())


def test_a_body_that_prefers_the_last_place_keeps_that(tmp_path):
    x = np.random.default_rng(0).integers(-3, 3, (5, 40), np.int8)
    _, (got,) = straightened(tmp_path, jax_argmax("i8", "GT", -128, tie="GT"), x)
    np.testing.assert_array_equal(got, 39 - np.argmax(x[:, ::-1], axis=1))


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("loop", ["affine.for %i = 0 to 7", "scf.for %i = %c0 to %c7 step %c1"])
def test_two_states_in_memory(tmp_path, loop, shared):
    """The loop must stay if the second state reads the first."""
    row, view = "memref<3xi32>", "memref<3xi32, strided<[1], offset: ?>>"
    second = f"%g, %h : {row}" if shared else f"%x, %h : {view}"
    text = f"""func.func @f(%a: memref<7x3xi32>, %g: {row}, %h: {row}) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c7 = arith.constant 7 : index
      {loop} {{
        %x = memref.subview %a[%i, 0] [1, 3] [1, 1] : memref<7x3xi32> to {view}
        linalg.add ins(%x, %g : {view}, {row}) outs(%g : {row})
        linalg.max ins({second}, {row}) outs(%h : {row})
      }}
      return
    }}"""
    module, got = straightened(tmp_path, text, ROWS, ROWS[1], ROWS[2])
    sums = ROWS[1] + ROWS.cumsum(0)
    assert len(walk(module, "scf.for", "affine.for")) == shared
    np.testing.assert_array_equal(
        got, [sums[-1], np.maximum(ROWS[2], (sums if shared else ROWS).max(0))]
    )


def test_a_parallel_loop_over_ragged_tiles(tmp_path):
    whole, tile = "memref<7x3xi32>", "memref<?x1xi32, strided<[3, 1], offset: ?>>"
    text = f"""func.func @f(%a: {whole}) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c3 = arith.constant 3 : index
      %c7 = arith.constant 7 : index
      scf.parallel (%i, %j) = (%c0, %c0) to (%c7, %c3) step (%c3, %c1) {{
        %n = affine.min affine_map<(i) -> (3, 7 - i)>(%i)
        %x = memref.subview %a[%i, %j] [%n, 1] [1, 1] : {whole} to {tile}
        linalg.mul ins(%x, %x : {tile}, {tile}) outs(%x : {tile})
      }}
      return
    }}"""
    module, (got,) = straightened(tmp_path, text, ROWS)
    assert not walk(module, "scf.parallel", "affine.min")
    np.testing.assert_array_equal(got, ROWS * ROWS)
