"""Puts the nest that produces a tensor inside a nest that reads it."""

from collections.abc import Callable
from dataclasses import replace

from npu_compile.kernel.kernel import Constant, KernelBuilder
from npu_compile.nest.access import Access, coordinates
from npu_compile.nest.nest import Nest, Operand, Source


def producer_inputs(
    producer: Nest[Source], output: int, access: Access, bounds: tuple[int, ...]
) -> list[Operand[Source]] | None:
    """Finds what the producer reads to compute the elements of its output that `access` touches."""
    indices = coordinates(access, bounds, producer.outputs[output].access, producer.bounds)
    if indices is None:
        return None
    return [replace(o, access=o.access.through(indices, len(bounds))) for o in producer.inputs]


def inline_producer(
    consumer: Nest[Source], number: int, producer: Nest[Source], output: int
) -> Nest[Source] | None:
    """Makes `consumer` compute its input `number` itself. That input stays, unused."""
    operands = producer_inputs(producer, output, consumer.inputs[number].access, consumer.bounds)
    if operands is None:
        return None
    builder = KernelBuilder()
    arguments = [builder.add(kind) for kind in consumer.kernel.inputs]
    added = [builder.add(kind) for kind in producer.kernel.inputs]
    arguments[number] = builder.inline(producer.kernel, added)[output]
    kernel = builder.finish(builder.inline(consumer.kernel, arguments))
    return replace(consumer, inputs=(*consumer.inputs, *operands), kernel=kernel)


def copied_from(
    copy: Nest[Source],
    access: Access,
    bounds: tuple[int, ...],
    scalar: Callable[[Constant], Source],
) -> Operand[Source] | None:
    """Finds where a copy or a fill gets the elements of its output that `access` touches."""
    operands = producer_inputs(copy, 0, access, bounds)
    if operands is None:
        return None
    (result,) = copy.kernel.results
    if isinstance(value := copy.kernel.nodes[result], Constant):
        return Operand(scalar(value), Access.fixed(0, len(bounds)))
    return operands[result]


def with_first_value(
    nest: Nest[Source],
    number: int,
    copy: Nest[Source],
    share_memory: Callable[[Source, Source], bool],
    scalar: Callable[[Constant], Source],
) -> Nest[Source] | None:
    """
    Lets input `number` of `nest` read the source of `copy`, which runs just before it.

    For example, `y = bias; y += x * w` becomes a sum that starts from `bias`. This is done only if
    the copy can then go: the nest overwrites all that it wrote, and reads that in no other way.
    `scalar` turns a fill's constant into a source.
    """
    first = nest.inputs[number]
    if not copy.is_copy or first not in nest.outputs or first.source != copy.outputs[0].source:
        return None
    overwritten = first.access.elements(nest.bounds) == copy.size
    readers = sum(share_memory(read.source, first.source) for read in nest.inputs)
    clobbered = any(share_memory(a.source, b.source) for a in copy.inputs for b in nest.outputs)
    if not overwritten or readers > 1 or clobbered:
        return None
    source = copied_from(copy, first.access, nest.bounds, scalar)
    return nest.with_input(number, source) if source else None
