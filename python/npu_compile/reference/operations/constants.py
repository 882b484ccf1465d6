"""Constants, globals, and values that nothing has written."""

from collections.abc import Callable, Sequence

import numpy as np
from torch_mlir import ir

from npu_compile.dialects.base import error_at, source_location
from npu_compile.dialects.constants import constant_array
from npu_compile.dialects.elements import INDEX_BITS
from npu_compile.reference.buffers import Buffer
from npu_compile.reference.interpreter import Cause, Interpreter, Run
from npu_compile.reference.native import compiled_alone
from npu_compile.reference.operations.indices import mixed
from npu_compile.reference.operations.table import means
from npu_compile.reference.values import Integers, Value, dtype_of, element_of, index, vector_shape
from npu_compile.support.errors import CompileError

# NumPy reads these from MLIR by itself. Only the others need the compiler's reader.
_PLAIN = ("i8", "i16", "i32", "i64", "f16", "f32", "f64")


def _dense(op: ir.Operation, attribute: ir.Attribute) -> Value:
    kind = attribute.type
    try:
        plain = isinstance(attribute, ir.DenseElementsAttr) and str(kind.element_type) in _PLAIN
        values = np.asarray(attribute) if plain and all(kind.shape) else constant_array(attribute)
    except CompileError as error:
        raise error_at(op, error.message, error.remedy) from None
    return Value(Integers.of(kind).wrapped(values) if values.dtype.kind in "iub" else values)


@means("arith.constant", "index.constant", "index.bool.constant")
def _constant(interpreter: Interpreter, op: ir.Operation) -> Run:
    attribute, kind = op.attributes["value"], op.result.type
    if isinstance(kind, ir.IntegerType | ir.IndexType):
        value = Value(Integers.of(kind).wrapped(int(attribute.value)))
    elif dtype_of(kind).type is np.void:
        return compiled_alone(interpreter, op)
    elif isinstance(attribute, ir.FloatAttr):  # A Python float would lose the bits of a NaN.
        alone = ir.DenseElementsAttr.get_splat(ir.RankedTensorType.get([], kind), attribute)
        value = _dense(op, alone)
    else:
        value = _dense(op, attribute)
    return lambda: value


@means("index.sizeof")
def _index_width(_: Interpreter, __: ir.Operation) -> Run:
    return lambda: index(INDEX_BITS)


def unwritten(
    interpreter: Interpreter, op: ir.Operation, kind: ir.Type
) -> Callable[[Sequence[int]], Value]:
    cause = Cause("a read of an element that nothing wrote", source_location(op.location), True)
    zero = np.zeros((), dtype_of(element_of(kind)))
    return lambda shape: Value(np.broadcast_to(zero, shape), interpreter.undefined(True, cause))


@means("tensor.empty", "bufferization.alloc_tensor", "memref.alloc", "memref.alloca", "ub.poison")
def _empty(interpreter: Interpreter, op: ir.Operation) -> Run:
    kind = op.result.type
    if op.name == "bufferization.alloc_tensor" and op.opview.copy:
        return lambda original, *_: original
    make = unwritten(interpreter, op, kind)
    static = kind.shape if isinstance(kind, ir.ShapedType) else []
    if isinstance(kind, ir.MemRefType):
        inner = vector_shape(kind.element_type)
        return lambda *sizes: Buffer.holding(make(mixed(static, iter(sizes)) + inner))
    return lambda *sizes: make(mixed(static, iter(sizes)))


def _global(interpreter: Interpreter, op: ir.Operation, name: str) -> Callable[[], Buffer]:
    """It has the initial value, unless an earlier call has left another."""
    attributes = interpreter.symbols[name].attributes
    initial = next(
        (attributes[key] for key in ("initial_value", "value") if key in attributes), None
    )
    kind = attributes["type"].value
    given = None if initial is None or isinstance(initial, ir.UnitAttr) else _dense(op, initial)
    junk, shape = unwritten(interpreter, op, kind), kind.shape

    def buffer() -> Buffer:
        if name not in interpreter.globals:
            interpreter.globals[name] = Buffer.holding(given or junk(shape))
        return interpreter.globals[name]

    return buffer


@means("memref.get_global")
def _get_global(interpreter: Interpreter, op: ir.Operation) -> Run:
    return _global(interpreter, op, op.attributes["name"].value)


@means("ml_program.global_load", "ml_program.global_load_const", "ml_program.global_store")
def _program_global(interpreter: Interpreter, op: ir.Operation) -> Run:
    buffer = _global(interpreter, op, op.attributes["global"].value)
    if op.name.endswith("store"):
        return lambda value: interpreter.deliver(value, buffer())
    return lambda: buffer().read()
