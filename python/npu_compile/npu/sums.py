"""Finds sums that the matrix engine adds faster than the lanes do, as products with ones."""

from dataclasses import replace
from math import prod

from npu_compile.fusion.weights import as_product_with_ones, without_offset
from npu_compile.kernel.operations import uses_floats
from npu_compile.kernel.queries import reduction_identity
from npu_compile.nest.contraction import Separated, as_contraction, separate
from npu_compile.nest.nest import Nest
from npu_compile.nest.tables import Tensor
from npu_compile.nest.write import with_index_tables
from npu_compile.npu.pe_settings import matrix_settings, vector_settings
from npu_compile.npu.pieces import Assignment, with_terms_stored
from npu_compile.support.units import Unit
from npu_compile.target.description import MatrixEngine, Npu, VectorEngine

SHORTEST = 100  # An integer sum of fewer iterations is not worth loading the ones for.
GATHERING_STEPS = 6  # Gathering the lanes' shares of a sum takes so many dependent steps.


def sum_on_the_array(
    nest: Nest[Tensor], npu: Npu, name: str, pinned: bool
) -> tuple[Nest[Tensor], Assignment] | None:
    """Returns the product to run instead. It may first write a job for the sum's terms."""
    nest = with_index_tables(nest)
    matrix, vector, parts = npu.matrix, npu.vector, separate(nest)
    if matrix is None or parts is None:
        return None
    floats = uses_floats(parts.reduce)
    if assigned := _as_product(nest, matrix):
        faster = _saving(nest, parts, matrix, npu) > 0 if floats else _wider(nest, matrix, vector)
        return assigned if faster or pinned else None
    if pinned or not floats or vector is None or not vector_settings(vector, parts.combine):
        return None
    if all(nest.inputs[n].access.elements(nest.bounds) < nest.size for n in nest.streamed):
        return None  # Its terms would take more room than any operand.
    storing = nest.size / vector.lanes + vector.latency + npu.timing.helper_job
    first, term = nest.inputs[nest.accumulators[0] or 0], nest.inputs[parts.inputs[0]]
    alone = replace(nest, inputs=(first, term), accumulators=(0,), kernel=parts.reduce)
    if _saving(nest, parts, matrix, npu) > 2 * storing and _as_product(alone, matrix):
        return _as_product(with_terms_stored(nest, vector, name), matrix)
    return None


def _as_product(nest: Nest[Tensor], matrix: MatrixEngine) -> tuple[Nest[Tensor], Assignment] | None:
    product = as_product_with_ones(without_offset(nest) or nest)
    parts = as_contraction(product) if product else None
    if product is None or parts is None:
        return None
    settings = matrix_settings(matrix, parts, product.accumulators[0] or 0)
    reason = "it is a sum, and so a product with ones"
    return (product, Assignment(Unit.MATRIX, reason, settings)) if settings else None


def _terms(nest: Nest[Tensor]) -> int:
    return prod(nest.bounds[loop] for loop in nest.reduced)


def _wider(nest: Nest[Tensor], matrix: MatrixEngine, vector: VectorEngine | None) -> bool:
    """Says whether one row of the matrix engine adds more in a cycle than all the lanes do."""
    _, columns, depth = matrix.shape
    large = _terms(nest) >= 2 * depth and nest.size >= max(_terms(nest) * columns, SHORTEST)
    return large and not (vector and columns * depth < 2 * vector.lanes)


def _saving(nest: Nest[Tensor], parts: Separated, matrix: MatrixEngine, npu: Npu) -> float:
    """
    Estimates the cycles that the array saves on a float sum.

    A lane's accumulator goes round the whole PE, with any divider or math function, and the lanes
    take one element a cycle from separate rows. The array has a short loop and a port a row.
    """
    vector = npu.vector
    if vector is None or vector_settings(vector, nest.kernel) is None:
        return float("inf")
    terms, any_order = _terms(nest), reduction_identity(parts.reduce) is not None
    outputs, (rows, _, depth) = nest.size // terms, matrix.shape
    side_by_side = any(
        all(nest.inputs[n].access.strides[loop] in (0, 1) for n in nest.streamed)
        for loop in nest.parallel
        if nest.bounds[loop] > 1
    )
    on_lanes = terms * max(vector.latency, outputs / (vector.lanes if side_by_side else 1))
    if any_order:
        on_lanes = min(on_lanes, nest.size / vector.lanes + GATHERING_STEPS * vector.latency)
    steps = terms / (1 if matrix.reorders and not any_order else depth)
    return on_lanes - steps * max(matrix.latency, outputs / rows) - npu.timing.helper_job
