"""Takes the zero points out of a product of two activations, for an array without subtractors.

Over n terms, `sum((a - p) * (b - q))` is `sum(a * b) - q * sum(a) - p * (sum(b) - n * q)`. The sums
of one operand are few, and make the first values of a plain product. Integers wrap, so it is exact.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import prod

from torch_mlir import ir

from npu_compile.fusion.weights import minus_constant, operands_of, product_summed
from npu_compile.kernel.kernel import Constant, Input, Kernel, KernelBuilder, Operation
from npu_compile.nest.access import Access
from npu_compile.nest.nest import Nest, Operand, elementwise_nest
from npu_compile.nest.tables import Table, Tensor, scalar_table
from npu_compile.nest.write import dense_temporary

SUM = "i32"
ZERO_POINTS = "it takes the zero points out of a product"
Write = Callable[[Nest[Tensor], str], list[ir.Value]]  # It takes a part, and a name for that.


@dataclass(frozen=True)
class Centred:
    nest: Nest[Tensor]
    streams: tuple[int, ...]  # These two inputs are the factors.
    zeros: tuple[int, ...]

    def plain(self, first: Operand[Tensor]) -> Nest[Tensor]:
        """The product without its zero points."""
        return self._summed(self.nest.bounds, self.streams, first, self.nest.outputs[0])

    @property
    def first(self) -> Operand[Tensor]:
        return self.nest.inputs[self.nest.accumulators[0] or 0]

    def lane_kernels(self) -> list[Kernel]:
        """`write_first_values` needs no other bodies."""
        sums = (self._summed(self.nest.bounds, (n,), self.first, self.first) for n in self.streams)
        return [_adding(), *(_scaling(-z) for z in self.zeros if z), *(n.kernel for n in sums)]

    def write_first_values(self, write: Write) -> Operand[Tensor]:
        """Writes the jobs that give `plain` its first values."""
        (p, q), count = self.zeros, prod(self.nest.reduction_bounds)
        terms = []
        for stream, start, factor in zip(self.streams, (0, -count * q), (-q, -p), strict=True):
            if factor:
                terms.append(self._scaled_sums(stream, start, factor, write))
        if not (isinstance(self.first.source, Table) and not self.first.source.data.any()):
            terms.append(self.first)
        total, bounds = terms.pop(), self.nest.result_bounds
        for number, term in enumerate(terms):
            part = elementwise_nest(bounds, [total, term], [self._room(bounds)], _adding())
            total = _written(part, f"first{number + 1}", write)
        return total

    def _scaled_sums(self, stream: int, start: int, factor: int, write: Write) -> Operand[Tensor]:
        nest, name = self.nest, "ab"[self.streams.index(stream)]
        kept = {*nest.inputs[stream].access.moving(), *nest.reduced}
        bounds = tuple(n if loop in kept else 1 for loop, n in enumerate(nest.bounds))
        results = tuple(map(min, bounds, nest.result_bounds))
        first = Operand[Tensor](scalar_table(_constant(start)), Access.fixed(0, len(bounds)))
        summing = self._summed(bounds, (stream,), first, self._room(results))
        sums = _written(summing, f"sum_{name}", write)
        part = elementwise_nest(results, [sums], [self._room(results)], _scaling(factor))
        return _written(part, f"scaled_{name}", write)

    def _summed(
        self,
        bounds: tuple[int, ...],
        streams: tuple[int, ...],
        first: Operand[Tensor],
        output: Operand[Tensor],
    ) -> Nest[Tensor]:
        """The reduction that adds up one stream, or the products of two."""
        b, nest = KernelBuilder(), self.nest
        *narrow, so_far = map(b.add, (*(nest.kernel.inputs[n] for n in streams), Input(SUM)))
        wide = tuple(b.add(Operation("arith.extsi", (n,), SUM)) for n in narrow)
        term = b.add(Operation("arith.muli", wide, SUM)) if len(wide) > 1 else wide[0]
        kernel = b.finish([b.add(Operation("arith.addi", (so_far, term), SUM))])
        inputs = (*(nest.inputs[n] for n in streams), first)
        return Nest(bounds, nest.reduced, inputs, (output,), (len(streams),), kernel)

    def _room(self, bounds: tuple[int, ...]) -> Operand[Tensor]:
        like = self.nest.outputs[0]
        return dense_temporary(like.access, bounds, SUM, like.source)


def as_centred(nest: Nest[Tensor]) -> Centred | None:
    """Only tensors qualify, since a memref's first values are also its results."""
    kernel = nest.kernel
    factors = product_summed(kernel, nest.accumulators[0]) if nest.reduced else ()
    if not factors or kernel.nodes[kernel.results[0]].type != SUM:
        return None
    wide, zeros = zip(*(minus_constant(kernel, factor) for factor in factors), strict=True)
    streams = tuple(n for each in wide for n in operands_of(kernel, each, "arith.extsi"))
    on_tensors = isinstance(nest.outputs[0].source.type, ir.RankedTensorType)
    if len(streams) != 2 or sorted(streams) != nest.streamed or not (any(zeros) and on_tensors):
        return None
    return Centred(nest, streams, zeros)


def _constant(value: int) -> Constant:
    return Constant(SUM, value % 2**32)


def _adding() -> Kernel:
    return Kernel((Input(SUM), Input(SUM), Operation("arith.addi", (0, 1), SUM)), (2,))


def _scaling(factor: int) -> Kernel:
    return Kernel((Input(SUM), _constant(factor), Operation("arith.muli", (0, 1), SUM)), (2,))


def _written(part: Nest[Tensor], name: str, write: Write) -> Operand[Tensor]:
    return replace(part.outputs[0], source=write(part, name)[0])
