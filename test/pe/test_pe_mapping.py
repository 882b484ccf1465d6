"""Kernels that the PE was not made for: mapped, split, or left to the core."""

import random

import numpy as np
import pytest

from helpers.kernels import (
    Simulator,
    binary,
    corner,
    kernel,
    merged,
    quantised_sum,
    random_kernel,
    requantisation,
)
from npu_compile.kernel.evaluate import evaluate
from npu_compile.kernel.kernel import Kernel
from npu_compile.kernel.learned import with_wired_headroom
from npu_compile.kernel.operations import INTEGER_OPERATIONS, bit_width, fits_port
from npu_compile.kernel.queries import describe
from npu_compile.pe.datapath import Datapath, Literal
from npu_compile.pe.mapping import mapper as mapping
from npu_compile.pe.mapping.mapper import map_kernel
from npu_compile.pe.split import Origin, split_kernel
from npu_compile.pe.units import Shape


def three(body):
    return kernel("i32 i32 i32", body.replace("T", "i32"))


@pytest.fixture(scope="module")
def filters():
    return merged(
        three("%m = muli %a, %b : T; %y = addi %m, %c : T"),
        three("%m = muli %a, %b : T; %y = subi %m, %c : T"),
        three("%s = subi %a, %b : T; %y = muli %s, %c : T"),
    )


def maps(datapath, source):
    found = map_kernel(datapath, source)
    if found:
        Simulator(datapath).check(source, found)
    return found


def split(datapath, source):
    """Checks the pieces one by one on the PE, and together against the whole."""
    rng = random.Random(0)
    inputs = [
        np.array([corner(rng, bit_width(each.type)) for _ in range(16)], np.uint64)
        for each in source.inputs
    ]
    values = {Origin(None, number): array for number, array in enumerate(inputs)}
    result = split_kernel(datapath, source)
    for number, piece in enumerate(result.pieces):
        assert all(fits_port(piece.kernel.nodes[each].type) for each in piece.kernel.results)
        if datapath is not None and not piece.on_core:
            Simulator(datapath).check(piece.kernel, piece.mapping)
        outputs = evaluate(piece.kernel, [values[origin] for origin in piece.sources])
        values |= {Origin(number, k): array for k, array in enumerate(outputs)}
    assert len(set(result.results)) == len(source.results)
    for origin, expected in zip(result.results, evaluate(source, inputs), strict=True):
        assert (values[origin] == expected).all()
    return result.pieces


def places(pieces):
    return " ".join("core" if piece.on_core else "pe" for piece in pieces)


@pytest.mark.parametrize(
    "body",
    [
        "%y = muli %c, %a : T",
        "%y = muli %b, %b : T",
        "%y = subi %c, %b : T",
        "%y = addi %a, %c : T",
        "%k = constant 77 : T; %m = muli %a, %k : T; %y = subi %m, %b : T",
        "%k = constant 3 : T; %m = shli %a, %k : T; %y = addi %b, %m : T",
        "%k = constant 9 : T; %s = addi %a, %k : T; %y = muli %s, %b : T",
        "%y = constant -5 : T",
    ],
)
def test_part_of_the_pe(filters, body):
    assert maps(filters, three(body))


def test_copies_narrower_types_and_uniform_inputs(filters):
    assert maps(filters, Kernel(three("%y = addi %a, %b : T").inputs, (1,)))
    assert maps(filters, binary("muli", "i8"))
    assert maps(filters, kernel("i32 i32!", "%y = muli %a, %b : i32"))
    assert maps(filters, kernel("i8", "%y = extui %a : i8 to i32"))


def test_what_would_be_wrong_does_not_map(filters):
    assert not maps(filters, binary("muli", "i64"))
    assert not maps(filters, binary("addi", "i5"))  # nothing clears the bits above the type
    assert not maps(filters, kernel("i8", "%y = extsi %a : i8 to i32"))
    assert not maps(merged(binary("maxsi")), binary("maxui"))
    assert not maps(merged(binary("maxsi")), binary("maxsi", "i8"))
    assert not maps(merged(binary("cmpi slt,")), binary("cmpi sle,"))
    triple = three("%k = constant 3 : T; %y = muli %a, %k : T")
    assert not maps(merged(triple), three("%k = constant 5 : T; %y = muli %a, %k : T"))


@pytest.mark.parametrize(
    ("unit", "body"),
    [
        ("shrsi", "%k = constant 5 : T; %y = shrsi %a, %k : T"),
        ("andi", "%k = constant 255 : T; %y = andi %a, %k : T"),
        ("ori", "%k = constant 240 : T; %y = ori %a, %k : T"),
        ("xori", "%k = constant -1 : T; %y = xori %a, %k : T"),
        ("maxsi", "%k = constant 0 : T; %y = maxsi %a, %k : T"),
        ("divsi", "%k = constant 4 : T; %y = divsi %a, %k : T"),
        ("minsi", "%p = cmpi sge, %a, %b : T; %y = select %p, %b, %a : T"),
    ],
)
def test_wiring_takes_a_unit_where_the_pe_has_no_such_wires(unit, body):
    assert maps(merged(binary(unit)), three(body))


def test_reordered_kernels_are_looked_up(monkeypatch):
    made = kernel(
        "i8 i8 i8", "%m = muli %a, %b : i8; %y = addi %m, %c : i8; %z = subi %c, %a : i8", "i8 i8"
    )
    asked = "%y = subi %b, %d : i8; %m = muli %c, %d : i8; %z = addi %b, %m overflow<nsw> : i8"
    monkeypatch.setattr(mapping, "search", None)
    assert maps(merged(made), kernel("f32 i8 i8 i8", asked, "i8 i8"))


def test_another_models_requantisation_is_one_job(monkeypatch):
    datapath = merged(requantisation(1_500_000_000, 38, -128))
    retrained = requantisation(2_000_000_011, 41, 17)
    unmarked = tuple(type(n)(n.type, n.bits) if hasattr(n, "bits") else n for n in retrained.nodes)
    assert maps(datapath, Kernel(unmarked, retrained.results))
    assert not maps(datapath, requantisation(2**40 + 1, 41, 17))  # too wide for the register
    monkeypatch.setattr(mapping, "search", None)
    assert Literal(2_000_000_011) in maps(datapath, retrained).registers


def test_a_sums_headroom_is_wiring_and_other_scales_still_fit(monkeypatch):
    def rows(datapath):
        factors = [unit.operands for unit in datapath.units if unit.kind == "multiplier"]
        return sorted(min(Shape.of(port).active.bit_count() for port in each) for each in factors)

    older, narrow = merged(quantised_sum()), merged(with_wired_headroom(quantised_sum()))
    assert (rows(older), rows(narrow)) == ([32, 32], [12, 32])
    assert with_wired_headroom(quantised_sum(headroom=3)) == quantised_sum(headroom=3)
    assert not maps(narrow, quantised_sum(headroom=19))
    monkeypatch.setattr(mapping, "search", None)
    for datapath in (older, narrow):
        assert maps(datapath, quantised_sum(scale=2_000_000_011, zero_point=100))


def test_a_long_kernel_takes_the_fewest_jobs(filters):
    horner = (
        "%p = muli %a, %b : T; %q = addi %p, %c : T; %r = muli %q, %a : T; %y = subi %r, %b : T"
    )
    assert places(split(filters, three(horner))) == "pe pe"


def test_a_very_long_kernel_is_split_too(filters):
    steps = (f"%m{k} = muli %v{k}, %b : T; %v{k + 1} = addi %m{k}, %c : T" for k in range(60))
    body = "; ".join(steps).replace("%v0", "%a").replace("%v60", "%y")
    assert len(split_kernel(filters, three(body)).pieces) == 60


def test_only_what_has_no_unit_goes_to_the_core(filters):
    body = """%s = muli %a, %b : T; %k = constant 7 : T; %r = remui %s, %k : T
        ; %x = xori %r, %c : T; %y = muli %x, %a : T"""
    pieces = split(filters, three(body))
    assert places(pieces) == "pe core pe"
    assert describe(pieces[1].missing, pieces[1].kernel) == "arith.remui on i32"
    assert pieces[1].missing.location.line == 4


def test_wide_values_stay_inside_a_piece(filters):
    body = """%low, %high = mului_extended %a, %b : i64; %t = trunci %high : i64 to i32
        ; %y = muli %t, %c : i32"""
    pieces = split(filters, kernel("i64 i64 i32", body))
    assert places(pieces) == "core pe"
    assert describe(pieces[0].missing, pieces[0].kernel) == "arith.muli on i128"


def test_results_are_joined_where_the_pe_has_the_ports():
    both = "%y = addi %a, %b : i32; %z = xori %a, %b : i32"
    datapath = merged(kernel("i32 i32", both, "i32 i32"))
    source = kernel("i32 i32", both + "; %z2 = addi %y, %z : i32", "i32 i32 i32")
    assert places(split(datapath, source)) == "pe pe"


def test_with_no_pe_everything_is_left_to_the_core():
    (piece,) = split(Datapath.empty(), three("%s = addi %a, %b : T; %y = muli %s, %c : T"))
    assert piece.missing.name == "arith.addi"
    (copy,) = split(Datapath.empty(), Kernel(binary("addi").inputs, (0,)))
    assert copy.missing.name == "linalg.yield"


def test_before_there_is_a_pe_only_missing_units_and_port_counts_split():
    body = """%s = addi %a, %b : i32; %f = sitofp %s : i32 to f32; %e = remf %f, %f : f32
        ; %i = fptosi %e : f32 to i32; %m = muli %i, %a : i32; %y = xori %m, %b : i32"""
    assert places(split_kernel(None, kernel("i32 i32", body)).pieces) == "pe core pe"
    names = ["%a", *(f"%v{k}" for k in range(18)), "%y"]
    chain = "; ".join(
        f"{names[k + 1]} = addi {names[k]}, %{'bcdefghijklmnopqrst'[k]} : i32" for k in range(19)
    )
    pieces = split(None, kernel("i32 " * 20, chain))
    assert [len(piece.sources) for piece in pieces] == [5, 16]


@pytest.mark.parametrize("seed", range(40))
def test_random_kernels_on_random_pes(seed):
    rng = random.Random(seed)
    widths = rng.choice([(8,), (32,), (1, 8, 16)])
    keys = tuple(rng.sample(list(INTEGER_OPERATIONS), 3))
    datapath = merged(*(random_kernel(rng, widths, 3, keys) for _ in range(2)))
    for _ in range(3):
        assert split(datapath, random_kernel(rng, widths, 4, keys))
