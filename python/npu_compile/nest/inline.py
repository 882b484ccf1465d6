"""Puts the nest that produces a tensor inside a nest that reads it."""

from dataclasses import replace

from npu_compile.kernel.kernel import KernelBuilder
from npu_compile.nest.access import Access, coordinates
from npu_compile.nest.nest import Nest, Operand, Source


def producer_inputs(
    producer: Nest[Source], output: int, access: Access, bounds: tuple[int, ...]
) -> list[Operand[Source]] | None:
    """What the producer reads to compute the elements of its output that `access` touches."""
    indices = coordinates(access, bounds, producer.outputs[output].access, producer.bounds)
    if indices is None:
        return None
    return [replace(o, access=o.access.through(indices, len(bounds))) for o in producer.inputs]


def inline_producer(
    consumer: Nest[Source], number: int, producer: Nest[Source], output: int
) -> Nest[Source] | None:
    """`consumer`, computing its input `number` itself. That input stays, unused."""
    operands = producer_inputs(producer, output, consumer.inputs[number].access, consumer.bounds)
    if operands is None:
        return None
    builder = KernelBuilder()
    arguments = [builder.add(kind) for kind in consumer.kernel.inputs]
    added = [builder.add(kind) for kind in producer.kernel.inputs]
    arguments[number] = builder.inline(producer.kernel, added)[output]
    kernel = builder.finish(builder.inline(consumer.kernel, arguments))
    return replace(consumer, inputs=(*consumer.inputs, *operands), kernel=kernel)
