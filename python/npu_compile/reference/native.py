"""Compiles one operation alone, and runs it on each element of arrays.

This is the only place where the host uses the compiler. It serves the operations whose bits MLIR
leaves open, so that only our lowering defines them: the math functions, complex arithmetic and
vector reductions. It also serves what NumPy lacks, such as f128. Tests hold the math functions
against mpmath.
"""

import ctypes
from collections.abc import Callable, Sequence
from functools import cache
from math import prod

import numpy as np
from torch_mlir import ir
from torch_mlir.dialects import arith, func, memref, scf, vector
from torch_mlir.execution_engine import ExecutionEngine

from npu_compile.dialects.base import error_at, walk
from npu_compile.lowering.codegen.lower import lower_loops, lower_to_loops
from npu_compile.lowering.codegen.numerics import LIBRARY_PREFIX
from npu_compile.reference.interpreter import Interpreter, Run
from npu_compile.reference.processor import pin_to_baseline
from npu_compile.reference.values import (
    Data,
    Integers,
    Value,
    any_of,
    bytes_for,
    dtype_of,
    element_of,
)
from npu_compile.support.errors import CompileError
from npu_compile.toolchain import elf, libraries

ENTRY = "alone"
_ANY_LENGTH = 1 << 40
_FOR_THE_CORE = ("llvm.inline_asm", "llvm.call_intrinsic")  # LLVM would end the process.
_WIDE_FLOATS = ("f80", "f128")  # The bindings have no class for these, so only their names tell.

# It takes the operands of one element's operation, builds the operation, and returns its results.
Build = Callable[[Sequence[ir.Value]], Sequence[ir.Value]]

_COMPILED: dict[str, "_Loop"] = {}  # Most programs use the same few functions again and again.


def without_meaning(op: ir.Operation) -> CompileError:
    remedy = "write it with linalg, scf, arith and math operations"
    return error_at(op, f"the host cannot run '{op.name}', so it cannot check a run", remedy)


def compiled_alone(interpreter: Interpreter, op: ir.Operation) -> Run:
    inner = {value for each in walk(op)[1:] for value in each.results}
    captured = [v for each in walk(op)[1:] for v in each.operands if v not in inner]
    operands, slots = [*op.operands, *captured], [interpreter.slot(value) for value in captured]
    shaped = any(isinstance(v.type, ir.ShapedType) for v in (*operands, *op.results))
    on_vectors = shaped and op.name.startswith(("vector.", "llvm."))
    kinds, results = (
        [value.type if on_vectors else element_of(value.type) for value in values]
        for values in (operands, op.results)
    )
    plain = (k.element_type if isinstance(k, ir.VectorType) else k for k in (*kinds, *results))
    elementwise = op.name.startswith(("arith.", "math.", "complex."))
    if (
        not results
        or op.name in _FOR_THE_CORE
        or not all(map(_is_number, plain))
        or (shaped and not (elementwise or on_vectors))
    ):
        raise without_meaning(op)

    def build(arguments: Sequence[ir.Value]) -> Sequence[ir.Value]:
        twin, given = op.clone(ir.InsertionPoint.current).operation, iter(arguments)
        made = {value for each in walk(twin)[1:] for value in each.results}
        for each in walk(twin):
            for number, value in enumerate(each.operands):
                if value not in made:
                    each.operands[number] = next(given)
        for result, kind in zip(twin.results, results, strict=True):
            result.set_type(kind)
        return list(twin.results)

    loop = _compiled(kinds, results, build)

    def run(*given: Value) -> list[Value]:
        values = [*given, *(interpreter.frame[slot] for slot in slots)]
        doubts = 0
        for each in values:
            doubts = doubts | (any_of(each.doubts) if on_vectors else each.doubts)
        return [Value(data, doubts) for data in loop(*(each.data for each in values))]

    return run


def _is_number(kind: ir.Type) -> bool:
    numbers = ir.IntegerType | ir.IndexType | ir.FloatType | ir.ComplexType
    return isinstance(kind, numbers) or str(kind) in _WIDE_FLOATS


def compiled_function(name: str, kind: ir.Type) -> Callable[[Data], Data]:
    loop = _compiled([kind], [kind], lambda x: ir.Operation.create(name, [kind], x).results)
    return lambda x: loop(x)[0]


def _compiled(kinds: Sequence[ir.Type], results: Sequence[ir.Type], build: Build) -> "_Loop":
    module = loop_module(kinds, results, build)
    if (text := str(module)) not in _COMPILED:
        _COMPILED[text] = _Loop(module, list(map(_Array, kinds)), list(map(_Array, results)))
    return _COMPILED[text]


def loop_module(kinds: Sequence[ir.Type], results: Sequence[ir.Type], build: Build) -> ir.Module:
    """A function of a count and one flat buffer for each operand and result."""
    module, size = ir.Module.create(), ir.IndexType.get()
    buffers = [ir.MemRefType.get([_ANY_LENGTH], element_of(k)) for k in (*kinds, *results)]
    with ir.InsertionPoint(module.body):
        function = func.FuncOp(ENTRY, ([size, *buffers], []))
        function.attributes["llvm.bareptr"] = ir.UnitAttr.get()
    with ir.InsertionPoint(function.add_entry_block()):
        count, *arrays = function.arguments
        loop = scf.ForOp(arith.constant(size, 0), count, arith.constant(size, 1))
        func.ReturnOp([])

    def places(kind: ir.Type) -> list[list[ir.Value]]:
        """A vector's operation runs once, and its elements fill the buffer."""
        if isinstance(kind, ir.VectorType):
            return [[arith.constant(size, n)] for n in range(prod(kind.shape))]
        return [[loop.induction_variable]]

    with ir.InsertionPoint(loop.body):
        operands = []
        for kind, array in zip(kinds, arrays):
            parts = [memref.load(array, at) for at in places(kind)]
            is_vector = isinstance(kind, ir.VectorType)
            operands.append(vector.from_elements(kind, parts) if is_vector else parts[0])
        for result, array in zip(build(operands), arrays[len(kinds) :], strict=True):
            parts = [result]
            if isinstance(result.type, ir.VectorType):
                parts = [vector.extract(result, [], at) for at in np.ndindex(*result.type.shape)]
            for part, at in zip(parts, places(result.type), strict=True):
                memref.store(part, array, at)
        scf.yield_([])
    return module


def lower_for_host(module: ir.Module) -> None:
    lower_to_loops(module)
    lower_loops(module)
    pin_to_baseline(module, ENTRY)


class _Array:
    """How the elements of one operand or result lie in memory."""

    def __init__(self, kind: ir.Type) -> None:
        self.shape = tuple(kind.shape) if isinstance(kind, ir.VectorType) else None
        is_integer = isinstance(element_of(kind), ir.IntegerType)
        self.integers, self.dtype = Integers.of(kind) if is_integer else None, dtype_of(kind)
        self.wide = bytes_for(element_of(kind).width) if self.dtype.hasobject else 0

    def filled(self, data: Data, lanes: tuple[int, ...]) -> Data:
        flat = np.broadcast_to(data, lanes if self.shape is None else self.shape).flatten()
        if self.wide:
            return np.array([x.to_bytes(self.wide, "little") for x in flat], f"V{self.wide}")
        return flat

    def empty(self, lanes: tuple[int, ...]) -> Data:
        dtype = f"V{self.wide}" if self.wide else self.dtype
        return np.zeros(lanes if self.shape is None else self.shape, dtype)

    def contents(self, array: Data) -> Data:
        if self.wide:
            numbers = [int.from_bytes(bytes(x), "little") for x in array.flat]
            array = np.array(numbers, object).reshape(array.shape)
        return self.integers.wrapped(array) if self.integers else array


class _Loop:
    def __init__(self, module: ir.Module, operands: list[_Array], results: list[_Array]) -> None:
        self.operands, self.results = operands, results
        lower_for_host(module)
        self.engine = ExecutionEngine(module, opt_level=0)
        for name, address in library_symbols(module).items():
            self.engine.raw_register_runtime(name, ctypes.c_void_p(address))
        self.entry = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(self.engine.raw_lookup(ENTRY))

    def __call__(self, *operands: Data) -> list[Data]:
        pairs = list(zip(self.operands, operands, strict=True))
        lanes = np.broadcast_shapes(*(np.shape(x) for each, x in pairs if each.shape is None))
        given = [each.filled(data, lanes) for each, data in pairs]
        made = [each.empty(lanes) for each in self.results]
        arguments = np.array([prod(lanes), *(each.ctypes.data for each in given + made)], np.uintp)
        # The JIT takes the address of each argument.
        addresses = arguments.ctypes.data + 8 * np.arange(len(arguments), dtype=np.uintp)
        self.entry(addresses.ctypes.data)
        return [each.contents(array) for each, array in zip(self.results, made, strict=True)]


def library_symbols(module: ir.Module) -> dict[str, int]:
    names = [op.attributes["sym_name"].value for op in walk(module, "llvm.func")]
    names = [name for name in names if name.startswith(LIBRARY_PREFIX)]
    if any(_needs_builtins(value.type) for op in walk(module) for value in op.results):
        names += _missing_builtins()
    if not names:
        return {}
    library = ctypes.CDLL(str(libraries.host_library()))
    return {name: ctypes.cast(library[name], ctypes.c_void_p).value or 0 for name in names}


@cache
def _missing_builtins() -> list[str]:
    offered, own = elf.symbols(libraries.host_library()), ctypes.CDLL(None)
    builtins = [name for name, at in offered.items() if at and name.startswith("__")]
    return [name for name in builtins if not hasattr(own, name)]


def _needs_builtins(kind: ir.Type) -> bool:
    """Whether the host may lack instructions for it."""
    element = element_of(kind)
    is_wide = isinstance(element, ir.IntegerType) and element.width > 64
    return is_wide or str(element) in ("f16", "bf16", *_WIDE_FLOATS)
