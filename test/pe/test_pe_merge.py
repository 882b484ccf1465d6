import json
import math
import random
from collections import Counter

import pytest
from pydantic import TypeAdapter, ValidationError

from helpers.kernels import Simulator, binary, kernel, merged, random_kernel, requantisation
from npu_compile.dialects.base import ir
from npu_compile.dialects.verify import verify
from npu_compile.kernel.operations import INTEGER_OPERATIONS
from npu_compile.pe.datapath import Argument, Datapath
from npu_compile.pe.dialect import read_pe, write_pe
from npu_compile.pe.mapping import mapper as mapping
from npu_compile.pe.mapping.mapper import map_kernel
from npu_compile.pe.merge import merger as merge
from npu_compile.pe.merge.draft import Draft
from npu_compile.pe.merge.placement import Placer
from npu_compile.support.errors import CompileError

JSON = TypeAdapter(Datapath)


def kinds(datapath):
    return Counter(unit.kind for unit in datapath.units)


def checked(*kernels, **options):
    datapath = merged(*kernels, **options)
    simulator = Simulator(datapath)
    for each in kernels:
        simulator.check(each, map_kernel(datapath, each))
    return datapath


@pytest.mark.parametrize("seed", range(60))
def test_every_kernel_of_a_random_set_runs_on_its_pe(mlir, monkeypatch, seed):
    monkeypatch.setattr(merge, "WORK_FOR_A_DEMAND", 100)
    monkeypatch.setattr(mapping, "search", None)  # a supported kernel needs none
    rng = random.Random(seed)
    widths = rng.choice([(1, 5, 8, 16, 32, 64), (3, 4), (8,), (32,), (16, 64, 96)])
    keys = tuple(rng.sample(list(INTEGER_OPERATIONS), rng.choice([4, len(INTEGER_OPERATIONS)])))
    kernels = [random_kernel(rng, widths, keys=keys) for _ in range(rng.randint(1, 5))]
    datapath = merged(*kernels, constants=rng.choice(["auto", "auto", "registers"]))
    simulator = Simulator(datapath, stages=rng.choice([0, 1, 4]))
    for each in kernels:
        simulator.check(each, map_kernel(datapath, each))
    assert JSON.validate_json(JSON.dump_json(datapath)) == datapath
    module = ir.Module.create()
    with ir.InsertionPoint(module.body):
        pe = write_pe(datapath, "vector")
    verify(module)
    assert read_pe(pe) == datapath


def test_one_adder_adds_subtracts_and_negates():
    negate = kernel("i32", "%zero = constant 0 : i32; %y = subi %zero, %a : i32")
    assert kinds(checked(binary("addi"), binary("subi"), negate)) == {"adder": 1}


def test_one_comparator_serves_every_predicate():
    predicates = [key.removeprefix("arith.") + "," for key in INTEGER_OPERATIONS if "cmpi" in key]
    assert kinds(checked(*map(binary, predicates))) == {"comparator": 1}


def test_one_shifter_and_one_divider_serve_both_signs():
    assert kinds(merged(*map(binary, ("shli", "shrsi", "shrui")))) == {"shifter": 1}
    names = ("divsi", "divui", "remsi", "remui", "floordivsi", "ceildivsi", "ceildivui")
    assert kinds(merged(*map(binary, names))) == {"divider": 1}


def test_a_wide_unit_serves_a_narrow_operation_with_no_multiplexer():
    datapath = checked(binary("muli", "i64"), binary("muli", "i16"))
    assert (kinds(datapath), datapath.switches) == ({"multiplier": 1}, ())


def test_inputs_are_permuted_and_operands_commuted():
    first = kernel("i32 i32 i32", "%m = muli %a, %b : i32; %y = subi %m, %c : i32")
    second = kernel("i32 i32 i32", "%m = muli %c, %b : i32; %y = addi %a, %m : i32")
    datapath = checked(first, second)
    assert (len(datapath.units), datapath.switch_bits) == (2, 1)


def test_opposite_orders_share_the_multiplier_without_a_loop():
    before = kernel("i32 i32 i32", "%s = addi %a, %b : i32; %y = muli %s, %c : i32")
    after = kernel("i32 i32 i32", "%m = muli %a, %b : i32; %y = addi %m, %c : i32")
    datapath = checked(after, before)  # the example of the package's docstring
    assert [unit.kind for unit in datapath.units] == ["adder", "multiplier", "adder"]
    assert (len(datapath.streams), len(datapath.outputs), len(datapath.switches)) == (3, 1, 2)


def test_values_are_narrowed_to_their_range_and_their_use():
    body = """%x = extsi %a : i8 to i64; %w = extsi %b : i8 to i64; %y = muli %x, %w : i64"""
    assert [unit.width for unit in checked(kernel("i8 i8", body, "i64")).units] == [16]
    cut = kernel("i64 i64", "%m = muli %a, %b : i64; %y = trunci %m : i64 to i8", "i8")
    assert [unit.width for unit in checked(cut).units] == [8]


def scaled(factor, name="muli"):
    return kernel("i32", f"%k = constant {factor} : i32; %y = {name} %a, %k : i32")


def test_constants_are_cheap():
    assert not checked(scaled(8), scaled(3, "shrsi"), scaled(255, "andi"), scaled(4, "divui")).units
    assert kinds(checked(scaled(3), scaled(5))) == {"adder": 1}
    assert kinds(checked(binary("muli"), scaled(0x12345679))) == {"multiplier": 1}


def test_cheap_gates_are_not_shared():
    first = kernel("i32 i32 i32", "%s = addi %a, %b : i32; %y = andi %s, %c : i32")
    second = kernel(
        "i32 i32 i32", "%m = muli %a, %b : i32; %o = ori %m, %a : i32; %y = subi %o, %c : i32"
    )
    assert kinds(checked(first, second))["logic"] == 2


def test_literals_are_wired_in_unless_a_register_is_smaller():
    rng = random.Random(0)
    kernels = [scaled(rng.getrandbits(31), "addi") for _ in range(10)]
    assert checked(*kernels[:2]).registers == ()
    assert checked(*kernels).registers == (32,)
    assert checked(kernels[0], constants="registers").registers == (32,)


def test_requantisations_share_one_32_bit_multiplier():
    layers = [requantisation(1_100_000_000 + 7 * n, 33 + n, n - 9) for n in range(6)]
    datapath = merged(*layers, requantisation(0, 1, 3, per_channel=True))
    (multiplier,) = (unit for unit in datapath.units if unit.kind == "multiplier")
    assert [len(port[0]) for port in multiplier.operands] == [32, 32]
    assert (len(datapath.kernels), len(datapath.catalogue)) == (7, 2)


def test_duplicates_cost_nothing():
    once, twice = (
        merged(binary("subi")),
        merged(binary("subi"), kernel("i32 i32", "%y = subi %b, %a : i32")),
    )
    assert twice.units == once.units
    assert twice.kernels[1].mapping.streams == twice.kernels[0].mapping.streams[::-1]


def test_results_may_be_inputs_constants_or_repeats():
    checked(kernel("i8 i3", "%y = addi %a, %a : i8; %z = constant 5 : i3", "i8 i3"))
    source = kernel("i8 i3", "%y = addi %a, %a : i8", "i8")
    checked(type(source)(source.nodes, (2, 1, 2, 0)))


def test_fixed_streams_keep_their_order_and_exist_when_unused():
    first, second = binary("subi", "i8"), kernel("i8 i8", "%y = subi %b, %a : i8", "i8")
    datapath = checked(first, second, fixed_streams=True)
    for each in (first, second):
        assert map_kernel(datapath, each).streams == (Argument(0), Argument(1))
    assert map_kernel(merged(first, fixed_streams=True), second) is None
    only_b = kernel("i32 i8", "%y = extsi %b : i8 to i32")
    assert checked(only_b, fixed_streams=True).streams == (32, 8)


@pytest.mark.parametrize("seed", range(6))
def test_small_sets_are_merged_exactly(seed):
    rng = random.Random(seed)
    keys = ("arith.addi", "arith.subi", "arith.muli", "arith.xori")
    kernels = [random_kernel(rng, (16,), 2, keys) for _ in range(2)]
    merger, draft = merge.Merger(kernels, fixed_streams=False), Draft()

    def every_cost(kernel):
        if kernel == len(kernels):
            yield draft.cost
            return
        for agenda in set(merger.agendas[kernel]):
            for _, binding in Placer(draft, agenda).bindings(10**9, math.inf):
                draft.place(kernel, binding)
                yield from every_cost(kernel + 1)
                draft.remove([kernel])

    assert merger.run().cost == min(every_cost(0))


def test_a_large_set_is_merged_the_same_every_time(monkeypatch):
    monkeypatch.setattr(merge, "MOST_WORK", 20_000)
    rng = random.Random(1)
    keys = ("arith.addi", "arith.muli", "arith.xori", "arith.maxsi")
    kernels = [random_kernel(rng, (16,), 8, keys) for _ in range(30)]
    assert checked(*kernels) == merged(*kernels)


def test_what_no_pe_can_do_is_refused():
    with pytest.raises(CompileError, match=r"a PE has no unit for arith\.remf on f32"):
        merged(binary("remf", "f32"))
    with pytest.raises(CompileError, match="at most 64 bits, not i128"):
        merged(binary("addi", "i128"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"1[31:0]"', '"2[31:0]"', "is read before it is made"),
        ('"1[31:0]"', '"1[32:1]"', "is read before it is made"),
        ('"1[31:0]"', '"one"', "is not wiring"),
        ('"sub"', '"mul"', "no unit has the modes"),
        ('"switches":"1"', '"switches":"2"', "do not suit the PE"),
        ('"streams":[32,32]', '"streams":[32,65]', "1 to 64 bits"),
        ("arith.subi 0 1", "arith.subi 0 2", "is not a node of a kernel"),
        ("yield 2", "yield 3", "is out of order"),
    ],
)
def test_a_damaged_description_is_refused(old, new, message):
    text = JSON.dump_json(merged(binary("addi"), binary("subi"))).decode()
    assert old in text
    with pytest.raises(ValidationError, match=message):
        JSON.validate_python(json.loads(text.replace(old, new)))


def test_switches_are_packed_from_the_lowest_bit():
    datapath = merged(
        *(scaled(amount, "shrui") for amount in range(1, 32)),
        *map(binary, ("addi", "subi", "andi")),
    )
    assert datapath.switch_bits > 32
    for each in datapath.kernels:
        low, high = datapath.switch_words(each.mapping)
        assert high << 32 | low == datapath.switch_value(each.mapping)
