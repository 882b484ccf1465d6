"""The function of a launch: it takes all arrays, and returns those that the kernel writes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from torch_mlir import ir
from torch_mlir.dialects import func

from npu_compile.dialects import marks
from npu_compile.importers.lower.tensors import reshaped
from npu_compile.importers.triton.arguments import Argument
from npu_compile.importers.triton.emit.effects import Performer
from npu_compile.importers.triton.emit.reductions import fix_orders
from npu_compile.importers.triton.emit.values import Scope, Shared
from npu_compile.importers.triton.emit.views import Generics, View, empty, flat
from npu_compile.importers.triton.graph.effects import (
    Buffer,
    Effect,
    Load,
    Loop,
    Store,
    all_of,
    written_by,
)
from npu_compile.importers.triton.graph.tables import Axis, axes_of
from npu_compile.kernel.operations import RETYPE


@dataclass(frozen=True)
class Emitted:
    module: ir.Module
    written: list[Argument]
    warnings: list[tuple[ir.Location, str]]


def emit(name: str, arrays: Sequence[Argument], effects: Sequence[Effect]) -> Emitted:
    module, changed = ir.Module.create(), written_by(effects)
    written = [each for each in arrays if each.buffer in changed]
    with ir.InsertionPoint(module.body):
        function = func.FuncOp(name, tuple(list(map(_port, each)) for each in (arrays, written)))
        function.attributes[marks.ENTRY] = ir.UnitAttr.get()
        results = [ir.StringAttr.get(each.name) for each in written]
        function.attributes[marks.RESULT_NAMES] = ir.ArrayAttr.get(results)
        names = [ir.Location.name(each.name, ir.Location.current) for each in arrays]
        block = function.add_entry_block(names)
    with ir.InsertionPoint(block):
        scope, memory = Scope(Shared()), {}
        for array, value in zip(arrays, block.arguments):
            buffer = array.buffer
            if _is_overwritten(buffer, effects):
                memory[buffer] = empty(buffer.size, buffer.type)
            else:
                memory[buffer] = _memory(scope.generics, array, value)
        Performer(scope, memory).perform(effects)
        func.ReturnOp([_result(scope.generics, each, memory[each.buffer]) for each in written])
    fix_orders(function.operation)
    return Emitted(module, written, list(scope.shared.warnings))


def _port(array: Argument) -> ir.Type:
    return ir.RankedTensorType.get(list(array.example.shape), ir.Type.parse(array.element))


def _layout(array: Argument, memory: ir.Value) -> tuple[list[Axis], View]:
    """Loops over the array's dimensions, and where its elements lie in its memory."""
    loops = [Axis.new(size) for size in array.example.shape]
    pairs = zip(loops, array.strides)
    digits = tuple((loop, ((loop.size, stride),)) for loop, stride in pairs if stride)
    return loops, View(memory, array.buffer.type, 0, digits)


def _memory(generics: Generics, array: Argument, value: ir.Value) -> ir.Value:
    buffer = array.buffer
    loops, places = _layout(array, empty(buffer.size, buffer.type))
    view = View.dense(flat(value), loops)
    view = replace(view, digits=tuple(each for each in view.digits if each[0] in places.loops))
    if view.type != buffer.type:
        view = generics.cast("arith.extui" if view.type == "i1" else RETYPE, view, buffer.type)
    if array.example.flags.c_contiguous:
        return generics.spread(view, loops)
    zeros = generics.spread(View.constant(0, buffer.type), [Axis.new(buffer.size)])
    has_gaps = buffer.size > array.example.size
    return generics.copy(view, replace(places, source=zeros) if has_gaps else places)


def _result(generics: Generics, array: Argument, memory: ir.Value) -> ir.Value:
    loops, view = _layout(array, memory)
    if array.element == "i1":
        view = generics.cast("arith.trunci", view, "i1")
    elif array.element != view.type:
        view = generics.cast(RETYPE, view, array.element)
    return reshaped(generics.spread(view, loops), array.example.shape)


def _is_overwritten(buffer: Buffer, effects: Sequence[Effect]) -> bool:
    """Whether nothing of an array's old contents is read, or is left in the end."""
    if any(isinstance(each, Load) and each.memory is buffer for each in all_of(effects)):
        return False
    reached, waiting = np.zeros(buffer.size, bool), list(effects)
    for effect in waiting:
        if isinstance(effect, Loop) and effect.runs:
            waiting += effect.body
        elif isinstance(effect, Store) and effect.buffer is buffer and not effect.address.terms:
            axes = axes_of([effect.address.table, effect.live])
            reached[effect.address.table.spread(axes)[effect.live.spread(axes)]] = True
    return bool(reached.all())
