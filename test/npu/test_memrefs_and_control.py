"""Programs that name their own memory or have control flow, and work that falls to the core."""

import numpy as np
import pytest

from helpers.linalg_text import Function
from npu_compile.support.errors import CompileError


def on_views(left, right, result):
    """result = left - right, where each is (offset, stride) of 300 elements of one memref."""
    kinds = [f"memref<300xi32, strided<[{s}], offset: {o}>>" for o, s in (left, right, result)]
    views = [
        f"%v{n} = memref.subview %x[{offset}] [300] [{stride}] : memref<1000xi32> to {kinds[n]}"
        for n, (offset, stride) in enumerate((left, right, result))
    ]
    work = f"linalg.sub ins(%v0, %v1 : {kinds[0]}, {kinds[1]}) outs(%v2 : {kinds[2]})"
    return "\n".join(["func.func @kernel(%x: memref<1000xi32>) {", *views, work, "return }"])


@pytest.mark.parametrize(
    ("views", "unit"),
    [
        pytest.param([(0, 1), (300, 1), (0, 1)], "vector", id="in place"),
        pytest.param([(1, 1), (7, 1), (650, 1)], "vector", id="inputs overlap"),
        pytest.param([(0, 3), (1, 3), (2, 3)], "vector", id="interleaved"),
        pytest.param([(0, 1), (600, 1), (1, 1)], "core", id="recurrence"),
        pytest.param([(0, 1), (600, 1), (299, 1)], "core", id="one element shared"),
        pytest.param([(0, 1), (600, 1), (0, 2)], "core", id="other stride"),
    ],
)
def test_views_of_one_memref(compiler, cramped, views, unit):
    compiled = compiler(on_views(*views), cramped, strict=False)
    assert compiled.units == {unit}
    run = compiled.check()
    x = run.inputs[0].tolist()
    for step in range(300):
        left, right, result = (offset + step * stride for offset, stride in views)
        x[result] = x[left] - x[right]
    assert run.outputs[0].view(np.uint32).tolist() == [n % 2**32 for n in x]


def test_the_core_and_the_npu_take_turns_on_one_memref(compiler, cramped):
    text = """
    !T = memref<400xi32>
    func.func @kernel(%x: !T, %y: !T) -> i32 {
      %first = arith.constant 0 : index
      %last = arith.constant 399 : index
      %t = memref.alloc() : !T
      linalg.add ins(%x, %y : !T, !T) outs(%t : !T)
      %a = memref.load %t[%last] : !T
      memref.store %a, %y[%last] : !T
      memref.store %a, %t[%first] : !T
      linalg.mul ins(%t, %y : !T, !T) outs(%x : !T)
      memref.copy %x, %y : !T to !T
      %b = memref.load %y[%last] : !T
      memref.dealloc %t : !T
      return %b : i32
    }"""
    compiler(text, cramped).check()


ROWS = """
!Row = tensor<50xi32>
!All = tensor<6x50xi32>
func.func @kernel(%x: !All, %start: !Row, %rows: index, %odd: i1) -> (!All, !Row) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c6 = arith.constant 6 : index
  %y:2 = scf.for %i = %c0 to END step %c1 iter_args(%all = %x, %state = %start) -> (!All, !Row) {
    %row = tensor.extract_slice %all[%i, 0] [1, 50] [1, 1] : !All to !Row
    %sum = arith.addi %row, %state : !Row
    %next = scf.if %odd -> !Row {
      %product = arith.muli %sum, %row : !Row
      scf.yield %product : !Row
    } else {
      scf.yield %sum : !Row
    }
    %more = tensor.insert_slice %next into %all[%i, 0] [1, 50] [1, 1] : !Row into !All
    scf.yield %more, %sum : !All, !Row
  }
  return %y#0, %y#1 : !All, !Row
}"""


@pytest.mark.parametrize("end", ["%c6", "%rows"])
def test_loops_and_branches_that_carry_tensors(compiler, cramped, end):
    compiled = compiler(ROWS.replace("END", end), cramped)
    x = np.random.default_rng(0).integers(-99, 99, (7, 50), np.int32)
    for rows, odd in (0, True), (4, True), (5, False):
        run = compiled.check([x[1:], x[0], np.int64(rows), np.bool_(odd)], seed=rows)
        steps = 6 if end == "%c6" else rows
        np.testing.assert_array_equal(run.outputs[1], x[: steps + 1].sum(0))
        assert run.jobs >= steps * (1 + odd)


def test_a_matmul_that_the_user_tiled(compiler, cramped):
    text = """
    !A = tensor<10x24xi8>
    !B = tensor<24x9xi8>
    !C = tensor<10x9xi32>
    func.func @kernel(%a: !A, %b: !B, %c: !C) -> !C {
      %c0 = arith.constant 0 : index
      %c8 = arith.constant 8 : index
      %c24 = arith.constant 24 : index
      %y = scf.for %k = %c0 to %c24 step %c8 iter_args(%sum = %c) -> !C {
        %left = tensor.extract_slice %a[0, %k] [10, 8] [1, 1] : !A to tensor<10x8xi8>
        %right = tensor.extract_slice %b[%k, 0] [8, 9] [1, 1] : !B to tensor<8x9xi8>
        %next = linalg.matmul ins(%left, %right : tensor<10x8xi8>, tensor<8x9xi8>)
          outs(%sum : !C) -> !C
        scf.yield %next : !C
      }
      return %y : !C
    }"""
    run = compiler(text, cramped).check()
    a, b, c = (each.astype(np.int32) for each in run.inputs)
    np.testing.assert_array_equal(run.outputs[0], a @ b + c)


def floats_between_integers():
    f = Function()
    x = f.argument((200,), "i16")
    body = (
        "%f = arith.sitofp %a : T to f32; %k = arith.constant 0.3 : f32;"
        "%m = arith.mulf %f, %k : f32; %y0 = arith.fptosi %m : f32 to T"
    )
    scaled = f.map([f.map([x], "%y0 = arith.muli %a, %a : T")], body)
    return f.returning(f.map([scaled, x], "%y0 = arith.addi %a, %b : T"))


def look_up():
    f = Function()
    x, table = f.argument((200,), "i8"), f.argument((256,), "i8")
    body = (
        "%i = arith.index_castui %a : T to index;"
        f"%y0 = tensor.extract {table.name}[%i] : {table.type}"
    )
    found = f.map([f.map([x], "%y0 = arith.muli %a, %a : T")], body)
    return f.returning(f.map([found, x], "%y0 = arith.addi %a, %b : T"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [(floats_between_integers(), "arith.sitofp"), (look_up(), "tensor.extract")],
    ids=["floats", "look-up"],
)
def test_the_core_does_what_the_npu_cannot_and_says_why(compiler, cramped, caplog, text, cause):
    compiled = compiler(text, cramped, strict=False)
    assert compiled.units == {"vector", "core"}
    (warning,) = caplog.messages
    assert cause in warning
    assert cause in compiled.core_reasons[0]
    compiled.check()
    with pytest.raises(CompileError, match=f"would run on the core: .*{cause}"):
        compiler(text, cramped)


ALIASES = {
    "views of two types": """
    !Bytes = memref<800xi8>
    !Words = memref<200xi32>
    func.func @kernel(%x: !Words, %raw: memref<900xi8>) {
      %start = arith.constant 8 : index
      %bytes = memref.view %raw[%start][] : memref<900xi8> to !Bytes
      %words = memref.view %raw[%start][] : memref<900xi8> to !Words
      linalg.add ins(%bytes, %bytes : !Bytes, !Bytes) outs(%bytes : !Bytes)
      linalg.add ins(%words, %x : !Words, !Words) outs(%x : !Words)
      return
    }""",
    "a selected memref is the destination": """
    !T = memref<20x20xi32>
    func.func @kernel(%x: !T, %y: !T, %n: i32) {
      %unlikely = arith.constant 12345 : i32
      %first = arith.cmpi ne, %n, %unlikely : i32
      %either = arith.select %first, %x, %y : !T
      linalg.transpose ins(%either : !T) outs(%x : !T) permutation = [1, 0]
      return
    }""",
    "a selected memref changes before a hand-over": """
    !A = memref<16x16xi8>
    !C = memref<16x16xi32>
    func.func @kernel(%a: !A, %b: !A, %n: i32, %c: !C) {
      %zero = arith.constant 0 : i32
      %first = arith.cmpi ne, %n, %zero : i32
      %either = arith.select %first, %a, %b : !A
      %product = memref.alloc() : !C
      linalg.fill ins(%zero : i32) outs(%product : !C)
      linalg.matmul ins(%either, %b : !A, !A) outs(%product : !C)
      linalg.add ins(%a, %b : !A, !A) outs(%a : !A)
      linalg.add ins(%product, %c : !C, !C) outs(%c : !C)
      return
    }""",
    "a window of one leaves input unread": """
    func.func @kernel(%x: memref<70xi32>, %w: memref<1xi32>, %y: memref<64xi32>) {
      linalg.conv_1d ins(%x, %w : memref<70xi32>, memref<1xi32>) outs(%y : memref<64xi32>)
      return
    }""",
}


@pytest.mark.parametrize("name", ALIASES)
def test_memrefs_that_are_not_what_they_seem(compiler, roomy, name):
    compiler(ALIASES[name], roomy, strict=False).check()
