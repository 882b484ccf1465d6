"""A part of a flat tensor that has a known size, and starts where the run says."""

from dataclasses import dataclass

from torch_mlir import ir
from torch_mlir.dialects import arith, tensor

from npu_compile.dialects.base import DYNAMIC, index
from npu_compile.importers.triton.emit.views import View, copied, empty
from npu_compile.importers.triton.graph.effects import Guard
from npu_compile.nest.access import Access


@dataclass(frozen=True)
class Window:
    """One that may hang over the tensor's ends is cut from a copy with margins of zeros."""

    memory: ir.Value
    start: ir.Value
    size: int
    outer: "Window | None" = None  # `memory` is a copy of this one, with margins.

    @staticmethod
    def of(memory: ir.Value, start: ir.Value, size: int, guard: Guard) -> "Window":
        (total,) = memory.type.shape
        if guard == Guard.NONE and size <= total:
            return Window(memory, _as_index(start), size)
        inside = _clamped(start, 0, total - min(size, total))
        outer = Window(memory, _as_index(inside), min(size, total))
        if size == 1 or (guard == Guard.ALL and size <= total):
            return outer
        room, kind = outer.size + 2 * size, str(memory.type.element_type)
        zero = View.constant(0, kind)
        zeros = copied((room,), zero, Access(0, (0,)), empty(room, kind), Access(0, (1,)))
        copy = Window(zeros, index(size), outer.size).replaced(outer.contents())
        shift = _clamped(arith.subi(start, inside), -size, outer.size)
        return Window(
            copy, _as_index(arith.addi(shift, arith.constant(shift.type, size))), size, outer
        )

    def contents(self) -> ir.Value:
        kind = ir.RankedTensorType.get([self.size], self.memory.type.element_type)
        return tensor.extract_slice(kind, self.memory, *self._slice())

    def element(self) -> ir.Value:
        return tensor.extract(self.memory, [self.start])

    def replaced(self, contents: ir.Value) -> ir.Value:
        """The whole tensor, with a tensor or one scalar in the window."""
        if not isinstance(contents.type, ir.RankedTensorType):
            return tensor.insert(contents, self.memory, [self.start])
        memory = tensor.insert_slice(contents, self.memory, *self._slice())
        if self.outer is None:
            return memory
        return self.outer.replaced(Window(memory, index(self.size), self.outer.size).contents())

    def _slice(self) -> tuple[list[object], ...]:
        return [self.start], [], [], [DYNAMIC], [self.size], [1]


def _clamped(value: ir.Value, low: int, high: int) -> ir.Value:
    least, most = (arith.constant(value.type, n) for n in (low, high))
    return arith.minsi(arith.maxsi(value, least), most)


def _as_index(value: ir.Value) -> ir.Value:
    return arith.index_cast(ir.IndexType.get(), value)
