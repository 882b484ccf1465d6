"""Keeps the bus busy in a program that it bounds, such as one token of a language model.

Such a program streams each weight once. Between two products the engines run norms and attention,
which need next to no bus. The next product's first tiles should arrive meanwhile:

    engines   q k v | rotary, attention | o        | norm | gate
    DMA in    q k v | o's first tiles   | o's rest | gate's first tiles, gate's rest

DMA in works in order, and the core stops at any full queue. So the loads must move forward in the
program itself, and a ring must hold a whole pause in three tiles. `widened` gives such tiles.
`early_loads` then follows the stages with two clocks, the engines' and the bus's, and queues loads
of later stages wherever the bus would be idle. It cuts a tile's load where a stage has loads that
cannot move, such as of a cache, so that these do not wait behind it.
"""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, islice
from math import prod

import numpy as np

from npu_compile.npu.plan.job_cost import ceil_div
from npu_compile.npu.plan.jobs import widths
from npu_compile.npu.plan.layout import Layout
from npu_compile.npu.plan.memory import resident_bytes
from npu_compile.npu.plan.rings import TileRing
from npu_compile.npu.plan.stage_cost import StageModel
from npu_compile.npu.plan.tile_search import Pins, StagePlan
from npu_compile.npu.plan.tiling import Tiling
from npu_compile.support.units import Unit
from npu_compile.target.registers import Queue

SLOTS = 3  # The core is at most two jobs ahead of an engine, so it could not fill more.
RINGS_SHARE = 0.42  # A stage's rings get so much of the free room, since two stages overlap.
LONGEST_TILE = 1 / 64  # Nothing hides the last tile, so no tile has more of all the weights.
LEAST_PAUSES = 0.01  # Pauses that add less to the bus's time are not worth hiding.
CATCHING_UP = 1.25  # The engines should be so much faster than the bus, to make up for a pause.
MOST_TRIED = 4  # So many sizes of a tile are compared along each loop.
SHORTEST_PART = 256  # A part of a load lasts at least so many cycles.


@dataclass(frozen=True)
class EarlyLoad:
    """A part of a ring's `tile`-th load. It is queued just before the stage `before`."""

    owner: int  # The ring belongs to this stage.
    ring: TileRing
    tile: int
    before: int = 0
    part: tuple[float, float] = (0, 1)


def _streamed(layout: Layout) -> list[TileRing]:
    """Loads whose sizes only the run knows stay where they are."""
    rings = [] if layout.stage.root.limits else layout.rings
    return [ring for ring in rings if ring.buffer.is_constant]


def weight_bytes(layout: Layout) -> int:
    return sum(ring.size * ring.buffer.item * _loads(layout, ring) for ring in _streamed(layout))


def _loads(layout: Layout, ring: TileRing) -> int:
    return prod(layout.trips[loop] for loop in ring.counted)


def is_bound_by_weights(plans: Sequence[StagePlan], room: int) -> bool:
    """Whether the weights overflow the scratchpad, and take the bus about as long as the array.

    A program that is short, or has no pauses, is better off with the tiles that the search found.
    """
    layouts = [plan.layout for plan in plans]
    size = sum(map(weight_bytes, layouts))
    loading = size / layouts[0].npu.transfer_bytes
    pauses = sum(plan.cost.cycles for plan in plans if plan.cost.cycles > 2 * plan.cost.loading)
    if size <= room or loading * LONGEST_TILE < SHORTEST_PART or pauses < LEAST_PAUSES * loading:
        return False
    computing = sum(StageModel(each, math.inf).computing for each in layouts if _streamed(each))
    return loading > computing / 2


def rooms_for_rings(layouts: Sequence[Layout], room: int) -> list[int]:
    taken = resident_bytes([each.stage for each in layouts], layouts[0].residents)
    most = int(SLOTS * LONGEST_TILE * sum(map(weight_bytes, layouts)))
    # Equal layers get equal rooms, and so share their tilings.
    return [min(most, int((room - size) * RINGS_SHARE) >> 10 << 10) for size in taken]


def widened(layout: Layout, pins: Pins, room: int) -> Tiling:
    """The tiling with the largest tiles of which three fit, unless it is slower."""
    stage, npu = layout.stage, layout.npu
    root, array = stage.root, stage.arrays[-1]
    columns = array.columns
    first = stage.tasks[0]
    engine = npu.matrix if first.unit == Unit.MATRIX else npu.vector
    if engine is None or columns is None or root.unit == Unit.DMA:
        return layout.tiling
    # With a block of columns for each accumulator, the other operand is read least often.
    width = widths(first, npu)["columns"] * (engine.interleave if engine is npu.matrix else 1)
    granules = {array.loop(axis): n for axis, n in widths(root, npu).items()} | {columns: width}

    def busy(layout: Layout) -> float:
        model = StageModel(layout, math.inf)
        others = (model.busy[each] for each in ("in", "out", Unit.CORE))
        return max(CATCHING_UP * model.computing, *others)

    def fits(layout: Layout) -> bool:
        return SLOTS * sum(ring.bytes // ring.slots for ring in layout.rings) <= room

    def grown(old: Layout, loop: int, most: int) -> Layout:
        tile = old.tiling.tile
        sizes = _even_splits(root.bounds[loop], granules.get(loop, 1), tile[loop], most)
        tiles = ((*tile[:loop], n, *tile[loop + 1 :]) for n in sizes if loop not in pins.tile)
        tilings = (replace(old.tiling, tile=each, buffers=SLOTS) for each in tiles)
        fitting = filter(fits, (Layout(stage, each, old.residents, npu) for each in tilings))
        times = {each: busy(each) for each in (*islice(fitting, MOST_TRIED), old)}
        return next(each for each, time in times.items() if time <= 1.02 * min(times.values()))

    layout = grown(layout, columns, width)
    for loop in reversed([loop for loop in layout.loops if loop != columns]):
        layout = grown(layout, loop, root.bounds[loop])
        if loop in layout.loops:  # An ordered sum has one step of any loop outside a tiled one.
            break
    return grown(layout, columns, root.bounds[columns]).tiling


def _even_splits(bound: int, granule: int, least: int, most: int) -> list[int]:
    """Sizes above `least` and up to `most` that leave no very short tile, the largest first."""
    blocks = ceil_div(bound, granule)
    counts = {round(1.15**n) for n in range(5 * blocks.bit_length())}
    sizes = {min(bound, ceil_div(blocks, count) * granule) for count in counts}
    return sorted(
        (size for size in sizes | {min(bound, most)} if least < size <= most), reverse=True
    )


def early_loads(
    layouts: Sequence[Layout], room: int
) -> tuple[list[EarlyLoad], dict[TileRing, int]]:
    """Gives them in order, and the stage from which each ring lives. All that fits in `room`."""
    models = [StageModel(layout, math.inf) for layout in layouts]
    firsts = [dict(_first_loads(number, model)) for number, model in enumerate(models)]
    stay = [model.busy["in"] - sum(own.values()) for model, own in zip(models, firsts)]
    unmoved = list(accumulate((cycles > 0.5 for cycles in stay), initial=0))
    live = np.array(resident_bytes([each.stage for each in layouts], layouts[0].residents))
    live += [layout.bytes for layout in layouts]
    waiting = deque((load, cycles) for own in firsts for load, cycles in own.items())
    found: list[EarlyLoad] = []
    arrivals: dict[int, float] = {}  # A stage's first tiles are there at this time.
    starts: dict[TileRing, int] = {}
    now = bus = free = 0.0  # The stage before this one ends `now`, and began when it was `free`.
    depth = layouts[0].npu.queue_depths[Queue.DMA_IN]
    ends = deque([-math.inf] * depth, depth)  # The latest loads end at these times.
    for number, model in enumerate(models):
        work = max(model.computing, model.one_tile, model.busy[Unit.DMA])
        if layouts[number].stage.root.limits:
            # It may be short. If it is long, its own loads keep the bus busy.
            work, stay[number] = min(work, model.latency), 0
        has_own = unmoved[number + 1] > unmoved[number]
        until, bus = now + (-SHORTEST_PART if has_own else work), max(bus, free)
        while waiting and (waiting[0][0].owner == number or bus < until):
            load, cycles = waiting[0]
            if load.owner > number and ends[0] > now - SHORTEST_PART / 2:
                break  # The core would stop at the DMA's full queue, and this stage start late.
            if load.ring not in starts:  # The stage before this one may still be running.
                life = slice(max(0, number - 1), load.owner)
                fits = live[life].max(initial=0) + load.ring.bytes <= room
                if load.owner > number and (_streams_on(layouts[number]) or not fits):
                    break
                live[life] += load.ring.bytes * fits
                starts[load.ring] = life.start if fits else number
            (start, _), wanted = load.part, max(until - bus, SHORTEST_PART)
            stop = start + wanted / cycles
            if unmoved[load.owner] == unmoved[number] or (1 - stop) * cycles < SHORTEST_PART:
                stop = 1
            found.append(replace(load, before=number, part=(start, stop)))
            bus += (stop - start) * cycles
            ends.append(bus)
            waiting[0] = replace(load, part=(stop, 1)), cycles
            if stop == 1:
                waiting.popleft()
                arrivals |= {} if load.tile else {load.owner: bus}
        free = max(now, arrivals.get(number, 0))
        job = min(work, model.computing / max(1, model.jobs))
        if has_own:
            bus = max(bus, free + job * _streams_on(layouts[number])) + stay[number]
            work += model.latency
        now = max(free + work, bus + job if has_own else 0)
    return found, starts


def _streams_on(layout: Layout) -> bool:
    """Whether it has constants that arrive only once it runs. No later stage's may pass them."""
    return any(_loads(layout, ring) > ring.slots for ring in _streamed(layout))


def _first_loads(number: int, model: StageModel) -> Iterator[tuple[EarlyLoad, float]]:
    """The loads that fill a stage's rings of constants, in the order of their use."""
    rings = [each for each in model.traffic if each.ring in _streamed(model.layout)]
    for tile in range(SLOTS):
        for each in rings:
            if tile < each.ring.slots:
                yield EarlyLoad(number, each.ring, tile), each.beats / each.transfers
