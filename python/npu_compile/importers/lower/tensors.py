"""Tensors that know how they are stored, and the loop nests that compute them.

Convolutions want their channels last, and the frameworks put them first. So a tensor's axes keep
the framework's numbers, whatever their order in memory, and a transposition moves no data until
a reader asks for another order.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from torch_mlir import ir
from torch_mlir.dialects import arith, linalg, tensor

from npu_compile.dialects.constants import constant_attribute
from npu_compile.dialects.elements import Array
from npu_compile.importers.lower.scalars import Scalar, UnsupportedError, element_type
from npu_compile.nest.access import Access
from npu_compile.nest.write import build_generic

Index = Mapping[int, int]  # An axis is indexed by these loops, each with its stride.
Read = tuple["Tensor", Sequence[Index]]
Body = Callable[..., Scalar]


@dataclass(frozen=True, eq=False)
class Tensor:
    data: ir.Value | Array
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    order: tuple[int, ...]  # The ir.Value stores the axes in this order, outermost first.

    @staticmethod
    def constant(values: ArrayLike, dtype: DTypeLike | None = None) -> "Tensor":
        array = np.asarray(values, dtype)
        return Tensor(array, array.shape, array.dtype, tuple(range(array.ndim)))

    @staticmethod
    def of(value: ir.Value, dtype: np.dtype[Any], order: Sequence[int] | None = None) -> "Tensor":
        stored = value.type.shape
        order = tuple(range(len(stored)) if order is None else order)
        shape = tuple(stored[order.index(axis)] for axis in range(len(order)))
        return Tensor(value, shape, dtype, order)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def is_constant(self) -> bool:
        return isinstance(self.data, np.ndarray)

    @property
    def is_literal(self) -> bool:
        return self.is_constant and self.size == 1

    @property
    def array(self) -> Array:
        if not isinstance(self.data, np.ndarray):
            raise UnsupportedError("an operand that must be a constant is computed at run time")
        return self.data

    def stored(self, order: Sequence[int] | None = None) -> ir.Value:
        """Its value with the axes in this order, or row-major. That may take a copy."""
        order = tuple(range(self.rank) if order is None else order)
        if self.is_constant:
            attribute = constant_attribute(self.array.transpose(order), element_type(self.dtype))
            return arith.ConstantOp(attribute.type, attribute).result
        if [a for a in order if self.shape[a] > 1] == [a for a in self.order if self.shape[a] > 1]:
            return reshaped(self.data, [self.shape[axis] for axis in order])
        return copied(self, self.shape, order).data

    def laid_out(self, order: Sequence[int] | None = None) -> "Tensor":
        return self if self.is_constant else Tensor.of(self.stored(order), self.dtype, order)

    def transposed(self, axes: Sequence[int]) -> "Tensor":
        if self.is_constant:
            return Tensor.constant(self.array.transpose(axes))
        return Tensor.of(self.data, self.dtype, [list(axes).index(axis) for axis in self.order])

    def reshaped(self, shape: Sequence[int]) -> "Tensor":
        if tuple(shape) == self.shape:
            return self
        if self.is_constant:
            return Tensor.constant(self.array.reshape(shape))
        return Tensor.of(reshaped(self.stored(), shape), self.dtype)

    def along(self, axis: int, rank: int) -> "Tensor":
        """A vector, shaped to broadcast along that axis of a tensor of that rank."""
        return self.reshaped([self.size if n == axis % rank else 1 for n in range(rank)])

    def to(self, dtype: np.dtype[Any]) -> "Tensor":
        if self.is_constant:
            return Tensor.constant(self.array.astype(dtype, copy=False))
        return self if dtype == self.dtype else elementwise(lambda x: x.to(dtype), self)


def tensor_type(shape: Sequence[int], dtype: np.dtype[Any]) -> ir.Type:
    return ir.RankedTensorType.get(list(shape), element_type(dtype))


def integers(given: Tensor | Sequence[int]) -> list[int]:
    """A list of integers is an attribute in old opsets, and a constant operand in new ones."""
    return [int(n) for n in (given.array.reshape(-1) if isinstance(given, Tensor) else given)]


def iota(shape: Sequence[int], axis: int) -> Tensor:
    """Each element's position along an axis, shaped to broadcast against `shape`."""
    return Tensor.constant(np.arange(shape[axis]), np.int32).along(axis, len(shape))


def aligned(x: Tensor, rank: int) -> Read:
    """Reads `x` broadcast over the first `rank` loops."""
    return x, [{rank - x.rank + axis: 1} for axis in range(x.rank)]


def elementwise(body: Body, *operands: Tensor) -> Tensor:
    """Broadcasts as NumPy does. The result is stored as the largest operand is."""
    shape = np.broadcast_shapes(*(x.shape for x in operands))
    models = [x for x in operands if x.rank == len(shape) and not x.is_constant]
    order = max(models, key=lambda x: x.size).order if models else None
    return compute(shape, [aligned(x, len(shape)) for x in operands], body, order)


def copied(x: Tensor, shape: Sequence[int], order: Sequence[int] | None = None) -> Tensor:
    """The copy is broadcast to `shape`."""
    return compute(shape, [aligned(x, len(shape))], lambda x: x, order)


def folded(formula: Callable[..., Any], *operands: Tensor) -> Tensor:
    """A formula of Python's operators, computed now if its operands are constants."""
    if all(x.is_constant for x in operands):
        return Tensor.constant(formula(*(x.array for x in operands)))
    return elementwise(formula, *operands)


def compute(
    shape: Sequence[int],
    reads: Sequence[Read],
    body: Body,
    order: Sequence[int] | None = None,
    window: Sequence[int] = (),
    start: Tensor | None = None,
) -> Tensor:
    """Builds one generic. Its loops are the result's axes, and then the `window` that it reduces.

    A reduction begins at `start`, and its body takes the accumulator last.
    """
    if start is not None and 0 in window:
        return copied(start, shape, order)
    rank, bounds = len(shape), (*shape, *window)
    order = tuple(range(rank) if order is None else order)
    loops = [*order, *(loop for loop in range(rank, len(bounds)) if bounds[loop] > 1)]

    def accesses(sizes: Sequence[int], indices: Sequence[Index]) -> list[Access]:
        moving = [index if size > 1 else {} for size, index in zip(sizes, indices, strict=True)]
        return [Access(0, tuple(index.get(loop, 0) for loop in loops)) for index in moving]

    def operand(x: Tensor, indices: Sequence[Index]) -> tuple[ir.Value, list[Access]]:
        found = accesses(x.shape, indices)
        axes = x.order
        if x.is_constant:  # A constant is stored in the order in which the loops read it.
            axes = tuple(sorted(axes, key=lambda a: found[a].moving() or [-1]))
        return x.stored(axes), [found[axis] for axis in axes]

    def block(arguments: list[ir.Value]) -> list[ir.Value]:
        streamed = iter(arguments)
        scalars = [
            Scalar.constant(x.array.item(), x.dtype)
            if x.is_literal
            else Scalar(next(streamed), x.dtype)
            for x, _ in reads
        ]
        if start is not None:
            scalars.append(Scalar(arguments[-1], start.dtype))
        return [body(*scalars).value]

    ins = [operand(x, indices) for x, indices in reads if not x.is_literal]
    plain = [Access.index(n, len(loops)) for n in range(len(loops))]
    if any(all(index not in read for _, read in ins) for index in plain[rank:]):
        sizes = [bounds[loop] for loop in loops[rank:]]  # Only an operand can bound a loop.
        ins.append((tensor.empty(sizes, element_type(reads[0][0].dtype)), plain[rank:]))
    dtype = start.dtype if start is not None else _result_type(body, reads)
    out = _first_values(start, shape, order, dtype)
    reduced = [loop >= rank for loop in loops]
    return Tensor.of(build_generic(ins, [(out, plain[:rank])], reduced, block).result, dtype, order)


def _result_type(body: Body, reads: Sequence[Read]) -> np.dtype[Any]:
    scratch = ir.Module.create()
    with ir.InsertionPoint(scratch.body):
        return body(*(Scalar.constant(0, x.dtype) for x, _ in reads)).dtype


def _first_values(
    start: Tensor | None, shape: Sequence[int], order: Sequence[int], dtype: np.dtype[Any]
) -> ir.Value:
    if start is not None and not start.is_literal:
        return copied(start, shape, order).data
    empty = tensor.empty([shape[axis] for axis in order], element_type(dtype))
    if start is None:
        return empty
    return linalg.fill(Scalar.constant(start.array.item(), dtype).value, outs=[empty])


def reshaped(value: ir.Value, shape: Sequence[int]) -> ir.Value:
    if list(shape) == value.type.shape:
        return value
    element, size = value.type.element_type, prod(shape)
    flat = [size] if size > 1 else []
    if value.type.shape != flat:
        groups = [list(range(value.type.rank))] if flat else []
        value = tensor.collapse_shape(ir.RankedTensorType.get(flat, element), value, groups)
    if list(shape) != flat:
        groups = [list(range(len(shape)))] if flat else []
        wanted = ir.RankedTensorType.get(list(shape), element)
        value = tensor.expand_shape(wanted, value, groups, [], list(shape))
    return value
