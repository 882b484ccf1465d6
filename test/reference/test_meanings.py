"""The right values of small programs. `None` stands for an element that is undefined."""

import numpy as np
import pytest

from helpers.host import on_the_host, reference_of
from npu_compile.reference import random_inputs
from npu_compile.reference.operations.linalg import LoopRunner
from npu_compile.support.errors import CompileError

COUNTS = "".join(f"%c{n} = arith.constant {n} : index\n" for n in range(4))
GRID = np.arange(16, dtype=np.int32).reshape(4, 4)


def program(arguments, results, body, others=""):
    """`results` has the returned values and their types. The body may use %c0 to %c3."""
    types = results.partition(":")[2]
    return (
        f"func.func @f({arguments}) -> ({types}) {{\n{COUNTS}{body}\nreturn {results} }}\n{others}"
    )


def values(text, *inputs):
    got = on_the_host(text, *inputs)
    return [np.where(bad, None, x).tolist() for x, bad in zip(got.outputs, got.undefined)]


def stored(vector, shape):
    """Text that makes the vector into the tensor %t."""
    zeros = ", ".join(["%c0"] * (shape.count("x")))
    return f"""%e = tensor.empty() : tensor<{shape}>
        %t = vector.transfer_write {vector}, %e[{zeros}] : vector<{shape}>, tensor<{shape}>"""


@pytest.mark.parametrize(
    ("operation", "want"),
    [
        ("arith.divsi %m, %k", -(3**70 // 7)),
        ("arith.ceildivsi %m, %k", -(3**70 // 7)),
        ("arith.remsi %m, %k", -(3**70 % 7)),
        ("arith.maxsi %m, %k", 7),
        ("arith.shrsi %m, %k", -(3**70) >> 7),
        ("math.ipowi %m, %k", (-(3**70)) ** 7),
        ("math.absi %m", 3**70),
        ("math.ctlz %k", 125),
        ("math.ctpop %m", (2**128 - 3**70).bit_count()),
    ],
)
def test_a_wide_scalar(operation, want):
    body = f"""%n = arith.constant {-(3**70)} : i128  %k = arith.constant 7 : i128
        %t = tensor.from_elements %k, %n : tensor<2xi128>
        %m = tensor.extract %t[%c1] : tensor<2xi128>
        %w = {operation} : i128  %y = arith.trunci %w : i128 to i64"""
    assert values(program("", "%y : i64", body)) == [(want + 2**63) % 2**64 - 2**63]


def test_the_bits_of_a_wide_float():
    body = """%w = arith.extf %a : f64 to f128  %bits = arith.bitcast %w : f128 to i128
        %m = memref.alloca() : memref<f128>  %back = arith.bitcast %bits : i128 to f128
        memref.store %back, %m[] : memref<f128>  %kept = memref.load %m[] : memref<f128>
        %y = arith.truncf %kept : f128 to f64"""
    assert values(program("%a: f64", "%y : f64", body), 0.1) == [0.1]


def test_a_loop_across_all_of_i64():
    body = """%n = scf.for %i = %a to %b step %s iter_args(%x = %c0) -> index : i64 {
        %y = arith.addi %x, %c1 : index  scf.yield %y : index }"""
    text = program("%a: i64, %b: i64, %s: i64", "%n : index", body)
    assert values(text, -(2**63), 2**62, 2**62) == [3]


def test_an_empty_parallel_reduction_gives_the_identity():
    body = """%r:2 = affine.parallel (%i) = (0) to (symbol(%n))
        reduce ("muli", "andi") -> (i8, i8) {
        affine.yield %a, %a : i8, i8 }"""
    text = program("%n: index, %a: i8", "%r#0, %r#1 : i8, i8", body)
    assert (values(text, 0, 3), values(text, 2, 3)) == ([1, -1], [9, 3])


def test_calls_by_value_and_in_the_llvm_dialect():
    others = """llvm.func @divide(%a: i8, %b: i8) -> i8 { %y = llvm.sdiv %a, %b : i8  llvm.return %y : i8 }
        func.func private @same(%a: i8) -> i8 { return %a : i8 }"""  # noqa: E501
    body = """%g = func.constant @same : (i8) -> i8  %x = func.call_indirect %g(%a) : (i8) -> i8
        %y = llvm.call @divide(%x, %b) : (i8, i8) -> i8"""
    text = program("%a: i8, %b: i8", "%y : i8", body, others)
    assert (values(text, -7, 2), values(text, 7, 0)) == ([-3], [None])


def test_indices_are_split_and_joined():
    body = """%p:3 = affine.delinearize_index %i into (5, %n, 4) : index, index, index
        %y = affine.linearize_index [%p#2, %p#1, %p#0] by (%n, 10) : index  %w = index.sizeof"""
    text = program(
        "%i: index, %n: index", "%p#0, %p#1, %p#2, %y, %w : " + "index, " * 4 + "index", body
    )
    assert values(text, 43, 3) == [3, 1, 3, 103, 32]


def test_a_block_is_no_surer_than_the_branch_to_it():
    body = """%q = arith.divui %a, %b : i1  cf.cond_br %q, ^yes, ^no
        ^yes: return %c1 : index
        ^no:"""
    text = program("%a: i1, %b: i1", "%c2 : index", body)
    assert [values(text, a, b) for a, b in ((1, 1), (0, 1), (1, 0))] == [[1], [2], [None]]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("scf.parallel (%i) = (%c0) to (%c2) step (%n) { scf.reduce }", "step is not positive"),
        ("%p:2 = affine.delinearize_index %c3 into (%n) : index, index", "basis is not positive"),
        ("cf.br ^end  ^end: ub.unreachable  ^never:", "marked unreachable"),
        (
            '%x = llvm.inline_asm "csrr $0, mcycle", "=r" : () -> i32',
            "cannot run 'llvm.inline_asm'",
        ),
    ],
)
def test_what_has_no_meaning_is_a_message(body, message):
    with pytest.raises(CompileError, match=message):
        values(program("%n: index", "%n : index", body), 0)


def test_a_write_through_a_view_defines_all_its_bytes():
    body = """%m = memref.alloc() : memref<6xi8>
        %v = memref.view %m[%c0][] : memref<6xi8> to memref<3xi16>
        memref.store %a, %v[%c0] : memref<3xi16>  memref.store %b, %m[%c2] : memref<6xi8>"""
    text = program("%a: i16, %b: i8", "%m, %v : memref<6xi8>, memref<3xi16>", body)
    assert values(text, 0x201, 3) == [[1, 2, 3, None, None, None], [0x201, None, None]]


def test_a_buffer_of_vectors():
    body = f"""%all = vector.type_cast %m : memref<4x4xi32> to memref<vector<4x4xi32>>
        %v = memref.load %all[] : memref<vector<4x4xi32>>
        %row = vector.extract %v[2] : vector<4xi32> from vector<4x4xi32>
        %b = memref.alloca() : memref<2xvector<4xi32>>
        memref.store %row, %b[%c1] : memref<2xvector<4xi32>>
        %w = memref.load %b[%c1] : memref<2xvector<4xi32>>  {stored("%w", "4xi32")}"""
    assert values(program("%m: memref<4x4xi32>", "%t : tensor<4xi32>", body), GRID)[0] == [
        8,
        9,
        10,
        11,
    ]


V, SQUARE, MASK = "vector<4xi32>", "vector<4x4xi32>", "vector<4xi1>"
VECTORS = f"""%poison = ub.poison : i32  %zeros = arith.constant dense<0> : {V}
    %three = vector.create_mask %c3 : {MASK}  %all = vector.constant_mask [4] : {MASK}
    %v = vector.transfer_read %m[%c0, %c1], %poison : memref<4x4xi32>, {V}
    %s = vector.transfer_read %m[%c0, %c1], %poison : memref<4x4xi32>, {SQUARE}
    %diagonal = arith.constant dense<[0, 5, 10, 15]> : {V}"""
GATHER = f"vector.gather %m[%c0, %c0] [%diagonal], %all, %zeros : memref<4x4xi32>, {V}, {MASK}, {V}"


@pytest.mark.parametrize(
    ("text", "want"),
    [
        (f"%y = vector.load %m[%c1, %c2] : memref<4x4xi32>, {V}", [6, 7, None, None]),
        (f"%y = {GATHER} into {V}", [0, 5, 10, 15]),
        (f"%y = vector.mask %three {{ {GATHER} into {V} }} : {MASK} -> {V}", [0, 5, 10, 0]),
        (f"%y = vector.shuffle %v, %v [1, -1, 4, 0] : {V}, {V}", [2, None, 1, 1]),
        (f"%y = vector.extract %s[-1] : {V} from {SQUARE}", [None] * 4),
        (
            f"""%a, %b = vector.deinterleave %v : {V} -> vector<2xi32>
            %y = vector.interleave %b, %a : vector<2xi32> -> {V}""",
            [2, 1, None, 3],
        ),
        (
            f"%y = vector.multi_reduction <add>, %s, %zeros [0] : {SQUARE} to {V}",
            [28, 32, 36, None],
        ),
        (
            f"""%x = vector.mask %three {{ vector.reduction <add>, %v : {V} into i32 }}
                : {MASK} -> i32
            %y = vector.broadcast %x : i32 to {V}""",
            [6] * 4,
        ),
        (
            f"""%o = vector.outerproduct %v, %diagonal : {V}, {V}
            %y = vector.extract %o[1] : {V} from {SQUARE}""",
            [0, 10, 20, 30],
        ),
        (
            f"""%y = vector.contract {{iterator_types = ["parallel", "reduction"], indexing_maps = [
                affine_map<(i, k) -> (k, i)>, affine_map<(i, k) -> (k)>,
                affine_map<(i, k) -> (i)>]}}
                %s, %diagonal, %zeros : {SQUARE}, {V} into {V}""",
            [310, 340, 370, None],
        ),
        (
            f"""%i = vector.step : vector<4xindex>
            %y = arith.index_cast %i : vector<4xindex> to {V}""",
            [0, 1, 2, 3],
        ),
    ],
)
def test_a_vector_is_undefined_only_where_the_source_leaves_it_so(text, want):
    body = f"{VECTORS}\n{text}\n{stored('%y', '4xi32')}"
    assert values(program("%m: memref<4x4xi32>", "%t : tensor<4xi32>", body), GRID)[0] == want


def generic(maps, kinds, operands, body="%y = arith.addi %x, %old : i32"):
    loops = maps[0].partition("->")[0]
    assert loops.count(",") + 1 == len(kinds)
    names = ", ".join({"p": '"parallel"', "r": '"reduction"'}[kind] for kind in kinds)
    return f"""linalg.generic {{iterator_types = [{names}],
        indexing_maps = [{", ".join(f"affine_map<{each}>" for each in maps)}]}} {operands} {{
        ^bb0(%x: i32, %old: i32): {body}  linalg.yield %y : i32 }}"""


LEFT, RIGHT = "memref<4xi32, strided<[4]>>", "memref<4xi32, strided<[4], offset: 3>>"
COLUMNS = f"""%left = memref.subview %m[0, 0] [4, 1] [1, 1] : memref<4x4xi32> to {LEFT}
    %right = memref.subview %m[0, 3] [4, 1] [1, 1] : memref<4x4xi32> to {RIGHT}
    %copy = memref.alloc() : memref<4x4xi32>  memref.copy %m, %copy : memref<4x4xi32> to memref<4x4xi32>"""  # noqa: E501
ACROSS = f"ins(%left : {LEFT}) outs(%right : {RIGHT})"
LOOK_UP = """%table = arith.constant dense<[7, 5, 3, 2]> : tensor<4xi32>
    %i = linalg.index 0 : index  %y = tensor.extract %table[%i] : tensor<4xi32>"""


@pytest.mark.parametrize(
    ("text", "want"),
    [
        (generic(["(i) -> (i)"] * 2, "p", ACROSS), [3, 11, 19, 27]),
        (generic(["(i) -> (i)", "(i) -> (3 - i)"], "p", ACROSS), [15] * 4),
        (generic(["(i) -> (i)"] * 2, "p", ACROSS, LOOK_UP), [7, 5, 3, 2]),
        (
            generic(
                ["(i, k) -> (i, k)", "(i, k) -> (i, 3)"],
                "pr",
                "ins(%copy : memref<4x4xi32>) outs(%m : memref<4x4xi32>)",
            ),
            [9, 29, 49, 69],
        ),
    ],
    ids=["views that do not meet", "reversed", "a table in the body", "a constant index"],
)
def test_these_nests_run_as_one_tile(text, want, monkeypatch):
    entered, enter = [], LoopRunner._enter
    monkeypatch.setattr(LoopRunner, "_enter", lambda *given: entered.append(1) or enter(*given))
    _, grid = values(program("%m: memref<4x4xi32>", "%c0 : index", f"{COLUMNS}\n{text}"), GRID)
    assert ([row[3] for row in grid], len(entered)) == (want, 1)


def test_loops_over_shapes_leave_the_inputs_wild(monkeypatch):
    monkeypatch.setattr(random_inputs, "MOST_STEPS", 3)
    body = """%n = memref.dim %m, %c0 : memref<4x4xi32>
        scf.for %i = %c0 to %n step %c1 { %end = arith.addi %i, %c1 : index
          scf.for %j = %c0 to %end step %c1 { memref.store %a, %m[%i, %j] : memref<4x4xi32> } }"""
    text = program("%m: memref<4x4xi32>, %a: i32", "%a : i32", body)
    assert random_inputs.draw_inputs(reference_of(text), 0)[2] == []


def test_a_loop_that_ends_only_on_zeros_gets_zeros(monkeypatch):
    monkeypatch.setattr(random_inputs, "MOST_STEPS", 20)
    body = """scf.while : () -> () { %zero = arith.constant 0.0 : f32
        %more = arith.cmpf one, %a, %zero : f32  scf.condition(%more) } do { scf.yield }"""
    text = program("%a: f32", "%a : f32", body)
    assert random_inputs.draw_inputs(reference_of(text), 0)[0] == [0]
    with pytest.raises(CompileError, match="does not end in time"):
        random_inputs.draw_inputs(reference_of(text.replace("one,", "true,")), 0, 50)
