"""Each target's way to memrefs keeps the source's answer. The host interprets both ends."""

import re

import numpy as np
import pytest
from torch_mlir import ir

from helpers.host import on_the_host
from helpers.traps import TRAPS, program
from npu_compile.dialects.base import context, walk
from npu_compile.dialects.inexact import let_math_fold
from npu_compile.dialects.passes import Pass, run_passes, run_upstream
from npu_compile.frontend.normalise import Normalise
from npu_compile.lowering.allocate import Allocate
from npu_compile.lowering.bufferize import Bufferize
from npu_compile.lowering.fuse_for_core import FuseForCore
from npu_compile.lowering.signature import read_signature
from npu_compile.npu.dispatch import Dispatch
from npu_compile.snitch.fuse import FuseForSnitch
from npu_compile.support.errors import CompileError
from npu_compile.target.existing import load_npu


def inputs(flag):
    rng = np.random.default_rng(0)
    shapes = [8, 8, 4, (4, 4), 8, 8]
    return [*(rng.integers(-99, 99, shape, np.int32) for shape in shapes), np.bool_(flag)]


def outputs_of_lowered(text, fuser, flag):
    with context():
        module = ir.Module.parse(text)
        before = read_signature(module)
        run_passes(module, [Normalise(), fuser, Bufferize()])
        let_math_fold(module)
        lowered, after = str(module), read_signature(module)
        Allocate().apply(module)  # It must not refuse the buffers.
    room = [np.full(port.shape, 0x5B, port.element.dtype) for port in before.results]
    given = dict(zip(after.ports, [*inputs(flag), *room], strict=True))
    got = on_the_host(lowered, *given.values())
    assert not any(mask.any() for mask in got.undefined), lowered
    final = dict(zip(before.ports, (given | dict(zip(after.outputs, got.outputs))).values()))
    return [final[name] for name in before.outputs]


@pytest.mark.parametrize("name", TRAPS)
def test_lowering_keeps_the_answer(roomy, name):
    text = TRAPS[name]
    for flag in (True, False) if text.count("%flag") > 1 else (True,):
        expected = on_the_host(text, *inputs(flag))
        assert not any(mask.any() for mask in expected.undefined)
        for fuser in (FuseForCore(), Dispatch(load_npu(roomy).description), FuseForSnitch()):
            got = outputs_of_lowered(text, fuser, flag)
            for one, other in zip(got, expected.outputs, strict=True):
                np.testing.assert_array_equal(one, other, fuser.name)


@pytest.mark.parametrize(
    "name",
    [
        "part: in a loop, into a tensor from outside",
        "insert: in a loop, into a tensor from outside",
        "loop: of new memrefs, each of which lives for two steps",
        "memref: a loop's index",
        "memref: long sums of narrow elements",
    ],
)
def test_the_npu_gives_the_answer(compiler, roomy, name):
    compiled = compiler(TRAPS[name], roomy, strict=False)
    assert compiled.units & {"vector", "matrix"}
    compiled.check(inputs(True))


def lowered(text):
    with context():
        module = ir.Module.parse(text)
        run_passes(module, [Normalise(), FuseForCore(), Bufferize(), Allocate()])
        return str(module)


def in_a_body(lines):
    return f"""%r = linalg.generic #make outs(%e : !V) {{ ^bb0(%o: i32):
      %k = linalg.index 0 : index  %big = arith.constant 1000000000 : index
      {lines}
      linalg.yield %v : i32 }} -> !V
return %r : !V"""


FLOATS = "%f = arith.sitofp %a : !V to tensor<8xf32>"
PAD = "{ ^bb0(%k: index): tensor.yield %zero : i32 } : !V to"
REFUSED = [
    (f"{FLOATS} %r = arith.truncf %f toward_zero : tensor<8xf32> to tensor<8xbf16>\n"
     "return %r : tensor<8xbf16>", "'arith.truncf' cannot round toward_zero"),
    (f"{FLOATS} %r = arith.mulf %f, %f upward : tensor<8xf32>\nreturn %r : tensor<8xf32>",
     "'arith.mulf' cannot round upward"),
    (f"%r = tensor.pad %a low[2] high[-2] {PAD} !V\nreturn %r : !V", "negative amount"),
    (f"%n = arith.subi %c1, %c2 : index  %r = tensor.pad %a low[%n] high[1] {PAD} !V\n"
     "return %r : !V", "by a negative amount"),
    ("%n = arith.constant 4294967299 : index\n"
     "scf.for %k = %c0 to %n step %c1 { memref.store %zero, %x[%c0] : !B }\nreturn",
     "'scf.for' reaches 4,294,967,299"),
    ("affine.for %k = 0 to 4294967299 { memref.store %zero, %x[%c0] : !B }\nreturn",
     "reaches 4,294,967,299"),
    (in_a_body("%p = arith.muli %k, %big : index  %q = arith.divsi %p, %c3 : index\n"
               "%v = arith.index_cast %q : index to i32"), "'arith.divsi' reaches 7,000,000,000"),
    (in_a_body("%q = affine.apply affine_map<(i) -> (i * 1000000001 floordiv 3)>(%k)\n"
               "%v = arith.index_cast %q : index to i32"), "'affine.apply' reaches 7,000,000,007"),
    ("%t = arith.constant dense<[1, 8589934592]> : tensor<2xindex>\nreturn %t : tensor<2xindex>",
     "reaches 8,589,934,592"),
    ("%r = scf.for %k = %c0 to %c4 step %c1 iter_args(%p = %x) -> !B {\n"
     "%s = memref.alloc() : !B  memref.copy %p, %s : !B to !B  memref.store %zero, %p[%k] : !B\n"
     "scf.yield %s : !B }\nreturn %r : !B", "this buffer outlives the loop step"),
    ("%s = memref.alloc() {alignment = 4096} : !B\n"
     "%p = memref.extract_aligned_pointer_as_index %s : !B -> index\nreturn %p : index",
     "is aligned to only 128 bytes"),
]  # fmt: skip


@pytest.mark.parametrize(("body", "cause"), REFUSED, ids=[cause for _, cause in REFUSED])
def test_what_would_be_wrong_is_refused(body, cause):
    with pytest.raises(CompileError, match=re.escape(cause)) as error:
        lowered(program(body))
    assert error.value.remedy and "bug" not in error.value.remedy


def test_a_wide_index_whose_low_bits_alone_count_is_accepted():
    body = in_a_body("%p = arith.muli %k, %big : index  %v = arith.index_cast %p : index to i32")
    assert "arith.muli" in lowered(program(body))


def test_the_usual_rounding_may_be_spelled_out():
    body = f"{FLOATS} %r = arith.mulf %f, %f to_nearest_even : tensor<8xf32>"
    assert "to_nearest_even" not in lowered(program(f"{body}\nreturn %r : tensor<8xf32>"))


def test_a_long_concatenation_copies_only_the_parts_that_have_other_readers():
    assert lowered(TRAPS["a long concatenation"]).count("memref.copy") < 10


@pytest.mark.parametrize("then_upstream", [False, True])
def test_invalid_ir_of_our_own_is_our_bug(then_upstream):
    class Careless(Pass):
        name = "careless"

        def apply(self, module):
            walk(module, "func.return")[0].operands[0] = walk(module, "arith.constant")[0].result
            if then_upstream:
                run_upstream(module, "cse")

    with context(), pytest.raises(CompileError, match="internal error: careless left") as error:
        run_passes(ir.Module.parse(program("\nreturn %square : !V")), [Careless()])
    assert "a bug in npu-compile" in error.value.remedy
