"""The paths that kernels light up, and the layout that they are drawn on."""

import random
from itertools import combinations

import pytest

from helpers.kernels import binary, kernel, merged, random_kernel, requantisation
from npu_compile.kernel.bits import CONSTANT
from npu_compile.pe.datapath import Argument
from npu_compile.report.graph_layout import FREE_WIDTH, Box, lay_out
from npu_compile.report.page.pe_drawing import Drawing
from npu_compile.report.routes import options_in, route_of


def modes(datapath, number):
    return sorted(mode for _, mode in route_of(datapath, datapath.kernels[number]).modes)


def test_a_route_has_only_its_own_units_and_modes():
    datapath = merged(binary("addi"), binary("subi"), binary("xori"), binary("mulf", "f32"))
    assert [modes(datapath, n) for n in range(4)] == [["add"], ["sub"], ["xor"], ["f32.mul"]]


def test_bits_that_a_narrow_kernel_ignores_light_nothing():
    datapath = merged(requantisation(1234567, 35, 3), binary("maxsi", "i8"))
    assert len(modes(datapath, 0)) > 4
    assert len(modes(datapath, 1)) == 2  # it compares, and selects


@pytest.mark.parametrize("seed", range(6))
def test_a_route_starts_only_at_ports_that_are_fed(seed):
    rng = random.Random(seed)
    datapath = merged(*(random_kernel(rng, operations=4) for _ in range(3)))
    for each in datapath.kernels:
        feeds = (*each.mapping.streams, *each.mapping.registers)
        lit = {source for source, _ in route_of(datapath, each).wires if source != CONSTANT}
        assert all(isinstance(feeds[source], Argument) for source in lit if source < len(feeds))
        value = datapath.switch_value(each.mapping)
        assert options_in(datapath, value) == list(each.mapping.switches)


@pytest.mark.parametrize("body", ["%y = constant 7 : i32", "%y = extsi %a : i8 to i32"])
def test_a_pe_without_units(body):
    datapath = merged(kernel("i8", body))
    svg = Drawing(datapath, ["in"], [route_of(datapath, datapath.kernels[0])]).svg("PE").html
    assert 'data-name="result 0" class="node result k0"' in svg


@pytest.mark.parametrize("seed", range(4))
def test_nothing_overlaps_and_values_flow_down(seed):
    rng, boxes = random.Random(seed), [Box(70, at_top=True) for _ in range(3)]
    for number in range(3, 100):
        sources = rng.randrange(max(0, number - 4), number), rng.choice([0, 1, 2, number - 1])
        boxes.append(Box(rng.randint(40, 110), list(zip(sources, (-10, 10)))))
    layout = lay_out(boxes)
    taken = [(r, x, box.width) for r, x, box in zip(layout.rows, layout.centres, boxes)]
    for box, row in zip(boxes, layout.rows):
        for source, _ in box.pins:
            assert layout.rows[source] < row
            taken += [(r, layout.trunks[source], 0) for r in range(layout.rows[source] + 1, row)]
    for (row, x, width), (other_row, other_x, other_width) in combinations(set(taken), 2):
        assert row != other_row or abs(x - other_x) > (width + other_width) / 2 + 5


def test_a_long_chain_does_not_climb_sideways():
    boxes = [Box(70, at_top=True)] * 2
    boxes += [Box(90, [(n - 1, -20), (max(0, n - 4), 20)]) for n in range(2, 120)]
    assert lay_out(boxes).width <= FREE_WIDTH
