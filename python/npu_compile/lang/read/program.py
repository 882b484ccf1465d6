"""Reads a kernel that is the entry of a compile."""

from typing import Any

from npu_compile.lang.kernel import Kernel
from npu_compile.lang.loops import arithmetic
from npu_compile.lang.loops.assignments import Program
from npu_compile.lang.loops.expressions import Argument, Buffer, Place
from npu_compile.lang.loops.tidy import tidied
from npu_compile.lang.read.bounds import loop_over
from npu_compile.lang.read.calls import Range
from npu_compile.lang.read.expressions import is_number, number
from npu_compile.lang.read.statements import Reader
from npu_compile.lang.read.trace import Kind, Trace, unbounded
from npu_compile.lang.types import ArrayType, Scalar, boolean, f32, f64, i32, i64
from npu_compile.support.errors import CompileError

MOST_READINGS = 8
_PYTHONS = {int: i32, float: f32, bool: boolean}


def read_program(kernel: Kernel) -> Program:
    """A loop may read a variable before the line that shows its type, so it may take readings."""
    kinds: dict[int, Kind] = {}
    for _ in range(MOST_READINGS):
        trace = Trace(kinds, kernel.place(kernel.tree))
        try:
            program = _read(kernel, trace)
            if not (unsettled := trace.unsettled()):
                trace.check_types()
                return tidied(program)
        except RecursionError:
            remedy = "write a loop in place of a long formula"
            raise CompileError("an expression is too deep", trace.location, remedy) from None
        kinds = kinds | unsettled
    raise unbounded(trace.carried[min(unsettled)])


def _read(kernel: Kernel, trace: Trace) -> Program:
    reader, location = Reader(kernel, trace), trace.location
    with reader.at(kernel.tree):
        arguments = {name: _argument(kernel, name) for name in kernel.signature.parameters}
        values = {
            name: Place(each) if isinstance(each, Buffer) else arithmetic.cast(each, each.type)
            for name, each in arguments.items()
        }
        returned = reader.call(values)
        parts = returned if isinstance(returned, tuple) else () if returned is None else (returned,)
        results = [_result(reader, part) for part in parts]
        written = {each.target.buffer for each in trace.assignments}.difference(results)
        results += [a for a in arguments.values() if isinstance(a, Buffer) and a in written]
        if not results:
            raise CompileError(f"{kernel.name} returns nothing, and writes none of its arguments")
    return Program(
        kernel.name, location, tuple(arguments.values()), tuple(trace.assignments), tuple(results)
    )


def _argument(kernel: Kernel, name: str) -> Buffer | Argument:
    kind = kernel.types.get(name)
    kind = _PYTHONS.get(kind, kind) if isinstance(kind, type) else kind
    if isinstance(kind, ArrayType):
        return Buffer(name, kind.element, kind.shape)
    if not isinstance(kind, Scalar):
        raise CompileError(f"'{name}' has no type", remedy=f"write {name}: f32[64, 64], or i32")
    return Argument(kind, (0, 1) if kind is boolean else None, name)


def _result(reader: Reader, value: Any) -> Buffer:
    trace = reader.trace
    if isinstance(value, Place) and not value.subscripts:
        return value.buffer
    if isinstance(value, Place):
        return _copied(reader, value, Place(Buffer("result", value.buffer.element, value.shape)))
    if not is_number(value):
        raise CompileError(f"a kernel returns arrays and numbers, not a {type(value).__name__}")
    kind = number(value).type
    if declared := reader.kernel.types.get("return"):
        kind = declared if isinstance(declared, Scalar) else kind
    if kind.weak and kind is not boolean:
        kind = f64 if kind.kind == "f" else i32 if kind.bits == 32 else i64
    buffer = Buffer("result", kind, ())
    trace.store(Place(buffer), number(value))
    return buffer


def _copied(reader: Reader, source: Place, target: Place) -> Buffer:
    if not target.shape:
        reader.trace.store(target, reader.element(source))
        return target.buffer
    with loop_over(reader.trace, "", Range(0, target.shape[0])) as index:
        return _copied(reader, reader.indexed(source, index), reader.indexed(target, index))
