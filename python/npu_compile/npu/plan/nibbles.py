"""Keeps constant 4-bit weights two to a byte, in main memory and in the scratchpad.

A reduced loop is split so that a new innermost loop has two steps. Both read the same byte, and
the reader delivers its low half and then its high half. So all that follows plans with bytes:

    for k in 0..64:                   acc += x[k] * w[k]
    for k in 0..32, for h in 0..2:    acc += x[k + 32 h] * half(bytes[k], h)

That keeps `x` contiguous along `k`. A sum that must keep its order pairs `2 k + h` instead.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import cast

from npu_compile.nest.access import Access
from npu_compile.nest.nest import Nest, Operand
from npu_compile.nest.tables import Bits, gather
from npu_compile.npu.plan.jobs import may_reorder
from npu_compile.npu.plan.rewrites import fastest
from npu_compile.npu.plan.tasks import Buffer, Source, Task
from npu_compile.pe.datapath import Argument
from npu_compile.support.units import Unit
from npu_compile.target.description import Npu


def in_nibbles(task: Task, npu: Npu) -> Task:
    """Packs the task's weights, unless the split costs the array more than it saves the bus."""
    packable = _packable(task, npu)
    if not packable:
        return task

    def cycles(option: Task) -> float:
        weights = (use for use in option.uses if use.role == "in" and use.number in packable)
        size = sum(use.access.elements(option.bounds) for use in weights)
        return fastest(option, npu) + size / npu.transfer_bytes

    parts = [
        replace(task.main, nest=_packed(nest, packable), nibbles=packable) for nest in _paired(task)
    ]
    return min([task, *(replace(task, parts=(part,)) for part in parts)], key=cycles)


def _packable(task: Task, npu: Npu) -> tuple[int, ...]:
    """Finds the constant 4-bit inputs whose readers can take halves of bytes."""
    nest, settings = task.main.nest, task.main.settings
    if settings is None:
        return ()
    if task.unit == Unit.MATRIX and npu.matrix:
        able = [npu.matrix.a.nibbles, npu.matrix.b.nibbles]
        able = [all(able)] * 2 if settings.symmetric else able
    else:
        able = [reader.nibbles for reader in npu.vector.readers] if npu.vector else []
    barred = {feed for feed, can in zip(settings.streams, able, strict=False) if not can}
    return tuple(
        use.number
        for use in task.uses
        if use.role == "in" and use.buffer.element == "i4" and use.buffer.data is not None
        if Argument(use.number) in set(settings.streams[: len(able)]) - barred
        # Otherwise the new loop could merge with one on which the weights stand still.
        if all(use.access.strides[loop] or nest.bounds[loop] == 1 for loop in nest.reduced)
    )


def _paired(task: Task) -> Iterator[Nest[Source]]:
    """Lists the ways to make the nest's last loop a reduced one of two steps."""
    nest, any_order = task.main.nest, may_reorder(task)
    summed = [loop for loop in sorted(nest.reduced) if nest.bounds[loop] > 1]
    for loop in summed if any_order else summed[-1:]:
        if nest.bounds[loop] % 2 == 0:
            yield nest.split_loop(loop, 2)
            if any_order:
                order = [*range(len(nest.bounds)), loop]
                order[loop] = len(nest.bounds)
                yield nest.split_loop(loop, nest.bounds[loop] // 2).with_loops(order)


def _packed(nest: Nest[Source], inputs: tuple[int, ...]) -> Nest[Source]:
    for number in inputs:
        table = nest.inputs[number]
        pairs = gather(cast(Bits, cast(Buffer, table.source).data), table.access, nest.bounds)
        data = (pairs[..., :1] & 15 | pairs[..., 1:] << 4).astype(pairs.dtype)
        access = Access.row_major(data.shape).within(data.shape)
        packed = Buffer("i8", data.size, root=cast(Buffer, table.source).root, data=data.ravel())
        nest = nest.with_input(number, Operand(packed, access))
    return nest.with_accesses(lambda access: access.within(nest.bounds))
