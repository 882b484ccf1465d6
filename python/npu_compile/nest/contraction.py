"""Finds `acc = reduce(acc, combine(...))` in a reduction's body."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from npu_compile.kernel.kernel import Input, Kernel, KernelBuilder, Operation
from npu_compile.nest.nest import Nest, Source


@dataclass(frozen=True)
class Separated:
    """A body in two parts. In `acc + a * b`, `combine` is the product and `reduce` the sum."""

    inputs: tuple[int, ...]  # `combine` takes these inputs of the nest: streams, then uniforms.
    combine: Kernel
    reduce: Kernel  # It takes the accumulator and the result of `combine`.


def cut(kernel: Kernel, inputs: Sequence[int], results: Sequence[int]) -> Kernel:
    """Returns the part of `kernel` that computes the nodes `results` from the nodes `inputs`."""
    builder = KernelBuilder()
    numbers = {}
    for number in inputs:
        node = kernel.nodes[number]
        numbers[number] = builder.add(node if isinstance(node, Input) else Input(node.type))
    for number, node in enumerate(kernel.nodes):
        if number in numbers or isinstance(node, Input):
            continue
        if isinstance(node, Operation):
            if not all(operand in numbers for operand in node.operands):
                continue
            node = replace(node, operands=tuple(numbers[operand] for operand in node.operands))
        numbers[number] = builder.add(node)
    return builder.finish([numbers[result] for result in results])


def dependents(kernel: Kernel, roots: Sequence[int]) -> set[int]:
    found = set(roots)
    for number, node in enumerate(kernel.nodes):
        if isinstance(node, Operation) and found.intersection(node.operands):
            found.add(number)
    return found


def fed_to_accumulators(nest: Nest[Source]) -> list[int]:
    """Lists the nodes that are computed from streams alone and then meet an accumulator."""
    kernel = nest.kernel
    carried = dependents(kernel, [n for n in nest.accumulators if n is not None])
    taken = set(kernel.results)
    for number in carried:
        if isinstance(node := kernel.nodes[number], Operation):
            taken.update(node.operands)
    return sorted(taken & dependents(kernel, nest.streamed) - carried)


def separate(nest: Nest[Source], streams: Sequence[int] | None = None) -> Separated | None:
    if len(nest.outputs) != 1 or (accumulator := nest.accumulators[0]) is None:
        return None
    fed = fed_to_accumulators(nest)
    if len(fed) != 1:
        return None
    kernel = nest.kernel
    used = kernel.cone(kernel.results)
    uniforms = [n for n, kind in enumerate(kernel.inputs) if kind.uniform and n in used]
    reduce = cut(kernel, [accumulator, *fed, *uniforms], kernel.results)
    if max(n for n in reduce.cone(reduce.results) if n < len(reduce.inputs)) > 1:
        return None
    inputs = (*(streams or nest.streamed), *uniforms)
    return Separated(inputs, cut(kernel, inputs, fed), cut(reduce, [0, 1], reduce.results))


def as_contraction(nest: Nest[Source]) -> Separated | None:
    """Separates a reduction of two streams, of which the second runs along the output's rows."""
    if len(nest.streamed) != 2 or len(nest.outputs) != 1:
        return None
    output = nest.outputs[0].access
    finest_first = sorted(output.moving(), key=lambda loop: abs(output.strides[loop]))

    def follows_output(number: int) -> list[bool]:
        return [nest.inputs[number].access.strides[loop] != 0 for loop in finest_first]

    a, b = nest.streamed
    if len(finest_first) > 1 and _own_loops(nest, a, b) and _own_loops(nest, b, a):
        a, b = sorted((a, b), key=follows_output)
    return separate(nest, (a, b))


def reuses_an_operand(nest: Nest[Source]) -> bool:
    """Says whether an array could share a stream between its PEs. In a dot product it cannot."""
    a, b = nest.streamed
    return bool(_own_loops(nest, a, b) or _own_loops(nest, b, a))


def channel_loop(nest: Nest[Source], streams: Sequence[int]) -> int | None:
    """Finds the output's innermost loop if all streams move with it, as in a depthwise layer."""
    strides = nest.outputs[0].access.strides
    loop = min(nest.outputs[0].access.moving(), key=lambda n: abs(strides[n]), default=None)
    if loop is not None and all(nest.inputs[n].access.strides[loop] for n in streams):
        return loop
    return None


def _own_loops(nest: Nest[Source], number: int, other: int) -> set[int]:
    """Finds the parallel loops along which input `number` moves and input `other` does not."""
    mine, theirs = (set(nest.inputs[n].access.moving()) for n in (number, other))
    return mine - theirs - nest.reduced
