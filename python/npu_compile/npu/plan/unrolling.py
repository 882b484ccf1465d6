"""Lets a lane take several terms of a reduction in one step, each from a stream of its own.

A 3x3 max pool takes nine steps of `best = max(best, x[i, j])`. If the PE has the units for
`best = max(max(max(best, x[i, 0]), x[i, 1]), x[i, 2])`, it takes three. The terms keep their order.
"""

from dataclasses import replace

from npu_compile.kernel.kernel import KernelBuilder
from npu_compile.nest.access import Access
from npu_compile.nest.nest import Nest, Operand
from npu_compile.npu.pe_settings import vector_settings
from npu_compile.npu.plan.rewrites import fastest
from npu_compile.npu.plan.tasks import Buffer, Source, Task
from npu_compile.support.units import Unit
from npu_compile.target.description import Npu

SHORTEST = 256  # A job of fewer cycles gains less than its further streams take to set up.
MOST_OPERATIONS = 2  # A PE has no room for copies of a longer body, and the search would be slow.


def unrolled(task: Task, npu: Npu) -> Task:
    nest, engine = task.main.nest, npu.vector
    loops = [loop for loop in task.reduced if nest.bounds[loop] > 1]
    if task.unit != Unit.VECTOR or engine is None or not loops or len(nest.outputs) > 1:
        return task
    if (loop := max(loops)) in task.limits:
        return task
    moving = [n for n in nest.streamed if nest.inputs[n].access.strides[loop]]
    sources = [nest.inputs[n].source for n in moving]
    plain = len(moving) == 1 and isinstance(sources[0], Buffer) and not sources[0].repeats
    if not plain or len(nest.kernel.operations) > MOST_OPERATIONS or None in nest.accumulators:
        return task
    if (cycles := fastest(task, npu)) < SHORTEST:
        return task
    for count in range(len(engine.readers) - 1, 1, -1):
        if nest.bounds[loop] % count or nest.size == count * _results(nest):
            continue
        wide = _with_terms_at_once(nest, loop, moving[0], count)
        if settings := vector_settings(engine, wide.kernel):
            made = replace(task, parts=(replace(task.main, nest=wide, settings=settings),))
            return made if fastest(made, npu) < cycles else task
    return task


def _results(nest: Nest[Source]) -> int:
    return nest.outputs[0].access.elements(nest.bounds)


def _with_terms_at_once(nest: Nest[Source], loop: int, stream: int, count: int) -> Nest[Source]:
    """The further terms are new inputs, which come just before the accumulator."""
    *ins, accumulator = nest.inputs
    term, kinds = nest.inputs[stream], nest.kernel.inputs
    strides = term.access.strides
    bounds = (*nest.bounds[:loop], nest.bounds[loop] // count, *nest.bounds[loop + 1 :])
    wider = (*strides[:loop], count * strides[loop], *strides[loop + 1 :])
    ins[stream], *further = (
        Operand(term.source, Access(term.access.offset + n * strides[loop], wider).within(bounds))
        for n in range(count)
    )
    builder = KernelBuilder()
    arguments = [builder.add(kind) for kind in kinds[:-1]]
    terms = [arguments[stream], *(builder.add(kinds[stream]) for _ in further)]
    carried = [builder.add(kinds[-1])]
    for each in terms:
        arguments[stream] = each
        carried = builder.inline(nest.kernel, arguments + carried)
    inputs = (*ins, *further, accumulator)
    kernel = builder.finish(carried)
    return replace(
        nest, bounds=bounds, inputs=inputs, accumulators=(len(inputs) - 1,), kernel=kernel
    )
