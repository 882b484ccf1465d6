"""The arithmetic of accesses and footprints, against visiting every element."""

import random
from itertools import product

from npu_compile.nest.access import Access, coordinates
from npu_compile.npu.plan.tile_box import TileBox, dot


def points(bounds):
    return list(product(*map(range, bounds)))


def at(access, point):
    return access.offset + dot(access.strides, point)


def some_access(rng, reach):
    bounds = [rng.randint(1, 4) for _ in range(rng.randint(0, 3))]
    return Access(rng.randint(0, 30), tuple(rng.randint(-reach, reach) for _ in bounds)), bounds


def some_layout(rng):
    """Dimensions in any order and direction, with gaps."""
    sizes = [rng.randint(1, 6) for _ in range(rng.randint(1, 3))]
    strides, step = [0] * len(sizes), rng.choice([1, 1, 2])
    for dim in rng.sample(range(len(sizes)), len(sizes)):
        strides[dim] = step * rng.choice([1, 1, -1])
        step = step * sizes[dim] + rng.choice([0, 0, 3])
    return Access(rng.randint(0, 9), tuple(strides)), sizes


def affine_indices(access, bounds, layout, sizes):
    """The index of each iteration, if they all exist and are affine."""
    index_of = {at(layout, index): index for index in points(sizes)}
    found = {point: index_of.get(at(access, point)) for point in points(bounds)}
    if None in found.values():
        return None
    origin = found[(0,) * len(bounds)]
    units = [Access.index(loop, len(bounds)).within(bounds).strides for loop in range(len(bounds))]
    fits = all(
        index[d] == origin[d] + dot([found[unit][d] - origin[d] for unit in units], point)
        for point, index in found.items()
        for d in range(len(sizes))
    )
    return found if fits else None


def test_coordinates_are_found_exactly_when_they_are_affine():
    rng, found = random.Random(0), 0
    for _ in range(6000):
        (access, bounds), (layout, sizes) = some_access(rng, 7), some_layout(rng)
        indices = coordinates(access, bounds, layout, sizes)
        got = indices and {p: tuple(at(index, p) for index in indices) for p in points(bounds)}
        assert got == affine_indices(access, bounds, layout, sizes), (access, bounds, layout, sizes)
        found += bool(got) and len(got) > 1
    assert found > 50


def test_span_and_injectivity():
    rng = random.Random(0)
    for _ in range(2000):
        access, bounds = some_access(rng, 9)
        touched = {at(access, point) for point in points(bounds)}
        assert access.span(bounds) == (min(touched), max(touched))
        assert not access.is_injective(bounds) or len(touched) == access.elements(bounds)


def test_a_copy_of_the_box_holds_every_element_of_a_tile_or_a_smaller_one():
    rng = random.Random(0)
    for _ in range(2000):
        access, sizes = some_access(rng, 12)
        offsets = [access.offset, *(rng.randint(0, 40) for _ in range(rng.randint(0, 2)))]
        box = TileBox.of(access.strides, sizes, offsets)
        tile = [rng.choice([size, rng.randint(1, size)]) for size in sizes]
        lows, extents = box.bounds(tile)
        source = Access(offsets[0] + dot(box.strides, lows), box.strides)
        copy = [at(source, point) for point in points(extents)]
        assert len(copy) == box.volume(tile)
        strides = Access.row_major(extents).strides
        for number, offset in enumerate(offsets):
            held = box.access(number, Access(-dot(strides, lows), strides))
            for point in points(tile):
                assert at(held, point) >= 0
                assert copy[at(held, point)] == offset + dot(access.strides, point)


def test_a_window_shares_a_dimension_with_its_output():
    rows, columns, window = 4, 6, 3
    sizes = [rows, columns, window, window]
    assert TileBox.of([100, 1, 100, 1], sizes, [0]).bounds(sizes) == ([0, 0], [8, 6])
