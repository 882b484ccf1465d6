"""
Moves a reduction's condition from its accumulator to its term.

`c ? sum + x : sum` becomes `sum + (c ? x : 0)`, which the lanes can share among them, and of which
the choice can be a job of its own.
"""

from collections.abc import Callable
from dataclasses import replace
from math import prod

from torch_mlir import ir

from npu_compile.dialects import marks
from npu_compile.dialects.base import replace_op, walk
from npu_compile.fusion.weights import operands_of
from npu_compile.kernel.kernel import Constant, KernelBuilder, Operation
from npu_compile.kernel.queries import reduction_identity
from npu_compile.nest.contraction import cut, dependents
from npu_compile.nest.nest import Nest
from npu_compile.nest.read import UnreadableError, read_nest
from npu_compile.nest.tables import Tensor
from npu_compile.nest.write import write_nest

FEW_RESULTS = 32  # With fewer, the lanes wait for their accumulators unless they share the terms.

Test = Callable[[Nest[Tensor]], bool]


def with_masked_terms(op: ir.Operation, needs_no_core: Test, is_one_job: Test) -> None:
    if not walk(op, "arith.select"):
        return
    try:
        nest = read_nest(op).simplified()
    except UnreadableError:
        return
    if (masked := _masked(nest)) is None:
        return
    is_slow = prod(nest.result_bounds) < FEW_RESULTS or not is_one_job(nest)
    if is_one_job(masked) or (is_slow and needs_no_core(masked)):
        with op.location, ir.InsertionPoint(op):
            made, _ = write_nest(masked)
        for key, attribute in marks.all_of(op).items():
            made.attributes[key] = attribute
        replace_op(op, *made.results)


def _masked(nest: Nest[Tensor]) -> Nest[Tensor] | None:
    kernel, so_far = nest.kernel, nest.accumulators[0]
    choice = operands_of(kernel, kernel.results[0], "arith.select")
    if len(nest.outputs) > 1 or so_far is None or choice[1:].count(so_far) != 1:
        return None
    condition, (updated,) = choice[0], set(choice[1:]) - {so_far}
    update = kernel.nodes[updated]
    if not isinstance(update, Operation) or len(update.operands) != 2:
        return None
    terms = set(update.operands) - dependents(kernel, [so_far])
    if so_far not in update.operands or len(terms) != 1 or so_far in kernel.cone([condition]):
        return None
    (term,) = terms
    # The terms keep their order, so a float's sum only needs a zero that changes nothing.
    step = cut(kernel, [so_far, term], [updated])
    free = replace(
        step, nodes=(*step.nodes[:-1], replace(step.operations[-1], fastmath=("reassoc",)))
    )
    if (identity := reduction_identity(free)) is None:
        return None
    b = KernelBuilder()
    arguments = [b.add(kind) for kind in kernel.inputs]
    test, taken = b.inline(replace(kernel, results=(condition, term)), arguments)
    sides = taken, b.add(Constant(update.type, identity))
    ordered = sides if choice[1] == updated else sides[::-1]
    chosen = b.add(Operation("arith.select", (test, *ordered), update.type))
    return replace(nest, kernel=b.finish(b.inline(step, [arguments[so_far], chosen])))
