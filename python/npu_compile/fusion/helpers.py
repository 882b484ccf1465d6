"""The further bodies with which the lanes run a nest at their full rate."""

from collections.abc import Iterator
from dataclasses import replace

from npu_compile.fusion.extremes import as_extreme
from npu_compile.kernel.kernel import Input, Kernel, KernelBuilder, Operation
from npu_compile.kernel.queries import has_units
from npu_compile.nest.access import Access
from npu_compile.nest.contraction import separate
from npu_compile.nest.nest import Nest, Operand
from npu_compile.nest.tables import Index, Tensor
from npu_compile.nest.write import with_index_tables
from npu_compile.pe.split import fits_some_pe

LONGEST_TABLE = 256  # An index with more values is worth an adder in each lane.


def with_tile_starts(nest: Nest[Tensor], zero: Tensor) -> Nest[Tensor] | None:
    """
    Streams each long index from a table, and adds a scalar of its own to it, which is `zero`.

    The planner then keeps only the table's first tile, and puts each tile's start in the scalar.
    """
    long = [
        number
        for number, operand in enumerate(nest.inputs)
        if isinstance(operand.source, Index)
        and operand.access.elements(nest.bounds) > LONGEST_TABLE
    ]
    if not long:
        return None
    nest, builder = with_index_tables(nest), KernelBuilder()
    arguments = [builder.add(kind) for kind in nest.kernel.inputs]
    for number in long:
        start = builder.add(Input("i32", uniform=True))
        arguments[number] = builder.add(Operation("arith.addi", (arguments[number], start), "i32"))
    starts = [Operand(zero, Access.fixed(0, len(nest.bounds)))] * len(long)
    kernel = builder.finish(builder.inline(nest.kernel, arguments))
    return replace(nest, inputs=(*nest.inputs, *starts), kernel=kernel)


def helper_kernels(nest: Nest[Tensor]) -> Iterator[Kernel]:
    """Lists what a PE for `nest` should have beside its body."""
    if not has_units(nest.kernel):
        return
    nests, kernels = [nest], []
    if extreme := as_extreme(nest):
        kernels.append(extreme.gathering())
        if extreme.stops:
            anywhere = Operand[Tensor](None, nest.outputs[0].access)
            nests = [extreme.first_nan(anywhere, anywhere), extreme.up_to(anywhere)]
            kernels += [extreme.with_nan(), *(with_index_tables(each).kernel for each in nests)]
            kernels += [parts.reduce for parts in [separate(nests[0])] if parts]
    kernels += [each.kernel for each in (with_tile_starts(n, None) for n in nests) if each]
    yield from filter(fits_some_pe, kernels)
