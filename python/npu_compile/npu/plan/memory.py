"""Which buffers stay in the scratchpad, and where everything there lies."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate

import numpy as np

from npu_compile.lowering.packing import Block, pack
from npu_compile.nest.access import Access
from npu_compile.nest.moves import is_shuffle
from npu_compile.nest.nest import Operand
from npu_compile.npu.plan.banks import best_padding, rows_of
from npu_compile.npu.plan.jobs import Array, sides
from npu_compile.npu.plan.layout import Layout, Residents, is_on_chip, padded_access
from npu_compile.npu.plan.rings import TileRing
from npu_compile.npu.plan.stages import Stage
from npu_compile.npu.plan.tasks import Buffer, Source
from npu_compile.support.units import Unit
from npu_compile.target.description import Npu

TILE_SHARE = 4  # Residents leave one part in so many of the scratchpad to the rings.
LOOK_AHEAD = 2  # The DMA may fill a buffer up to this many stages before it is needed.
SLACK = 31  # A buffer may move by this many words, away from the banks where others start.
SHORT_SHUFFLE = 256  # So many elements arrive one by one sooner than by a trip out and back.

Addresses = Mapping[Buffer | TileRing, int]


def lifetimes(stages: Sequence[Stage]) -> dict[Buffer, range]:
    """The stages from first to last use, for each buffer that could be resident."""
    found: dict[Buffer, range] = {}
    for number, stage in enumerate(stages):
        for _, use in stage.uses:
            if use.buffer.private and use.buffer not in stage.makers:
                found[use.buffer] = range(found.get(use.buffer, [number])[0], number + 1)
    return found


def padded_bytes(buffer: Buffer, padding: int) -> int:
    return buffer.size // buffer.row * (buffer.row + padding) * buffer.item


def resident_bytes(stages: Sequence[Stage], residents: Residents) -> list[int]:
    live = [0] * len(stages)
    for buffer, life in lifetimes(stages).items():
        for number in life if buffer in residents else ():
            live[number] += padded_bytes(buffer, residents[buffer])
    return live


def choose_residents(
    stages: Sequence[Stage],
    room: int,
    pinned: Mapping[Buffer, int | None],
    barred: set[Buffer],
    npu: Npu,
) -> dict[Buffer, int]:
    """Takes the `pinned` buffers, with any padding given, and then short-lived and small ones."""
    lives, paddings = lifetimes(stages), _paddings(stages, npu)
    live, residents = [0] * len(stages), {}
    for buffer in sorted(lives, key=lambda b: (b not in pinned, len(lives[b]), b.size * b.item)):
        padding = pinned.get(buffer)
        padding = paddings.get(buffer, 0) if padding is None else padding
        size = padded_bytes(buffer, padding)
        fits = all(live[n] + size <= room - room // TILE_SHARE for n in lives[buffer])
        if buffer in pinned or (fits and buffer not in barred):
            residents[buffer] = padding
            for number in lives[buffer]:
                live[number] += size
    return residents


def can_be_padded(buffer: Buffer, stages: Sequence[Stage]) -> bool:
    return all(
        padded_access(use, stage.tasks[number].bounds, {buffer: 1})
        for stage in stages
        for number, use in stage.uses
        if use.buffer is buffer
    )


def _paddings(stages: Sequence[Stage], npu: Npu) -> dict[Buffer, int]:
    readers = defaultdict(list)
    for stage in stages:
        for number, use in stage.uses:
            task, row = stage.tasks[number], use.buffer.row
            rows = rows_of(task, use, stage.arrays[number], npu)
            if use.buffer.private and rows and use.access.strides[rows.loop] % row == 0:
                readers[use.buffer].append(rows._replace(step=use.access.strides[rows.loop] // row))
    best = {b: best_padding(found, b.row, b.item, npu) for b, found in readers.items()}
    return {b: padding for b, padding in best.items() if padding and can_be_padded(b, stages)}


def without_copies_on_chip(stages: Sequence[Stage], residents: Residents, npu: Npu) -> list[Stage]:
    """The DMA has one end in main memory, so a copy within the scratchpad goes there and back.

    So does a shuffle into the scratchpad, since only the way out can shuffle.
    """
    found = []
    for stage in stages:
        task, nest = stage.root, stage.root.main.nest
        on_chip = [is_on_chip(use.buffer, residents) for use in task.uses]
        shuffles = npu.dma.lanes and is_shuffle(nest, task.writes[0].buffer.item)
        detour = on_chip == [True, True] or (on_chip[-1] and shuffles and nest.size > SHORT_SHUFFLE)
        if task.unit != Unit.DMA or not detour:
            found.append(stage)
            continue
        read, written = task.uses
        dense = Access.row_major(nest.bounds).within(nest.bounds)
        dense = Access.dense_like(written.access, nest.bounds) if shuffles else dense
        between = Operand[Source](Buffer(written.buffer.element, nest.size), dense)
        there = task.with_nest(replace(nest, outputs=(between,)))
        back = task.with_nest(nest.with_input(read.number, between))
        there = replace(there, parts=(replace(there.main, name=f"{task.name}/out"),))
        found += [Stage((half,), (Array(),)) for half in (there, back)]
    return found


def choose_addresses(
    layouts: Sequence[Layout], room: int, starts: Mapping[TileRing, int]
) -> Addresses | None:
    """Offsets from the start of the free part of the scratchpad; None if they do not fit.

    Spare room buys speed: longer lives let the DMA run ahead, and slack lets streams start in
    different banks. Each attempt spends less on that, and the last one nothing. A ring in `starts`
    lives from that stage on in any case.
    """
    stages, residents, npu = [each.stage for each in layouts], layouts[0].residents, layouts[0].npu
    blocks: dict[Buffer | TileRing, Block] = {
        buffer: Block(padded_bytes(buffer, residents[buffer]), life[0], life[-1])
        for buffer, life in lifetimes(stages).items()
        if buffer in residents
    }
    for number, layout in enumerate(layouts):
        blocks |= {ring: Block(ring.bytes, number, number) for ring in layout.rings}
    word, lanes = npu.scratchpad.word_bytes, npu.vector.lanes if npu.vector else 0
    bus = max(word, npu.transfer_bytes)
    # A buffer moves within its slack in steps of so many words. Beats of whole words keep to the
    # bus's boundaries, where they fall into step with the DMA.
    steps: dict[Buffer | TileRing, int] = {}
    for key, block in blocks.items():
        if lanes * (key.buffer if isinstance(key, TileRing) else key).item % word:
            steps[key] = 1
        elif all(task.unit == Unit.VECTOR for task in stages[block.first].tasks):
            steps[key] = bus // word
    shifts = {ring: word * n for layout in layouts for ring, n in _shifts(layout).items()}
    wider = {
        key: replace(block, size=block.size + (SLACK * word * (key in steps) or shifts.get(key, 0)))
        for key, block in blocks.items()
    }
    for ring, first in starts.items():
        wider[ring] = replace(wider[ring], first=first)
    for share in (1.0, 0.85, 0.7, 0.5, 0.0):
        early = _started_early(wider, stages, int(room * share))
        packing = pack(list(early.values()), bus)
        if packing.size <= room:
            offsets = dict(zip(early, packing.offsets, strict=True))
            offsets |= {ring: offsets[ring] + n for ring, n in shifts.items() if ring not in steps}
            return _staggered(offsets, blocks, steps, npu)
    if starts:  # The planner rather loads less ahead.
        return None
    packing = pack(list(blocks.values()), word)
    return dict(zip(blocks, packing.offsets, strict=True)) if packing.size <= room else None


def _shifts(layout: Layout) -> Addresses:
    """The words by which the weights and the results of a depthwise layer start later.

    Its three streams are on the same channels at once. With 32 channels, each takes every fourth
    bank, so they either meet all the time or never.
    """
    found: dict[Buffer | TileRing, int] = {}
    for number, (task, array) in enumerate(zip(layout.stage.tasks, layout.stage.arrays)):
        for use in task.uses if array.window else ():
            where = layout.placed[number, use].where
            weights = (use.part, use.role, use.number) == (0, "in", sides(task, array.swapped)[1])
            if isinstance(where, TileRing) and (weights or use.role == "out"):
                found[where] = 3 if weights else 1
    return found


def _staggered(
    offsets: Addresses, blocks: Mapping[Buffer | TileRing, Block], steps: Addresses, npu: Npu
) -> Addresses:
    """Moves each buffer within its slack, since streams that start in one bank take turns at it."""
    word, banks = npu.scratchpad.word_bytes, npu.scratchpad.banks
    taken: defaultdict[int, list[int]] = defaultdict(list)  # Each stage's streams start here.
    moved = {}
    for key, offset in offsets.items():
        life = range(blocks[key].first, blocks[key].last + 1)
        lag = _lag(key, npu)
        others = [start + lag for number in life for start in taken[number]]
        words = range(offset // word, offset // word + SLACK + 1, steps.get(key, SLACK + 1))
        chosen = max(words, key=partial(_clearance, others, banks))
        moved[key] = chosen * word
        for number in life:
            taken[number].append(chosen - lag)
    return moved


def _lag(key: Buffer | TileRing, npu: Npu) -> int:
    """The words by which a result's stream runs behind those of its inputs."""
    if npu.vector is None or not isinstance(key, TileRing) or key.role == "in":
        return 0
    cycles = npu.vector.stages + npu.timing.read_to_write
    return cycles * npu.vector.lanes * key.buffer.item // npu.scratchpad.word_bytes


def _clearance(others: Sequence[int], banks: int, word: int) -> int:
    """How many banks it is from `word` to the nearest of `others`."""
    return min((min((word - n) % banks, (n - word) % banks) for n in others), default=0)


def _started_early(
    blocks: Mapping[Buffer | TileRing, Block], stages: Sequence[Stage], room: int
) -> dict[Buffer | TileRing, Block]:
    """Starts lives earlier while there is room, so that loads need not wait for other stages."""
    live = np.zeros(len(stages), np.int64)
    for block in blocks.values():
        live[block.first : block.last + 1] += block.size
    # A life grows back to the nearest stage that computes, or else to the first stage.
    is_dma = [stage.root.unit == Unit.DMA for stage in stages]
    nearest = list(accumulate((0 if dma else n for n, dma in enumerate(is_dma)), max))
    early = dict(blocks)
    for _ in range(LOOK_AHEAD):
        for key, block in early.items():
            if block.first == 0 or (isinstance(key, Buffer) and not is_dma[blocks[key].first]):
                continue
            first = nearest[block.first - 1]
            if live[first : block.first].max() + block.size <= room:
                early[key] = replace(block, first=first)
                live[first : block.first] += block.size
    return early
