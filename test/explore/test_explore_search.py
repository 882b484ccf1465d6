"""The search, on a made-up cost model whose true front is known."""

from dataclasses import replace
from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

from npu_compile.explore.points import (
    Candidate,
    Estimated,
    Failure,
    Measured,
    Point,
    front_of,
    memory_transistors,
)
from npu_compile.explore.search import FrontSearch, to_measure
from npu_compile.explore.space import Axes, Pes, designs, read_axes
from npu_compile.support.errors import CompileError
from npu_compile.target.architecture_file import load_architecture

BOTH = Pes(text="", has_vector=True, matrix_bytes=1)
VECTOR = Pes(text="", has_vector=True, matrix_bytes=None)
AXES = Axes(dataflows=("broadcast",), kibs=(4, 16, 64, 256), buses=(None,))
SPACE = designs(AXES, {True: BOTH, False: BOTH}, 0)


@cache
def modelled(design):
    """Units overlap, and sizes round up: the surrogate's terms know of neither."""
    m, n, k = design.shape
    layers = ((200, 12, 27), (50, 40, 100), (1, 10, 400))
    array = sum(-(-rows // m) * -(-columns // n) * -(-deep // k) for rows, columns, deep in layers)
    lanes = 9000 / design.lanes * (1 if design.fuse else 4)
    bus = 500 * max(1, 16 / design.kib) * 512 / (design.bus_bits or 512)
    logic = 500_000 + 60_000 * design.lanes + 4000 * m * n * k + 30_000 * (m + n + k)
    return Estimated(
        cycles_by_source=(round(max(array, lanes, bus) + 0.2 * (array + lanes + bus)),),
        period_ns=5,
        logic=logic + 1500 * (design.bus_bits or 0),
        memory=memory_transistors(design.kib),
        whole=True,
    )


def measured(design, logic=1.0, core=0):
    figures = modelled(design)
    return Measured(
        cycles_by_source=(figures.cycles + core,),
        period_ns=5,
        logic=round(logic * figures.logic),
        memory=figures.memory,
        depth=1,
        npu_id=0,
    )


def searched(budget=None, estimate=modelled, space=SPACE):
    search, known = FrontSearch(space, 40, budget), {}
    while batch := search.to_estimate(known):
        known |= {design: Point(design=design).knowing(estimate(design)) for design in batch}
    return known


def measuring(known, count, budget=None, measure=measured):
    known = dict(known)
    while batch := to_measure(known, count, budget):
        known |= {design: known[design].knowing(measure(design)) for design in batch}
    return [point for point in known.values() if point.measured]


@pytest.fixture(scope="module")
def known():
    return searched()


@pytest.mark.parametrize("buses", [(None,), (32, 128, 512)], ids=["one bus", "three buses"])
def test_forty_estimates_come_close_to_the_front_of_thousands(buses):
    space = designs(replace(AXES, buses=buses), {True: BOTH, False: BOTH}, 0)
    known = searched(space=space)
    truth = front_of([Point(design=d, measured=measured(d)) for d in space], None)
    fastest = truth[-1].measured.cycles
    found = [point.estimated for point in known.values()]
    distances = [
        min(max(f.area / p.measured.area, f.cycles / p.measured.cycles) for f in found)
        for p in truth
        if p.measured.cycles < 16 * fastest
    ]
    assert len(known) <= 40 < 5000 < len(SPACE)
    assert max(distances) < 1.15


def test_measurements_span_the_front_and_both_fusions(known):
    points = measuring(known, 6)
    cycles = [point.measured.cycles for point in front_of(points, None)]
    assert len(points) == 6 and len(cycles) == 5
    assert cycles[-1] <= 1.1 * min(point.estimated.cycles for point in known.values())
    assert cycles[0] > 8 * cycles[-1]
    assert {point.design.fuse for point in points} == {True, False}


@pytest.mark.parametrize("logic", [0.85, 1.3])
def test_the_budget_is_met_and_used_though_the_estimates_are_off(logic):
    budget = 3_000_000
    points = measuring(searched(budget), 6, budget, lambda design: measured(design, logic))
    truth = front_of([Point(design=d, measured=measured(d, logic)) for d in SPACE], budget)
    best = front_of(points, budget)[-1].measured
    assert best.area <= budget
    assert best.cycles < 1.2 * truth[-1].measured.cycles


def test_a_budget_far_below_every_design_costs_no_measurement():
    known = searched(1000)
    smallest = min(modelled(design).area for design in SPACE)
    assert min(point.estimated.area for point in known.values()) == smallest
    assert measuring(known, 6, 1000) == []


def test_the_cores_cycles_are_learnt_for_each_fusion():
    """By the NPU's cycles alone, fused designs are the best."""
    space = [d for d in SPACE if d.shape == (8, 8, 8) and d.kib == 16]
    known = {design: Point(design=design, estimated=modelled(design)) for design in space}
    points = measuring(known, 8, measure=lambda d: measured(d, core=10**6 if d.fuse else 0))
    fastest = front_of(points, None)[-1].design
    assert (fastest.fuse, fastest.lanes) == (False, 32)


def test_few_estimates_go_to_a_scratchpad_that_is_too_small():
    full = Failure(reason="it needs 60 KiB", remedy="raise scratchpad.kib")
    known = searched(estimate=lambda design: modelled(design) if design.kib > 16 else full)
    assert 0 < sum(bool(point.failure) for point in known.values()) <= 10 < 30 < len(known)


def test_a_design_that_fails_when_measured_is_not_tried_again(known):
    tried = []
    measuring(known, 5, measure=lambda design: tried.append(design) or Failure(reason="no"))
    assert len(tried) == len(set(tried)) == 5


@given(st.lists(st.tuples(st.integers(1, 6), st.integers(1, 6))), st.none() | st.integers(1, 6))
def test_front_is_what_nothing_within_the_budget_beats(pairs, budget):
    unmeasured = Estimated(cycles_by_source=(0,), period_ns=5, logic=0, memory=0, whole=True)
    points = [Point(design=SPACE[0], estimated=unmeasured)]
    for area, cycles in pairs:
        figures = Measured(
            cycles_by_source=(cycles,), period_ns=5, logic=area, memory=0, depth=0, npu_id=0
        )
        points.append(Point(design=SPACE[0], measured=figures))
    fitting = {pair for pair in pairs if pair[0] <= (budget or 6)}
    best = [(a, c) for a, c in fitting if sum(x <= a and y <= c for x, y in fitting) == 1]
    assert [(p.measured.area, p.measured.cycles) for p in front_of(points, budget)] == sorted(best)


def space_of(settings=(), listed=None, pes=BOTH, data_bytes=100):
    axes = read_axes(load_architecture(None, ["memory.bus_bits=64", *settings]), listed or {}, None)
    return designs(axes, {True: pes}, data_bytes)


def test_only_the_axes_that_matter_are_searched():
    vector = space_of(pes=VECTOR)
    assert [design.name for design in vector] == [f"lanes{n}-1kib" for n in (1, 2, 4, 8, 16, 32)]
    matrix = space_of(pes=Pes(text="", has_vector=False, matrix_bytes=4), data_bytes=1500)
    assert {design.lanes for design in matrix} == {None}
    assert {design.kib for design in matrix} == {1, 2, 4}
    assert max(design.macs for design in matrix) == 64


def test_the_bus_is_searched_by_default_and_the_delay_target_is_not():
    space = designs(read_axes(load_architecture(), {}, True), {True: VECTOR}, 100)
    assert {(d.bus_bits, d.depth) for d in space} == {(32 << n, None) for n in range(5)}


def test_a_key_fixes_its_axis_and_a_list_wins_over_it():
    settings = ["vector.lanes=4", "scratchpad.kib=128", "matrix.shape=2x2x1"]
    names = [design.name for design in space_of(settings, {"vector.lanes": ["3", "3"]})]
    assert names == ["lanes3-2x2x1-128kib", "lanes3-2x2x1-output-stationary-128kib"]


def test_a_space_time_matrix_reaches_the_architecture():
    rows = [[1, 0, 0], [0, 1, 0], [-1, 1, 1]]
    space = space_of([f"matrix.dataflow={rows}"])
    assert {design.shape[2] for design in space} == {1}
    again = Candidate.model_validate_json(space[0].model_dump_json())
    assert again.applied_to(load_architecture()).matrix.dataflow == rows


@pytest.mark.parametrize(
    ("listed", "message"),
    [
        ({"vector.lanes": ["4", "0"]}, "vector.lanes cannot be 0"),
        ({"matrix.dataflow": ["sideways"]}, "there is no dataflow 'sideways'"),
        (
            {"matrix.shape": ["4x4x4", "4x4x1"], "matrix.dataflow": ["output-stationary"]},
            "runs the K loop in time",
        ),
    ],
)
def test_a_value_that_no_design_can_have_is_refused(listed, message):
    with pytest.raises(CompileError, match=message):
        space_of(listed=listed)
