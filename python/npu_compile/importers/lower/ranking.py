"""The k largest or smallest elements, by selection.

Each of k passes finds the best element that is still free, and then its first position. A pass is
two reductions and a mask, which the NPU can run. A full sort thus takes n passes over n elements.
"""

import numpy as np
from torch_mlir import ir

from npu_compile.importers.lower.loops import blank, looped, with_row
from npu_compile.importers.lower.moves import expanded
from npu_compile.importers.lower.pointwise import Lowering
from npu_compile.importers.lower.reductions import extremes, reduced, smallest
from npu_compile.importers.lower.scalars import Scalar
from npu_compile.importers.lower.tensors import Tensor, elementwise, iota
from npu_compile.importers.network import Kind, is_float


def _top_k(
    result: Kind, x: Tensor, *_: Tensor, axis: int = -1, largest: int = 1, **__: int
) -> tuple[Tensor, ...]:
    """The result's shape gives k. Ties go to the first, and a NaN ranks above every number."""
    axis %= x.rank
    places, lowest, highest = iota(x.shape, axis), *extremes(x.dtype)
    worst = lowest if largest else np.nan if is_float(x.dtype) else highest
    others = [size for n, size in enumerate(x.shape) if n != axis]

    def better(x: Scalar, best: Scalar) -> Scalar:
        return (
            best.max(x) if largest else best.apply("arith.minnumf", "arith.minsi", "arith.minui", x)
        )

    def candidate(free: Scalar, x: Scalar, best: Scalar, place: Scalar) -> Scalar:
        both_nan = x.compare("ne", x) & best.compare("ne", best)
        return (free & (x.compare("eq", best) | both_nan)).select(place, places.size)

    def step(n: ir.Value, free: Tensor, values: Tensor, indices: Tensor) -> list[Tensor]:
        left = elementwise(lambda free, x: free.select(x, worst), free, x)
        best = reduced(left, [axis], Tensor.constant(worst, x.dtype), better)
        first = smallest(elementwise(candidate, free, x, best, places), [axis])
        free = elementwise(lambda free, a, b: free & a.compare("ne", b), free, places, first)
        return [free, with_row(values, best, n), with_row(indices, first, n)]

    count = result.shape[axis]
    found = [blank(Kind((count, *others), dtype)) for dtype in (x.dtype, places.dtype)]
    values, indices = looped(count, [expanded(Tensor.constant(True), x.shape), *found], step)[1:]
    back = [*range(1, axis + 1), 0, *range(axis + 1, x.rank)]
    return values.transposed(back), indices.transposed(back).to(np.dtype(np.int64))


OPERATORS: dict[str, Lowering] = {"TopK": _top_k}
