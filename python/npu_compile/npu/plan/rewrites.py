"""Reshapes tasks that would leave most of an array idle."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import prod
from typing import cast

import numpy as np

from npu_compile.fusion.weights import product_summed
from npu_compile.kernel.evaluate import evaluate
from npu_compile.kernel.queries import reduction_identity
from npu_compile.nest.access import Access, Level, coalesce
from npu_compile.nest.contraction import channel_loop, cut, dependents, separate
from npu_compile.nest.nest import Nest, Operand
from npu_compile.nest.tables import Bits, gather
from npu_compile.npu.pe_settings import vector_settings
from npu_compile.npu.plan.array_cost import fastest_of
from npu_compile.npu.plan.jobs import arrays, sides
from npu_compile.npu.plan.limited import loops_to_share, with_limited_shares
from npu_compile.npu.plan.tasks import Buffer, Source, Task
from npu_compile.pe.datapath import Literal
from npu_compile.support.units import Unit
from npu_compile.target.description import Npu


def fastest(task: Task, npu: Npu) -> float:
    cycles = fastest_of([(task, array) for array in arrays(task, npu)], npu)[1]
    return cycles + npu.timing.dependent_job


def on_a_diagonal(task: Task, npu: Npu, named_loops: int = 0) -> Task:
    """
    Channels that do not mix, as in a depthwise layer, leave the array one column to work with.

    A group of them is a small matrix product whose weights are zero off the diagonal. An array
    with a window needs none, unless a schedule has `named_loops` that only the product has.
    """
    nest = task.main.nest
    if task.unit != Unit.MATRIX or npu.matrix is None:
        return task
    data, weights = sorted(sides(task, False), key=lambda n: _is_constant(nest.inputs[n]))
    channel = channel_loop(nest, (data, weights))
    if (
        channel is None
        or not _is_constant(nest.inputs[weights])
        or not _zero_vanishes(nest, weights)
    ):
        return task
    widest = max(npu.matrix.shape[1:])
    groups = [n for n in range(2, widest + 1) if nest.bounds[channel] % n == 0]
    options = [task.with_nest(_diagonal(nest, channel, n, data, weights)) for n in groups]
    plain = [] if options and named_loops > len(nest.bounds) else [task]
    ways = [(option, array) for option in (*plain, *options) for array in arrays(option, npu)]
    return ways[fastest_of(ways, npu)[0]][0]


def _is_constant(operand: Operand[Source]) -> bool:
    return isinstance(operand.source, Buffer) and operand.source.data is not None


def _zero_vanishes(nest: Nest[Source], weights: int) -> bool:
    """Says whether a weight of zero leaves the sum as it is."""
    others = dependents(nest.kernel, [n for n in range(len(nest.inputs)) if n != weights])
    for factor in product_summed(nest.kernel, nest.accumulators[0]):
        if factor not in others:
            values = evaluate(cut(nest.kernel, [weights], [factor]), [np.zeros(1, np.uint64)])
            if values is not None and not values[0].any():
                return True
    return False


def _diagonal(
    nest: Nest[Source], channel: int, group: int, data: int, weights: int
) -> Nest[Source]:
    """Adds a reduced loop over each `group` of channels, and weights that pick one of them."""
    nest = nest.split_loop(channel, group)
    table = nest.inputs[weights]
    stored = cast(Buffer, table.source)
    values = gather(cast(Bits, stored.data), table.access, nest.bounds)
    spread = values[..., None, :] * np.eye(group, dtype=values.dtype)
    packed = Buffer(stored.element, spread.size, data=spread.reshape(-1))
    *outer, mixed, own = Access.row_major(spread.shape).within(spread.shape).strides
    read = nest.inputs[data].access
    nest = nest.with_accesses(lambda access: Access(access.offset, (*access.strides, 0)))
    read = Access(read.offset, (*read.strides[:-1], 0, read.strides[-1]))
    nest = nest.with_input(data, replace(nest.inputs[data], access=read))
    nest = nest.with_input(weights, Operand(packed, Access(0, (*outer, own, mixed))))
    return replace(nest, bounds=(*nest.bounds, group), reduced=nest.reduced | {len(nest.bounds)})


def in_partial_results(task: Task, npu: Npu, pinned: Callable[[Task], int | None]) -> list[Task]:
    """A reduction that may be reordered can give each lane a share, and then gather the shares."""
    if task.unit != Unit.VECTOR or npu.vector is None:
        return [task]
    flat = task if task.limits else task.with_nest(_with_reductions_merged(task.main.nest))
    lanes, nest = npu.vector.lanes, flat.main.nest
    latency = npu.vector.latency
    counts = sorted({width * n for width in (1, lanes) for n in (1, 2, 3, 4, 6, 8, latency)})
    if (asked := pinned(task)) is not None:
        counts = [asked]
    options = [
        split
        for count in counts
        for loop in loops_to_share(flat)
        if 1 < count <= nest.bounds[loop] // 2 and (split := _split(flat, loop, count, npu))
    ]
    if asked is None or not options:
        options.insert(0, [task])
    *shares, last = min(options, key=lambda tasks: sum(fastest(task, npu) for task in tasks))
    if shares and task.limits:
        *shares, last = with_limited_shares(task, shares[0], last)
    return [*shares, *in_partial_results(last, npu, pinned)] if shares else [last]


def _with_reductions_merged(nest: Nest[Source]) -> Nest[Source]:
    """Where reduced loops continue each other in every input, the innermost takes all steps."""
    levels = [
        Level(nest.bounds[loop], tuple(o.access.strides[loop] for o in nest.inputs), (loop,))
        for loop in sorted(nest.reduced, reverse=True)
    ]
    bounds = list(nest.result_bounds)
    for level in coalesce(levels, nest.size):
        bounds[level.loops[0]] = level.bound
    return replace(nest, bounds=tuple(bounds))


def _split(task: Task, loop: int, count: int, npu: Npu) -> list[Task] | None:
    """Returns tasks for `count` shares of `loop`, for any steps left over, and for gathering."""
    nest, part = task.main.nest, task.main
    parts = separate(nest)
    identity = reduction_identity(parts.reduce) if parts else None
    if parts is None or identity is None or (accumulator := nest.accumulators[0]) is None:
        return None
    gathering = cut(parts.reduce, [1, 0], parts.reduce.results)
    settings = vector_settings(npu.vector, gathering)
    element = gathering.inputs[1].type
    if settings is None or gathering.inputs[0].type != element:
        return None
    split = nest.split_loop(loop, count)
    share, loops = len(nest.bounds), len(split.bounds)
    kept = tuple(1 if n in nest.reduced else bound for n, bound in enumerate(split.bounds))
    widest = max(split.inputs, key=lambda operand: operand.access.elements(split.bounds))
    between = Buffer(element, prod(kept), private=True)
    shares = Operand[Source](between, Access.dense_like(widest.access, kept))
    first = replace(split, reduced=nest.reduced, outputs=(shares,))
    nests = {"": first.with_input(accumulator, Operand(Literal(identity), Access.fixed(0, loops)))}
    if rest := nest.bounds[loop] % count:
        done = split.bounds[loop]
        later = first.advanced(loop, done)
        bounds = (*split.bounds[:loop], 1, *split.bounds[loop + 1 : -1], rest)
        nests["/rest"] = replace(later, bounds=bounds).with_input(accumulator, shares)
    inputs = (shares, split.inputs[accumulator])
    nests["/gather"] = Nest(kept, frozenset([share]), inputs, split.outputs, (1,), gathering)
    tasks = []
    for suffix, made in nests.items():
        made = made.with_accesses(partial(Access.within, bounds=made.bounds))
        new = replace(part, name=part.name + suffix, nest=made, shares=0 if suffix else count)
        tasks.append(
            replace(task, parts=(replace(new, settings=settings) if suffix == "/gather" else new,))
        )
    return tasks
