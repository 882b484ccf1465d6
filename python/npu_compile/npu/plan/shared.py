"""Stores once a large constant that has several readers, such as a tied embedding.

A constant is usually packed tile by tile for its reader, which makes a copy for each. A shared one
gets a layout that no tiling bears on, and the DMA takes its tiles from where they lie.
"""

from collections import Counter
from dataclasses import replace

import numpy as np
from torch_mlir import ir

from npu_compile.dialects import marks
from npu_compile.dialects.base import users, walk
from npu_compile.lowering.memrefs import VIEWS
from npu_compile.nest.access import Access
from npu_compile.nest.nest import Operand
from npu_compile.nest.tables import Bits, gather
from npu_compile.npu.plan.emit_views import LARGE_CONSTANT, Content, Globals, content_of
from npu_compile.npu.plan.tasks import Buffer, Source, Task, Use
from npu_compile.support.units import Unit


class SharedConstants:
    def __init__(self, module: ir.Module, symbols: Globals) -> None:
        self.all = marks.SHARES_CONSTANTS in module.operation.attributes
        self.readers: Counter[Content] = Counter()
        self.contents: dict[ir.Value, Content] = {}
        large = symbols.find_large_constants()
        for op in walk(module, "memref.get_global") if large else ():
            if content := large.get(op.attributes["name"].value):
                self.contents[op.result] = content
                self.readers[content] += len(users(op.result, VIEWS))

    def where_they_lie(self, task: Task) -> Task:
        """Call it once the constants have their last values, as after packing 4-bit ones."""
        for use in task.reads if task.unit != Unit.DMA else ():
            data = None if use.buffer.repeats else use.buffer.data  # Only one tile of it is stored.
            if (
                data is not None
                and data.nbytes >= LARGE_CONSTANT
                and self._is_shared(task, use, data)
            ):
                parts = list(task.parts)
                nest = parts[use.part].nest.with_input(use.number, _laid_out(task, use, data))
                parts[use.part] = replace(parts[use.part], nest=nest)
                task = replace(task, parts=tuple(parts))
        return task

    def _is_shared(self, task: Task, use: Use, data: Bits) -> bool:
        """The parts of a stack of weights have one reader each."""
        buffer = use.buffer
        if self.all or use.access.elements(task.parts[use.part].nest.bounds) < buffer.size:
            return self.all
        source = self.contents.get(buffer.root)
        if source and self.readers[source] > 1:
            return True
        # An embedding reads 4-bit weights from a table of bytes, which packing makes again.
        return buffer.value is None and content_of(data) in self.readers


def _laid_out(task: Task, use: Use, data: Bits) -> Operand[Source]:
    """The array's columns want neighbouring weights, so a loop that is not reduced goes last."""
    access, bounds = use.access, task.parts[use.part].nest.bounds
    loops = sorted(access.moving(), key=lambda loop: -abs(access.strides[loop]))
    columns = [loop for loop in loops if loop not in task.reduced][-1:]
    is_dense = access.is_injective([n if step else 1 for n, step in zip(bounds, access.strides)])
    if task.unit == Unit.MATRIX and use.role == "in" and is_dense and columns != loops[-1:]:
        order = [*(n for n in range(len(bounds)) if n not in columns), *columns]
        turned = np.ascontiguousarray(gather(data, access, bounds).transpose(order))
        strides = Access.row_major(turned.shape).within(turned.shape).strides
        data, access = (
            turned.ravel(),
            Access(0, tuple(strides[order.index(n)] for n in sorted(order))),
        )
    return Operand(Buffer(use.buffer.element, data.size, shared=data), access)
