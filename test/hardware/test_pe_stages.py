import itertools
import random

import pytest

from helpers.kernels import Simulator, binary, kernel, merged, random_kernel, requantisation
from npu_compile.hardware import circt
from npu_compile.hardware.pe.delays import SHORTEST, Margins, logic_levels
from npu_compile.hardware.pe.module import build_pe, pipelined
from npu_compile.hardware.pe.netlist import REGISTER, STREAM, Netlist
from npu_compile.hardware.pe.stages import cut_into_stages
from npu_compile.hardware.pe.timing import OUTPUT, Timing
from npu_compile.hardware.prove.proof import prove
from npu_compile.kernel.bits import ZERO, resized, source_of

BYTES = "%p = extsi %a : i8 to i32; %q = extsi %b : i8 to i32; %y = muli %p, %q : i32"


def carried(timing, stages):
    return sum(
        max(stages[cell] for cell in readers) - stages[source_of(bit)]
        for bit, readers in timing.readers.items()
    )


@pytest.mark.parametrize("seed", range(30))
def test_no_other_cuts_carry_fewer_bits(seed):
    rng, net = random.Random(seed), Netlist()
    values = [net.input(STREAM, f"stream_{k}_i", rng.randint(2, 12)) for k in range(2)]
    for _ in range(6):
        a, b, width = values[-1], rng.choice(values), rng.randint(2, 16)
        values.append(net.sum([rng.choice([a, a[1:], rng.choice(values)]), b], width))
    timing = Timing(net, values[-3:], Margins())
    staging = cut_into_stages(timing, None, limit := 19)
    fixed = dict.fromkeys(timing.streams, 0) | {OUTPUT: staging.registers}
    free = [cell for cell in timing.inputs if cell not in fixed]

    def is_legal(stages):
        ordered = all(stages[n] <= stages[c] for c, inputs in timing.inputs.items() for n in inputs)
        return ordered and max(timing.ends(stages).values()) <= limit

    choices = itertools.product(range(staging.registers + 1), repeat=len(free))
    legal = list(filter(is_legal, (fixed | dict(zip(free, each)) for each in choices)))
    ours = {cell: staging.stages[cell] for cell in free} | fixed
    assert ours in legal
    assert carried(timing, ours) == min(carried(timing, stages) for stages in legal)


def register_bits(net, results):
    """A margin of a whole stage leaves the logic on one side of a single register."""
    with circt.design():
        pe = pipelined(net, results, "pe", None, 48, Margins(after=logic_levels(48, True) - 1))
        assert pe.stages == 1
        ops = pe.op.entry_block.operations
        return sum(circt.width(op.result) for op in ops if "compreg" in op.operation.name)


def test_signs_constants_and_unread_bits_are_not_carried():
    net = Netlist()
    a, b, c = (net.input(STREAM, f"stream_{k}_i", 4) for k in range(3))
    x, y = (resized((*bits[:2], ZERO, *bits[2:]), 32) for bits in (a, b))
    chosen = net.mux(c[0], x, y)
    assert register_bits(net, [chosen]) == 4
    assert register_bits(net, [chosen[:1] + chosen[4:]]) == 2


def test_a_choice_of_scalars_is_not_carried():
    net = Netlist()
    a = net.input(STREAM, "stream_0_i", 8)
    b, c, d = (net.input(REGISTER, f"register_{k}_i", 8) for k in range(3))
    scalar = net.mux(b[0], c, d)
    timing = Timing(net, [net.sum([net.sum([a, scalar], 8), scalar], 8)], Margins())
    staging = cut_into_stages(timing, 1, 0)
    assert carried(timing, staging.stages | {OUTPUT: 1}) == 8


@pytest.mark.parametrize(
    "source",
    [
        binary("subi", "i64"),
        binary("muli", "i64"),
        kernel("i64 i6", "%n = extui %b : i6 to i64; %y = shrsi %a, %n : i64", "i64"),
        kernel("i64", "%y = math.ctpop %a : i64", "i64"),
        binary("addf", "f64"),
        binary("mulf", "f32"),
        binary("divf", "f16"),
        kernel("f16", "%y = math.exp %a : f16", "f16"),
    ],
    ids=lambda source: f"{source.operations[-1].name}-{source.inputs[0].type}",
)
def test_cuts_fall_inside_every_unit(source):
    datapath = merged(source)
    simulator = Simulator(datapath, None, depth=SHORTEST, margins=Margins(0, 0, 0))
    assert simulator.pe.depth <= SHORTEST
    simulator.check(source, datapath.kernels[0].mapping)


def test_a_product_of_bytes_is_cut_only_if_it_must_be():
    source = kernel("i8 i8", BYTES)
    datapath = merged(source, fixed_streams=True)
    slow, fast = (Simulator(datapath, None, depth=depth) for depth in (48, 22))
    assert (slow.pe.stages, fast.pe.depth <= 22) == (0, True)
    fast.check(source, datapath.kernels[0].mapping)


@pytest.mark.parametrize("seed", range(8))
def test_random_pes_at_short_targets(seed):
    rng = random.Random(seed)
    datapath = merged(*(random_kernel(rng, (1, 5, 8, 16, 40), 4) for _ in range(2)))
    simulator = Simulator(datapath, None, depth=rng.choice([20, 26, 34]))
    for each in datapath.kernels:
        simulator.check(each.kernel, each.mapping)


def test_a_target_out_of_reach_gives_the_fastest_sensible_pe():
    datapath = merged(requantisation(1_500_000_000, 38, 4))
    with circt.design():
        wild, least, usual = (build_pe(datapath, f"pe{n}", depth=n) for n in (1, SHORTEST, 48))
    assert (wild.stages, wild.depth) == (least.stages, least.depth)
    assert 1 < wild.depth < usual.depth <= 48


def test_margins_take_their_share_of_the_first_and_last_stage():
    datapath = merged(binary("muli", "i32"))
    with circt.design():
        pe = build_pe(datapath, "pe", margins=Margins(before=30, after=25))
    assert pe.first + 30 <= logic_levels(48, enabled=True) >= pe.last + 25


@pytest.mark.parametrize(("results", "adders"), [("i24", 1), ("i24 i24", 2)])
def test_a_sum_joins_the_tree_of_a_product_that_nothing_else_reads(results, adders):
    source = kernel("i24 i24 i24", "%z = muli %a, %b : i24; %y = addi %z, %c : i24", results)
    datapath = merged(source)
    Simulator(datapath, 1).check(source, datapath.kernels[0].mapping)
    with circt.design():
        pe = build_pe(datapath, "pe")
        names = [op.operation.name for op in pe.op.entry_block.operations]
        assert names.count("comb.add") == adders
        assert prove(pe, datapath, seconds=120) == [("k0", "proved")]


def test_a_multiplier_whose_adder_is_in_pieces_is_proved():
    datapath = merged(binary("muli", "i40"))
    with circt.design():
        pe = build_pe(datapath, "pe", depth=SHORTEST)
        assert sum(op.operation.name == "comb.add" for op in pe.op.entry_block.operations) > 1
        assert prove(pe, datapath, seconds=120) == [("k0", "proved")]
