import itertools
import math
import random
import re
from dataclasses import replace

import numpy as np
import pytest
import z3
from torch_mlir import ir
from torch_mlir.dialects.smt import export_smtlib

from helpers.kernels import Simulator, binary, kernel, merged, random_kernel, requantisation
from npu_compile.dialects.passes import run_upstream
from npu_compile.hardware import circt
from npu_compile.hardware.pe.module import build_pe
from npu_compile.hardware.prove.circuit import PeReader
from npu_compile.hardware.prove.proof import prove
from npu_compile.hardware.prove.semantics import KernelTerms
from npu_compile.hardware.prove.terms import CircuitTerms, OpaqueArithmetic
from npu_compile.kernel.bits import as_signed, ones
from npu_compile.kernel.bodies import build_body, build_constant, constant_of
from npu_compile.kernel.evaluate import evaluate
from npu_compile.kernel.kernel import Constant, Input, Kernel
from npu_compile.kernel.operations import (
    INTEGER_OPERATIONS,
    OPERATIONS,
    PREDICATES,
    RETYPE,
    bit_width,
    spelled,
)
from npu_compile.support.errors import CompileError

PATIENT = 120  # seconds, so that a busy machine does not change a verdict


def statuses(datapath, stages=2, edit=lambda pe: None, seconds=PATIENT):
    with circt.design():
        pe = build_pe(datapath, "pe", stages)
        edit(pe)
        return [status for _, status in prove(pe, datapath, seconds)]


def operations(pe, name):
    return [op for op in pe.op.entry_block.operations if op.operation.name == name]


def test_every_operation_is_proved():
    keys = [key for key, scalar in INTEGER_OPERATIONS.items() if scalar.arity == 2]
    kernels = [binary(key.removeprefix("arith.") + "," * ("cmpi" in key)) for key in keys]
    kernels += [
        kernel("i32", f"%y = {key} %a : i32") for key in INTEGER_OPERATIONS if "math" in key
    ]
    assert statuses(merged(*kernels), stages=5) == ["proved"] * len(kernels)


def test_wide_and_constant_products_are_proved():
    mixed = "%k = constant -1640531535 : i32; %s = addi %a, %b : i32; %y = muli %s, %k : i32"
    assert statuses(merged(binary("muli", "i64"))) == ["proved"]
    assert statuses(merged(kernel("i32 i32", mixed), binary("addi"))) == ["proved"] * 2
    assert statuses(merged(requantisation(1_500_000_000, 38, 4))) == ["proved"]


def test_a_factor_that_ends_in_zeros_is_proved():
    body = "%k = constant 20 : i32; %s = shli %a, %k : i32; %y = muli %s, %b : i32"
    assert statuses(merged(kernel("i32 i32", body))) == ["proved"]


def test_duplicates_and_the_matrix_engine_are_listed_by_name():
    product = kernel(
        "i8 i8", "%p = extsi %a : i8 to i32; %q = extsi %b : i8 to i32; %y = muli %p, %q : i32"
    )
    datapath = merged(product, product, fixed_streams=True)
    with circt.design():
        assert prove(build_pe(datapath, "pe", 1), datapath) == [("k0", "proved"), ("k1", "proved")]


def test_swapped_operands_give_a_counterexample():
    def swap(pe):
        (op,) = operations(pe, "comb.sub")
        op.operands[0], op.operands[1] = op.operands[1], op.operands[0]

    message = r"does not compute 'k0': for the inputs \(0x\w+, 0x\w+\) it gives 0x\w+, not 0x\w+"
    with pytest.raises(CompileError, match=message):
        statuses(merged(binary("subi")), edit=swap)


def test_a_fault_on_one_input_in_four_billion_is_found():
    source = kernel("i32", "%k = constant 305419896 : i32; %y = cmpi eq, %a, %k : i32", "i1")

    def change_constant(pe):
        (op,) = operations(pe, "comb.icmp")
        with circt.ir.InsertionPoint(op):
            op.operands[1] = circt.constant(32, 305419897)

    with pytest.raises(CompileError, match=r"0x1234567[89]"):
        statuses(merged(source), edit=change_constant)


@pytest.mark.parametrize("name", ["muli", "divsi"])
def test_a_fault_inside_a_large_unit_is_caught(name):
    def short_circuit(pe):
        ops = operations(pe, "comb.or" if name == "muli" else "comb.mux")
        op = ops[len(ops) // 2]
        op.operands[len(op.operands) - 1] = op.operands[len(op.operands) - 2]

    with pytest.raises(CompileError, match="does not compute"):
        statuses(merged(binary(name, "i16")), edit=short_circuit)


def test_a_wrong_switch_setting_is_caught():
    datapath = merged(binary("addi"), binary("subi"))
    add, subtract = datapath.kernels
    with pytest.raises(CompileError, match="'k1'"):
        statuses(replace(datapath, kernels=(add, replace(subtract, mapping=add.mapping))))


@pytest.mark.parametrize("fault", ["skipped", "wrong enable"])
def test_a_broken_pipeline_is_caught(fault):
    def damage(pe):
        first, second = operations(pe, "seq.compreg.ce")
        if fault == "skipped":
            second.operands[0] = first.operands[0]
        else:
            second.operands[2] = first.operands[2]

    with pytest.raises(CompileError, match="does not compute"):
        statuses(merged(binary("xori")), edit=damage)


def test_a_time_out_is_not_a_proof(monkeypatch):
    datapath = merged(binary("muli", "i64"))
    assert statuses(datapath, seconds=0) == ["not proved"]
    # With no hint of where the multiplier is, the solver has to take it gate by gate.
    with circt.design():
        pe = replace(build_pe(datapath, "pe"), landmarks=())
        monkeypatch.setattr(
            "npu_compile.hardware.prove.proof.KernelProof._confirm", lambda *_: None
        )
        assert prove(pe, datapath, seconds=1) == [("k0", "not proved")]


def test_the_facts_about_products_and_quotients_are_true():
    arithmetic = OpaqueArithmetic()
    a, b, c, d = z3.BitVec("a", 4), z3.BitVec("b", 4), z3.BitVec("c", 5), z3.BitVec("d", 5)
    for x, y in ((a, b), (c, d), (c, z3.BitVecVal(6, 5)), (a, z3.BitVecVal(3, 4))):
        arithmetic.product(x, y)
        arithmetic.division(x, y)
    solver = z3.Solver()
    solver.add(*(unknown == meaning for unknown, meaning in arithmetic.meanings))
    assert solver.check(z3.Not(z3.And(arithmetic.facts()))) == z3.unsat


@pytest.mark.parametrize("seed", range(25))
def test_random_pes_are_proved_and_their_mutants_only_if_they_work(seed):
    rng = random.Random(seed)
    # A signed quotient can overflow: a proof rightly ignores that, and the simulator does not.
    keys = tuple(key for key in INTEGER_OPERATIONS if "divsi" not in key)
    datapath = merged(*(random_kernel(rng, (1, 5, 8), 5, keys) for _ in range(2)))
    assert statuses(datapath) == ["proved"] * 2

    def mutate(pe):
        names = ("comb.mux", "comb.and", "comb.or", "comb.xor", "comb.add", "comb.sub")
        if ops := [op for name in names for op in operations(pe, name)]:
            op = random.Random(seed).choice(ops)
            op.operands[len(op.operands) - 1] = op.operands[len(op.operands) - 2]

    simulator = Simulator(datapath, 2, mutate)
    try:
        verdicts = statuses(datapath, edit=mutate)
    except CompileError as error:
        check_counterexample(error, simulator)
        return
    for verdict, each in zip(verdicts, datapath.kernels, strict=True):
        if verdict == "proved":
            simulator.check(each.kernel, each.mapping, count=100)


def check_counterexample(error, simulator):
    """On the message's inputs, the kernel and the simulated PE give the message's two results."""
    found = re.search(r"'k(\d)': for the inputs \((.*)\) it gives (.*), not (.*)", error.message)
    inputs, got, expected = ([int(n, 16) for n in part.split(", ")] for part in found.groups()[1:])
    each = simulator.datapath.kernels[int(found[1])]
    wanted = evaluate(each.kernel, [np.uint64(n) for n in inputs])
    assert got != expected == [int(value) for value in wanted]
    # A mutant may read a port that the kernel leaves unused, and then gives many results.
    runs = [simulator.run(each.mapping, [inputs], random.Random(n))[0] for n in range(300)]
    masks = [ones(8 * value.itemsize) for value in wanted]
    stored = [[run[p] & mask for p, mask in zip(each.mapping.results, masks)] for run in runs]
    assert stored == [got] * len(runs) or any(result != stored[0] for result in stored)


@pytest.mark.parametrize("seed", range(12))
def test_a_module_means_to_us_what_it_means_to_circt(mlir, seed):
    """CIRCT's own lowering to SMT is a second opinion on how the proof reads `comb`."""
    rng = random.Random(seed)
    datapath = merged(*(random_kernel(rng, (1, 3, 5), 5) for _ in range(2)))
    with circt.design() as top:
        pe = build_pe(datapath, "pe", 0)
        arithmetic = OpaqueArithmetic()
        circuit = PeReader(pe).circuit
        ours = CircuitTerms(circuit, lambda c: z3.BitVec(c.name, c.width), arithmetic).results
        inputs, outputs = pe.op.type.input_names, pe.op.type.output_names
        for wire in operations(pe, "hw.wire"):
            wire.erase()

        def run(passes):
            circt.passmanager.PassManager.parse(f"builtin.module({passes})").run(top.operation)

        run("convert-hw-to-smt{for-smtlib-export},convert-comb-to-smt")
        body = top.body.operations[0].regions[0].blocks[0]
        declared = [op for op in body.operations if op.operation.name == "smt.declare_fun"]
        for op, name in zip(declared, inputs + outputs, strict=True):
            op.attributes["namePrefix"] = circt.ir.StringAttr.get(name)
        run("canonicalize")
        text = top.operation.get_asm(print_generic_op_form=True)
    solver = z3.Solver()
    solver.add(z3.parse_smt2_string(export_smtlib(ir.Module.parse(text)).replace("(reset)", "")))
    differences = [term != z3.BitVec(name, term.size()) for name, term in zip(outputs, ours)]
    assert solver.check(z3.Or(differences), *arithmetic.definitions) == z3.unsat


def every_operation():
    """One kernel for each row of the table, on types small enough to try every value."""
    casts = {"trunci": "i3 i2", "bitcast": "i3 i3", "unrealized_conversion_cast": "i3 ui3"}
    for key, scalar in INTEGER_OPERATIONS.items():
        name = key.partition(".")[2]
        *given, result = ["i3"] * scalar.arity + ["i1" if "cmpi" in key else "i3"]
        if scalar.mode == "cast":
            *given, result = casts.get(name, "i3 index" if "index" in name else "i3 i5").split()
        given[0] = "i1" if name == "select" else given[0]
        operation = spelled(key, tuple(range(len(given))), result)
        yield pytest.param(Kernel((*map(Input, given), operation), (len(given),)), id=key)


@pytest.mark.parametrize("source", list(every_operation()))
def test_the_specification_agrees_with_mlirs_folder(mlir, source):
    """The folder also gives some values, such as 0 / 0, that MLIR's rules leave undefined."""
    widths = [bit_width(each.type) for each in source.inputs]
    cases = list(itertools.product(*(range(1 << width) for width in widths)))
    module, retypes = ir.Module.create(), source.operations[0].name == RETYPE
    with ir.InsertionPoint(module.body):
        results = []
        for values in cases:
            operands = [build_constant(Constant(i.type, v)) for i, v in zip(source.inputs, values)]
            results += operands if retypes else build_body(source, operands)  # it has no folder
        sink = ir.Operation.create("test.sink", operands=results)
    run_upstream(module, "canonicalize")
    inputs, arithmetic = [z3.BitVec(k, width) for k, width in enumerate(widths)], OpaqueArithmetic()
    terms = KernelTerms(source, inputs, arithmetic)
    ((result, poisoned),) = terms.results
    for values, folded in zip(cases, sink.operands, strict=True):
        model = z3.Model()
        for each, value in zip(inputs, values):
            model.update_value(each, z3.BitVecVal(value, each.size()))
        for unknown, meaning in arithmetic.meanings:
            model.update_value(unknown, model.eval(meaning))
        defined = z3.is_true(model.eval(z3.And(z3.Not(poisoned), *terms.defined)))
        assert defined == is_defined(source.operations[0].name, *values), values
        if defined and (constant := constant_of(folded.owner.operation)):
            assert model.eval(result).as_long() == constant.bits, values
        elif defined:  # The folder gives up on a ceiling where it would negate the least number.
            assert source.operations[0].name == "arith.ceildivsi"
            a, b = (as_signed(value, 3) for value in values)
            assert model.eval(result).as_signed_long() == math.ceil(a / b), values


def is_defined(name, a, b=None, *_):
    """On i3, where 4 is the least number and 7 is -1."""
    if name.startswith("arith.sh"):
        return b < 3
    divides, overflows = "div" in name or "rem" in name, "divsi" in name and (a, b) == (4, 7)
    return not (divides and b == 0) and not overflows


@pytest.mark.parametrize(
    ("key", "wrong", "body"),
    [
        ("arith.shrui", {"signed": True}, "shrui %a, %b : i8"),
        ("arith.minui", {"signed": True}, "minui %a, %b : i8"),
        ("arith.remsi", {"signed": False}, "remsi %a, %b : i8"),
        ("arith.floordivsi", {"mode": "div"}, "floordivsi %a, %b : i8"),
        ("math.ctlz", {"mode": "trailing"}, "math.ctlz %a : i8"),
        ("arith.extui", {"signed": True}, "cmpi eq, %a, %b : i8; %y = extui %x : i1 to i8"),
        ("arith.cmpi sle", {"mode": "lt"}, "cmpi sle, %a, %b : i8; %y = extui %x : i1 to i8"),
    ],
)
def test_a_wrong_row_of_the_table_is_caught(monkeypatch, key, wrong, body):
    source = kernel("i8 i8", f"{'%x' if '%y' in body else '%y'} = {body}", "i8")
    assert statuses(merged(source)) == ["proved"]
    monkeypatch.setitem(OPERATIONS, key, replace(OPERATIONS[key], **wrong))
    with pytest.raises(CompileError, match="does not compute"):
        statuses(merged(source))


def test_a_wrongly_numbered_predicate_is_caught(monkeypatch):
    eq, ne, slt, sle, *others = PREDICATES["arith.cmpi"]
    monkeypatch.setitem(PREDICATES, "arith.cmpi", (eq, ne, sle, slt, *others))
    with pytest.raises(CompileError, match="does not compute"):
        statuses(merged(binary("cmpi slt,")))
