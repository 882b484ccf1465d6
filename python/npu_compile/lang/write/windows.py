"""The slice of an array that a generic touches.

A generic runs over a box, and masks the steps outside its domain. Those may lie outside the array,
as at the border of a convolution, and then the slice is taken from a padded copy.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from torch_mlir import ir
from torch_mlir.dialects import arith, tensor

from npu_compile.dialects.base import DYNAMIC
from npu_compile.lang.loops.affine import Affine, Loop, extent
from npu_compile.lang.write.scalars import Scalars, retyped
from npu_compile.nest.access import Access


@dataclass(frozen=True)
class Axis:
    start: Affine  # It moves with the loops around the generic.
    size: int
    stride: int
    index: Affine | None  # It is in the generic's loops. An axis that none moves along is dropped.
    padding: tuple[int, int]


@dataclass(frozen=True)
class Window:
    axes: tuple[Axis, ...]
    element: ir.Type

    @staticmethod
    def of(
        indices: Sequence[Affine],
        whole: ir.Value,
        loops: Sequence[Loop],
        facts: Sequence[Affine],
    ) -> "Window":
        """`loops` are the generic's, and `facts` hold for those around it."""
        axes = []
        for index, length in zip(indices, whole.type.shape, strict=True):
            moving = index.along(loops)
            low, high = moving.span
            start = index.plus(moving, -1).shifted(low)
            stride = abs(moving.terms[0][1]) if len(moving.terms) == 1 else 1
            terms = tuple((loop, factor // stride) for loop, factor in moving.terms)
            starts = extent(facts, start) if start.terms else range(start.offset, start.offset + 1)
            padding = max(0, -starts.start), max(0, starts.stop + high - low - length)
            inner = Affine(terms, -low // stride) if terms else None
            axes.append(Axis(start, (high - low) // stride + 1, stride, inner, padding))
        return Window(tuple(axes), whole.type.element_type)

    @property
    def type(self) -> ir.Type:
        shape = [axis.size for axis in self.axes if axis.index is not None]
        return ir.RankedTensorType.get(shape, self.element)

    def accesses(self, loops: Sequence[Loop]) -> list[Access]:
        indices = (axis.index for axis in self.axes if axis.index is not None)
        return [Access(each.offset, tuple(map(each.factor, loops))) for each in indices]

    def covers(self, whole: ir.Value) -> bool:
        return whole.type == self.type and not any(
            axis.start != Affine() or any(axis.padding) for axis in self.axes
        )

    def read(self, whole: ir.Value, scalars: Scalars) -> ir.Value:
        if self.covers(whole):
            return whole
        return tensor.ExtractSliceOp(self.type, self._padded(whole), *self._slice(scalars)).result

    def written(self, part: ir.Value, whole: ir.Value, scalars: Scalars) -> ir.Value:
        if self.covers(whole):
            return part
        padded = self._padded(whole)
        result = tensor.InsertSliceOp(part, padded, *self._slice(scalars)).result
        if padded is whole:
            return result
        lows, ones = [axis.padding[0] for axis in self.axes], [1] * len(self.axes)
        return tensor.extract_slice(whole.type, result, [], [], [], lows, whole.type.shape, ones)

    def _slice(self, scalars: Scalars) -> tuple[list[ir.Value] | list[int], ...]:
        starts = [axis.start.shifted(axis.padding[0]) for axis in self.axes]
        moving = [scalars.subscript(start) for start in starts if start.terms]
        fixed = [DYNAMIC if start.terms else start.offset for start in starts]
        return moving, [], [], fixed, [a.size for a in self.axes], [a.stride for a in self.axes]

    def _padded(self, whole: ir.Value) -> ir.Value:
        if not any(any(axis.padding) for axis in self.axes):
            return whole
        lows, highs = zip(*(axis.padding for axis in self.axes), strict=True)
        shape = [sum(sizes) for sizes in zip(lows, whole.type.shape, highs, strict=True)]
        element = self.element
        if isinstance(element, ir.IntegerType):
            zero = retyped(arith.constant(ir.IntegerType.get_signless(element.width), 0), element)
        else:
            zero = arith.constant(element, 0.0)
        pad = tensor.PadOp(ir.RankedTensorType.get(shape, element), whole, [], [], lows, highs)
        with ir.InsertionPoint(pad.region.blocks.append(*[ir.IndexType.get()] * len(shape))):
            tensor.YieldOp(zero)
        return pad.result
