"""Conflicts among the rows that a streamer moves in one cycle, and the padding that avoids them."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import product
from math import gcd
from typing import NamedTuple

from npu_compile.npu.plan.jobs import Array, port_of
from npu_compile.npu.plan.tasks import Task, Use
from npu_compile.support.units import Unit
from npu_compile.target.description import Npu


class Rows(NamedTuple):
    """The rows that a streamer moves together."""

    loop: int  # This loop of the task steps from one row to the next.
    number: int
    taps: int  # Two words conflict if their addresses are equal modulo this.
    step: int = 1  # They lie this many of the buffer's rows apart.


def rows_of(task: Task, use: Use, array: Array, npu: Npu) -> Rows | None:
    """None if the streamer of `use` moves a single row."""
    if task.unit == Unit.DMA:  # A shuffle's lanes lie along the target's rows.
        written, lanes = task.writes[0].access.strides, npu.dma.lanes
        along = [n for n, step in enumerate(use.access.strides) if written[n] == 1 < abs(step)]
        return Rows(along[0], lanes, lanes) if along and lanes and not task.main.picks else None
    port = port_of(task, use, array, npu)
    loop, number = array.loop(port.row_axis), port.rows
    if loop is None:
        return None
    if port.transposes and use.access.strides[loop] == 1 and use.buffer.data is None:
        loop, number = array.loop(port.column_axis), port.columns
    elif port.row_axis == "rows" and task.bounds[loop] % port.rows:
        number *= 2  # The job may fold a second loop into these rows, and then reaches further.
    return None if loop is None else Rows(loop, number, port.taps)


@cache
def bank_conflicts(
    rows: int, pitch: int, length: int, taps: int, word: int, fold: tuple[int, int] = (1, 0)
) -> float:
    """The cycles to move `rows` rows of `length` bytes that start `pitch` bytes apart.

    A tap carries one word a cycle, so the busiest tap sets the time. With 8-byte words and 8 taps,
    four rows of 8 bytes take 4 cycles at a pitch of 64, and 1 at a pitch of 72. The result is the
    average over the places where the first row can start. `fold` is a count of rows, and the bytes
    that are skipped after each so many.
    """
    count, skip = fold
    starts = range(0, word, gcd(word, pitch, length))
    cases = list(product(starts, range(0, count, gcd(count, rows))))
    total = 0
    for start, top in cases:
        words: defaultdict[int, set[int]] = defaultdict(set)
        for row in range(top, top + rows):
            first = start + row * pitch + row // count * skip
            for number in range(first // word, (first + length - 1) // word + 1):
                words[number % taps].add(number)
        total += max(map(len, words.values()))
    return total / len(cases)


def best_padding(streamers: Sequence[Rows], row: int, item: int, npu: Npu) -> int:
    """The elements to add to rows of `row` elements, so that `streamers` conflict least."""
    word, length = npu.scratchpad.word_bytes, row * item
    aligned = -length % word

    def conflicts(padding: int) -> float:
        return sum(
            bank_conflicts(s.number, s.step * (length + padding), min(length, word), s.taps, word)
            for s in streamers
        )

    return min((0, aligned, aligned + word, aligned + 2 * word), key=conflicts) // item
