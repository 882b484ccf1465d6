"""The proof of the matrix PE's wiring, and the faults that it must find."""

from dataclasses import replace
from functools import cache

import pytest

from helpers.kernels import binary, kernel, merged
from helpers.npu_designs import BODIES, DESIGNS, datapaths
from npu_compile.hardware import circt
from npu_compile.hardware.arrays import matrix_pe, matrix_sum
from npu_compile.hardware.arrays.matrix_pe import MatrixArithmetic, build_matrix_pe
from npu_compile.hardware.generate import generate_from
from npu_compile.hardware.prove.matrix import prove_matrix
from npu_compile.kernel.operations import OPERATIONS
from npu_compile.support.errors import CompileError
from npu_compile.target.architecture_file import load_architecture

# Both PEs have scalars or switches, so that a wrong slice of the settings shows.
TREE = "multiply offset", "add32 min32"
IN_ORDER = "xor16 horner", "horner xor16"
WRONG = "the matrix PE is wired wrongly"


@cache
def named(names):
    return merged(*(kernel(*BODIES[name]) for name in names.split()), fixed_streams=True)


def status(parts, depth=4, link=0, settings="matrix.stages=3", edit=lambda pe: None):
    combine, reduce = (named(each) if isinstance(each, str) else each for each in parts)
    architecture = load_architecture(None, settings.split())
    with circt.design():
        pe = build_matrix_pe(architecture, MatrixArithmetic(combine, reduce), depth, link)
        return prove_matrix(edit(pe) or pe, depth, reduce, seconds=120)


def operations(pe, name):
    return [op for op in pe.op.entry_block.operations if op.operation.name == name]


def port(pe, name):
    return pe.op.entry_block.arguments[pe.op.type.input_names.index(name)]


@pytest.mark.parametrize(
    "settings", ["", "matrix.stages=0", "matrix.stages=3", "pipeline.depth=20"]
)
@pytest.mark.parametrize(("depth", "link"), [(1, 0), (5, 0), (8, 0), (3, 2)])
@pytest.mark.parametrize("parts", [TREE, IN_ORDER])
def test_trees_and_chains_are_proved(parts, depth, link, settings):
    assert status(parts, depth, link, settings) == "proved"


def test_a_long_chain_is_proved():
    assert status(IN_ORDER, depth=24, link=8) == "proved"


@pytest.mark.parametrize(
    "reduce",
    [
        binary("muli", "i64"),
        binary("maxui", "i64"),
        kernel("i8 i8", "%p = cmpi sgt, %b, %a : i8; %y = select %p, %b, %a : i8", "i8"),
        binary("maximumf", "f16"),
        binary("addf", "f16"),
        kernel("f16 f16", "%y = addf %a, %b fastmath<reassoc> : f16", "f16"),
    ],
)
def test_other_reductions_are_proved(reduce):
    assert status(("xor16", merged(reduce, fixed_streams=True))) == "proved"


def test_prove_lists_the_wiring_after_the_kernels(tmp_path):
    engines, settings = DESIGNS["in-order"]
    architecture = load_architecture(None, settings.split())
    made = generate_from(datapaths(engines), architecture, tmp_path, prove=True)
    names = "xor16", "xor16", "horner", "the matrix PE's wiring"
    assert made.proofs == [(name, "proved") for name in names]


def swap(op, first, second):
    op.operands[first], op.operands[second] = op.operands[second], op.operands[first]


def swap_streams(op):
    names = [name.value for name in op.attributes["argNames"]]
    swap(op, names.index("stream_0_i"), names.index("stream_1_i"))


def stop_a_stage(op):
    with circt.ir.InsertionPoint(op):
        op.operands[1] = circt.constant(circt.width(op.operands[1]), 0)


def move_slice(op):
    op.attributes["lowBit"] = circt.ir.IntegerAttr.get(
        circt.integer(32), op.attributes["lowBit"].value ^ 1
    )


def is_used(op):
    return any(use.owner.operation.name == "hw.instance" for use in op.result.uses)


FAULTS = {
    "inverted bypass": ("comb.mux", lambda op: swap(op, 1, 2)),
    "no bypass": ("comb.mux", lambda op: op.result.replace_all_uses_with(op.operands[1])),
    "lost element": ("comb.mux", lambda op: op.result.replace_all_uses_with(op.operands[2])),
    "missing delay": ("seq.compreg", lambda op: op.result.replace_all_uses_with(op.operands[0])),
    "swapped streams": ("hw.instance", swap_streams),
    "stopped stage": ("hw.instance", stop_a_stage),
    "wrong slice": ("comb.extract", move_slice),
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize(("parts", "link"), [(TREE, 0), (TREE, 1), (IN_ORDER, 0)])
def test_a_fault_is_found_wherever_it_is(parts, link, fault):
    name, damage = FAULTS[fault]

    def places(pe):
        return [op for op in operations(pe, name) if name != "comb.extract" or is_used(op)]

    counts = []
    assert status(parts, 3, link, edit=lambda pe: counts.append(len(places(pe)))) == "proved"
    assert counts[0] >= 2
    for place in range(counts[0]):
        with pytest.raises(CompileError, match=WRONG):
            status(parts, 3, link, edit=lambda pe, place=place: damage(places(pe)[place]))


def test_a_bypass_on_the_wrong_position_is_named():
    def rewire(pe):
        operations(pe, "comb.mux")[1].operands[0] = port(pe, "active_2_i")

    terms = "the accumulator, element 0, element 1, element 2"
    with pytest.raises(CompileError, match=rf"reduces \({terms}, element 3\), not \({terms}\)"):
        status(TREE, settings="matrix.stages=0", edit=rewire)


@pytest.mark.parametrize("name", ["a_0_i", "b_2_i", "active_1_i", "accumulator_i", "sum_o"])
def test_a_port_that_the_array_would_serve_a_cycle_late_is_found(name):
    def delay(pe):
        return replace(pe, cycles=pe.cycles | {name: pe.cycles[name] + 1})

    with pytest.raises(CompileError, match=WRONG):
        status(TREE, edit=delay)


def test_settings_in_another_order_than_the_firmwares_are_found(monkeypatch):
    split = matrix_pe.split_settings
    monkeypatch.setattr(
        matrix_pe, "split_settings", lambda bits, parts: list(split(bits, parts[::-1]))[::-1]
    )
    with pytest.raises(CompileError, match=WRONG):
        status(IN_ORDER)


@pytest.mark.parametrize(
    ("name", "element", "wrong"),
    [("subi", "i16", {"identity": lambda _: 0}), ("addf", "f16", {"associative": True})],
)
def test_a_row_that_wrongly_says_associative_is_caught(monkeypatch, name, element, wrong):
    key, parts = f"arith.{name}", ("xor16", merged(binary(name, element), fixed_streams=True))
    assert status(parts) == "proved"
    monkeypatch.setitem(OPERATIONS, key, replace(OPERATIONS[key], **wrong))
    with pytest.raises(CompileError, match="regroups the reduction 'k0', which is not associative"):
        status(parts)


def product(a, b, bits=32):
    text = f"%p = {a} %a : i8 to T; %q = {b} %b : i8 to T; %y = muli %p, %q : T"
    made = kernel("i8 i8", text.replace("T", f"i{bits}"), f"i{bits}")
    return tuple(merged(each, fixed_streams=True) for each in (made, binary("addi", f"i{bits}")))


SUMS = {
    "signed": lambda: product("extsi", "extsi"),
    "mixed": lambda: product("extui", "extsi"),
    "unsigned": lambda: product("extui", "extui"),
    "wrapping": lambda: product("extsi", "extsi", 16),
    "any combine": lambda: ("multiply offset", "add32"),
}


@pytest.mark.parametrize("target", [20, 48, 200])
@pytest.mark.parametrize(("depth", "link"), [(1, 0), (7, 0), (3, 2)])
@pytest.mark.parametrize("name", SUMS)
def test_sums_need_no_interleave_and_are_proved(name, depth, link, target):
    def check(pe):
        assert (pe.reduce, pe.latency) == (None, 1)
        assert bool(pe.factors) == (name != "any combine" and target > 20)

    assert status(SUMS[name](), depth, link, f"pipeline.depth={target}", check) == "proved"


def drop_operand(op):
    with circt.ir.InsertionPoint(op):
        op.operands[0] = circt.constant(circt.width(op.operands[0]), 0)


@pytest.mark.parametrize("name", ["signed", "any combine"])
@pytest.mark.parametrize("operation", ["comb.add", "comb.and", "seq.compreg"])
def test_a_fault_in_a_sum_is_found(name, operation):
    damage = FAULTS["missing delay"][1] if operation == "seq.compreg" else drop_operand
    for place in (0, -1):
        with pytest.raises(CompileError, match=WRONG):
            status(SUMS[name](), 8, 0, "", lambda pe, n=place: damage(operations(pe, operation)[n]))


def test_a_sum_that_may_overflow_is_found(monkeypatch):
    whole = matrix_sum.sum_type
    monkeypatch.setattr(matrix_sum, "sum_type", lambda *given: whole(*given)._replace(bits=16))
    with pytest.raises(CompileError, match="has only 16 bits"):
        status(SUMS["signed"](), settings="")


def test_operands_of_the_wrong_sign_are_found(monkeypatch):
    monkeypatch.setattr(matrix_sum, "narrow_factors", lambda *_: (matrix_sum.Integer(8, True),) * 2)
    with pytest.raises(CompileError, match="for a product, which it is not"):
        status(SUMS["mixed"](), settings="")
