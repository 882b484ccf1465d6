"""Loops whose steps depend on each other, as in a recurrent layer. They become `scf.for`."""

from collections.abc import Callable, Sequence

from torch_mlir import ir
from torch_mlir.dialects import arith, scf, tensor

from npu_compile.dialects.base import DYNAMIC, index
from npu_compile.importers.lower.scalars import element_type
from npu_compile.importers.lower.tensors import Tensor, tensor_type
from npu_compile.importers.network import Kind


def looped(
    count: int,
    state: Sequence[Tensor],
    step: Callable[..., Sequence[Tensor]],
    backwards: bool = False,
) -> list[Tensor]:
    """Gives the last state. `step(number, *state)` makes the next one."""
    first, end, one = map(index, (0, count, 1))
    loop = scf.ForOp(first, end, one, [x.stored() for x in state])
    with ir.InsertionPoint(loop.body):
        number = loop.induction_variable
        if backwards:
            number = arith.subi(arith.subi(end, one), number)
        current = [Tensor.of(value, x.dtype) for value, x in zip(loop.inner_iter_args, state)]
        scf.YieldOp([x.stored() for x in step(number, *current)])
    return [Tensor.of(value, x.dtype) for value, x in zip(loop.results, state)]


def blank(kind: Kind) -> Tensor:
    """A tensor that a loop fills row by row."""
    return Tensor.of(tensor.empty(list(kind.shape), element_type(kind.dtype)), kind.dtype)


def row(x: Tensor, *indices: ir.Value) -> Tensor:
    """`x[indices]`, for indices into the first axes that are known only at run time."""
    offsets, sizes = _window(x, indices)
    kind = tensor_type(sizes, x.dtype)
    value = tensor.extract_slice(kind, x.stored(), indices, [], [], offsets, sizes, [1] * x.rank)
    return Tensor.of(value, x.dtype).reshaped(x.shape[len(indices) :])


def with_row(x: Tensor, new: Tensor, *indices: ir.Value) -> Tensor:
    """`x` after `x[indices] = new`."""
    offsets, sizes = _window(x, indices)
    source, steps = new.reshaped(sizes).stored(), [1] * x.rank
    value = tensor.insert_slice(source, x.stored(), indices, [], [], offsets, sizes, steps)
    return Tensor.of(value, x.dtype)


def _window(x: Tensor, indices: Sequence[ir.Value]) -> tuple[list[int], list[int]]:
    rest = x.shape[len(indices) :]
    return [DYNAMIC] * len(indices) + [0] * len(rest), [1] * len(indices) + list(rest)
