"""Schedules that cannot work, and the reasons for which the core gets an operation."""

import re
from dataclasses import replace

import numpy as np
import pytest

from helpers import flow_programs as programs
from helpers.flow import Compiler, make_npu
from helpers.linalg_text import Function
from helpers.random_programs import supported_operations
from npu_compile import driver
from npu_compile.support.errors import CompileError


@pytest.fixture(scope="module")
def npu(tmp_path_factory):
    settings = {"matrix.shape": "4x4x4", "scratchpad.kib": 4}
    return make_npu(tmp_path_factory.mktemp("npu"), [supported_operations()], settings)


@pytest.fixture
def compiler(tmp_path):
    return Compiler(tmp_path)


def chain():
    """'matmul', 'mul' and 'add', where the last reads both of the others."""
    f = Function()
    a = f.argument((64, 64), "i8")
    y = f.named("matmul", [a, a], f.filled((64, 64), "i32"))
    square = f.named("mul", [y, y], f.empty((64, 64), "i32"))
    return f.returning(f.named("add", [square, y], f.empty((64, 64), "i32")))


def ordered_reduction():
    f = Function()
    body = "%y0 = arith.subi %a, %o0 : i32"
    x = f.argument((4, 6, 8), "i32")
    return f.returning(f.generic("i, k, j -> i", [x], [f.filled((4,), "i32")], body))


def flattened():
    f = Function()
    x = f.argument((5, 6), "i32")
    flat = f.reshape(f.named("mul", [x, x], f.empty((5, 6), "i32")), (30,))
    return f.returning(f.named("add", [flat, flat], f.empty((30,), "i32")))


MATMUL, ADD = programs.matmul(64, 64, 64), programs.add(64)
CHAIN, ORDERED = chain(), ordered_reduction()

# The program, the schedule, and a pattern for the message with its remedy.
SCHEDULES = [
    (ADD, "format = 2", "this schedule has a newer format"),
    (ADD, "format = '1'", "format is a number.*write format = 1"),
    (ADD, "[op.add]\nat = 'd0'", "inside"),
    (ADD, "tile = {d0 = 4}", "no key 'tile' outside an operation's table.*start each table"),
    (ADD, "op = 3", "no key 'op' outside"),
    (ADD, "[op]\nadd = 3", "'add' is not a table"),
    (ADD, "[op.add\n", "schedule.toml:1:"),
    (ADD, "\n[op.add]\ntiles = {}", "toml:2:1: .*unknown key 'tiles'.*did you mean 'tile'"),
    (ADD, "[op.add]\nin0 = {bufers = 2}", "unknown key 'in0.bufers'.*did you mean 'buffers'"),
    (ADD, "[op.add]\ntile = {d0 = 0}", "cannot have 0 in 'tile'"),
    (ADD, "[op.add]\ntile = {i = 4}", "cannot have \"i\" in 'tile'.*by d and its number"),
    (ADD, "[op.add]\ntile = [4]", "cannot have .4. in 'tile'.*a table of key = value"),
    (ADD, "[op.add]\nin0 = 2", "cannot have 2 in 'in0'.*a table of key = value"),
    (ADD, "[op.add]\nswap =\u00a0true", "toml:2:7: .*not valid TOML.*retype this no-break space"),
    (ADD, "[op.add]\nunit = 'gpu'", "cannot have \"gpu\" in 'unit'.*'vector', 'matrix'"),
    (ADD, "[op.ad]", "'ad' belongs to no operation.*did you mean 'add'"),
    (ADD, "[op.add]\ntile = {d1 = 4}", "names the loop d1.*its loops are d0 = 64"),
    (ADD, "[op.add]\nunit = 'matrix'", "gives 'add' to the matrix unit, which cannot run it"),
    (ADD, "[op.add]\nunit = 'dma'", "gives 'add' to the dma unit, which cannot run it"),
    (ADD, "[op.add]\nunit = 'core'", "'add' would run on the core: the schedule puts it there"),
    (ADD, "[op.add]\npartial_results = 4", "partial results, which need a long, associative"),
    (ADD, "[op.add]\nout0 = {memory = 'scratchpad'}", "keeps out0 on chip, but it is no interm"),
    (ADD, "[op.add]\nin7 = {buffers = 2}", "in7"),
    (MATMUL, "[op.matmul]\norder = ['d0', 'd0']", "names a loop twice"),
    (ADD, "[op.add]\nin0 = {reuse = true}", "reuses in0, but no two tiles read just the same"),
    (ADD, "[op.add]\nout0 = {reuse = true}", "reuses out0, but it is a result"),
    (ADD, "[op.add]\nin0 = {reuse_at = 'd0'}", "line buffer for in0, but it does not slide"),
    (ADD, "[op.add]\narg5 = {buffers = 2}", "keys for 'arg5', which it does not stream"),
    (MATMUL, "[op.matmul]\narray = {rows = 'd2'}", "cannot unroll together.*rows: d0"),
    (MATMUL, "[op.matmul]\nhandover = true", "hand-over, which needs one elementwise reader"),
    (MATMUL, "[op.matmul]\ntile = {}", r"needs \S+ KiB, but 4 KiB .*use a smaller tile"),
    (CHAIN, "[op.matmul]\ninside = 'nothing'", "inside 'nothing', which cannot be done"),
    (CHAIN, "[op.mul]\ninside = 'add'\ntile = {d0 = 2}", "has tiles, but it is computed inside"),
    (CHAIN, "[op.mul]\ninside = 'add'\nat = 'd5'", "names the loop d5"),
    (ORDERED, "[op.generic]\norder = ['d0', 'd2', 'd1']", "reorders a reduction"),
    (ORDERED, "[op.generic]\ntile = {d1 = 2, d2 = 2}", "reorders a reduction.*give d1 tiles of 1"),
    (ORDERED, "[op.generic]\npartial_results = 2", "partial results"),
    (
        flattened(),
        "[op.mul]\ninside = false\nout0 = {memory = 'scratchpad', padding = 4}",
        "pads the rows of out0, but a loop runs across them",
    ),
]


@pytest.mark.parametrize(("text", "schedule", "message"), SCHEDULES, ids=[c[1] for c in SCHEDULES])
def test_a_schedule_is_refused(compiler, npu, text, schedule, message):
    with pytest.raises(CompileError, match=f"(?s){message}"):
        compiler.to("plan", text, npu, schedule, fuse=False)


def test_a_schedule_gives_a_copy_that_bufferization_made_to_an_engine(compiler, npu):
    f = Function()
    text = f.returning(f.argument((64,), "i32"))
    with pytest.raises(CompileError, match="to the matrix unit, but only the dma unit can run it"):
        compiler.to("plan", text, npu, {"buffer/copy": {"unit": "matrix"}})


def test_a_tile_longer_than_the_counters(compiler, npu):
    f = Function()
    ins = [f.argument((), "i32"), f.argument((70_001,), "i8")]
    y = f.generic("; k -> ", ins, [f.filled((), "i32")], "%y0 = arith.subi %a, %o0 : i32")
    with pytest.raises(CompileError, match=r"has a tile beyond the NPU's \d+ loops of up to"):
        compiler.to("plan", f.returning(y), npu, {"generic": {"tile": {}}})


def test_operands_leave_no_room_for_a_tile(compiler, npu):
    f = Function()
    x, table = (
        f.argument((512,), "i32"),
        f.op((512,), "i32", f"arith.constant dense<{[*range(512)]}> : $"),
    )
    text = f.returning(f.named("add", [x, table], f.empty((512,), "i32")))
    with pytest.raises(CompileError, match=r"the smallest tile of 'add' needs .* but 0 bytes"):
        compiler.to("plan", text, npu, operands="scratchpad")


def test_phases_that_do_not_exist_or_do_not_run(compiler, npu):
    with pytest.raises(CompileError, match="no phase 'plans'\nnote: did you mean 'plan'"):
        compiler.to("plans", ADD, npu)
    with pytest.raises(CompileError, match="the phase 'phs-to-hw' does not run"):
        compiler.to("phs-to-hw", ADD, npu)


def generic(indices, ins, out, body="%y0 = arith.addi %a, %b : i32", element="i32"):
    f = Function()
    ins = [f.argument(shape, element) for shape in ins]
    return f.returning(f.generic(indices, ins, [f.argument(out, element)], body))


def on_memrefs(statements):
    return f"""
    !T = memref<64xi32>
    #each = affine_map<(i) -> (i)>
    func.func @kernel(%x: !T, %y: !T, %n: index) {{
      {statements}
      return
    }}"""


def with_body(statements):
    return on_memrefs(f"""
      linalg.generic {{indexing_maps = [#each], iterator_types = ["parallel"]}} outs(%x : !T) {{
      ^bb0(%a: i32):
        {statements}
        linalg.yield %a : i32
      }}""")


def on_a_view(view, kind):
    return on_memrefs(f"""
      %v = memref.subview %x[0] {view} : !T to {kind}
      linalg.add ins(%v, %v : {kind}, {kind}) outs(%v : {kind})""")


SUM = "%y0 = arith.addi %o0, %a : i32"
REASONS = {
    "this NPU has no unit for arith.divui on i32": generic(
        "i; i -> i", [(64,)] * 2, (64,), "%y0 = arith.divui %a, %b : i32"
    ),
    "no PE can do arith.remf": generic(
        "i; i -> i", [(64,)] * 2, (64,), "%y0 = arith.remf %a, %b : f32", "f32"
    ),
    "streams carry elements of up to 8 bytes, not complex<f64>": generic(
        "i -> i", [(64,)], (64,), "%y0 = complex.neg %a : complex<f64>", "complex<f64>"
    ),
    "the part of its body that updates the accumulators does not fit one job": generic(
        "i, k -> i", [(8, 8)], (8,),
        "%p = arith.muli %o0, %a : i32; %q = arith.muli %p, %o0 : i32;"
        "%r = arith.muli %q, %p : i32; %y0 = arith.xori %r, %a : i32",
    ),
    "an index map divides its loop unevenly": generic(
        "(i + j) floordiv 37; i, j -> i, j", [(6,), (100, 100)], (100, 100)
    ),
    "different iterations write the same element": generic("i, j -> i + j", [(8, 8)], (15,), SUM),
    "it reaches outside an operand": generic("i - j + 3; i, j -> i, j", [(8,), (8, 4)], (8, 4)),
    "its body has control flow or side effects": with_body("memref.store %a, %y[%n] : !T"),
    "its size is known only at run time": on_memrefs("""
      %v = memref.reinterpret_cast %x to offset: [0], sizes: [%n], strides: [1]
        : !T to memref<?xi32>
      linalg.add ins(%v, %v : memref<?xi32>, memref<?xi32>) outs(%v : memref<?xi32>)"""),
    "an operand's strides are known only at run time": on_a_view(
        "[8] [%n]", "memref<8xi32, strided<[?]>>"
    ),
    "it reads and writes the same memory out of step": on_memrefs("""
      %v = memref.expand_shape %x [[0, 1]] output_shape [8, 8] : !T into memref<8x8xi32>
      linalg.transpose ins(%v : memref<8x8xi32>) outs(%v : memref<8x8xi32>)
        permutation = [1, 0]"""),
}  # fmt: skip


@pytest.mark.parametrize("reason", REASONS)
def test_the_core_runs_it_with_a_reason_unless_strict(compiler, npu, reason):
    assert f'npu.reason = "{reason}' in compiler.to("plan", REASONS[reason], npu, strict=False)
    with pytest.raises(CompileError, match=rf"kernel.mlir:\d+:\d+: .*{re.escape(reason)}") as error:
        compiler.to("plan", REASONS[reason], npu)
    assert "leave out --strict" in error.value.remedy


def test_a_map_that_divides_an_outer_reduction_keeps_the_order_on_the_npu(compiler, npu):
    body = "%s = arith.addi %a, %b : i32; %y0 = arith.subi %s, %o0 : i32"
    run = compiler(generic("j floordiv 2; j, k -> ", [(4,), (8, 7)], (), body), npu).check()
    a, b, want = (x.astype(np.int64) for x in run.inputs)
    for term in (a.repeat(2)[:, None] + b).flat:
        want = term - want
    assert run.outputs[0] == want.astype(np.int32)


def test_an_ops_file_counts_as_written_and_warns_of_what_no_pe_can_do(compiler, tmp_path, caplog):
    f = Function()
    x, real = f.argument((8,), "i32"), f.argument((8,), "f32")
    ops = f.returning(f.named("add", [x, x], x), f.map([real], "%y0 = arith.remf %a, %a : T"))
    made = make_npu(tmp_path, [ops], {})
    (warning,) = caplog.messages
    assert re.search(r"will not support the operation at .*ops0.mlir:4:.*arith.remf", warning)
    assert compiler(ADD, made).units == {"vector"}


def test_a_long_narrow_sum_goes_to_the_matrix_engine(compiler, npu):
    def total(terms):
        f = Function()
        body = "%w = arith.extsi %a : i8 to i32; %y0 = arith.addi %o0, %w : i32"
        x = f.argument((terms, 32), "i8")
        return f.returning(f.generic("k, c -> c", [x], [f.filled((32,), "i32")], body))

    assert compiler(total(49), npu).units == {"matrix"}
    assert compiler(total(4), npu).units == {"vector"}


def test_a_proof_that_runs_out_of_time_warns_or_fails(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(
        "npu_compile.hardware.prove.proof.prove", lambda *_: [("add", "not proved")]
    )
    (tmp_path / "add.mlir").write_text(ADD)
    request = driver.Request(ops=(tmp_path / "add.mlir",), output=tmp_path / "out", prove=True)
    with pytest.raises(CompileError, match="ran out of time on 1 kernel: add"):
        driver.compile(replace(request, strict_proof=True))
    assert not request.output.exists()
    assert [proof.status for proof in driver.compile(request).proofs] == ["not proved"]
    assert "they are not proved" in caplog.text
