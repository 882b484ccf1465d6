"""Gives the source program's answer for some inputs."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import ml_dtypes
import numpy as np
from torch_mlir import ir

from npu_compile.dialects.base import context, entry_function, walk
from npu_compile.dialects.elements import Array
from npu_compile.lowering.signature import Port, Signature
from npu_compile.reference.buffers import Buffer, contents
from npu_compile.reference.interpreter import Cause, Interpreter, UndefinedError
from npu_compile.reference.operations import meaning
from npu_compile.reference.values import FLOATS, LOOSE, UNDEFINED, Integers, Value, any_of
from npu_compile.support.errors import AGAIN, CompileError, Location

_PYTHON_FRAMES = 6_000  # These are a thousand of the source's calls, and fit in an 8 MiB stack.
_NOISE = 0x5B


@dataclass(frozen=True)
class HostState:
    """What earlier calls have left in the mutable globals. No call changes it."""

    globals: Mapping[str, Buffer] = field(default_factory=dict)
    causes: Mapping[Cause, int] = field(default_factory=dict)  # Their doubts have these bits.


@dataclass(frozen=True)
class Expected:
    """Each list has an array for each output, with one entry for each of its elements."""

    outputs: list[Array]
    undefined: list[Array]  # The source lets these elements be anything.
    tolerances: list[Array]  # They are relative, and 0 where every bit must agree.
    cause: Cause | None  # This is why some of the elements are undefined.
    state: HostState = HostState()  # The next call would start from this.


class Reference:
    def __init__(self, source: Path, signature: Signature, fast_math: bool = False) -> None:
        """With `fast_math`, every float sum and product counts as one that may be reordered."""
        self.signature = signature
        self.state = HostState()  # Each call starts from this.
        with context() as self._context:
            try:
                self._module = ir.Module.parse(source.read_bytes())
            except ir.MLIRError:
                raise CompileError("this file is damaged", Location(str(source)), AGAIN) from None
            entry, self._lasting = entry_function(self._module), _mutable_globals(self._module)
            self._interpreter = Interpreter(self._module, meaning, fast_math)
            self._entry = self._interpreter.function(entry.attributes["sym_name"].value)
            kinds = entry.attributes["function_type"].value.inputs
            self._in_memory = [isinstance(kind, ir.MemRefType) for kind in kinds]

    def evaluate(self, inputs: Sequence[Array], most_steps: int | None = None) -> Expected:
        """`most_steps` bounds each loop whose length depends on the data."""
        values, ports = self._call(inputs, most_steps), self.signature.outputs.values()
        doubts = [np.asarray(value.doubts, np.uint32) for value in values]
        met = any_of([0, *(any_of(value.doubts) for value in values if value.data.size)])
        causes = [cause for cause, bit in self._interpreter.causes.items() if bit & met]
        left = {n: each for n, each in self._interpreter.globals.items() if n in self._lasting}
        return Expected(
            [_as_output(value, port) for value, port in zip(values, ports, strict=True)],
            [np.broadcast_to(d & UNDEFINED != 0, port.shape) for d, port in zip(doubts, ports)],
            [np.broadcast_to(_tolerance(d, port), port.shape) for d, port in zip(doubts, ports)],
            min(causes, key=lambda cause: cause.unwritten, default=None),
            HostState({**self.state.globals, **left}, self._interpreter.causes),
        )

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        """Only the outputs, with noise wherever they are undefined."""
        expected = self.evaluate(inputs)
        for output, undefined in zip(expected.outputs, expected.undefined, strict=True):
            noise = np.full(output.itemsize, 1 if output.dtype == bool else _NOISE, np.uint8)
            output[undefined] = noise.view(output.dtype)
        return expected.outputs

    def _call(self, inputs: Sequence[Array], most_steps: int | None) -> list[Value]:
        given = map(_as_input, inputs, self.signature.arguments)
        arguments = [Buffer.holding(x) if held else x for x, held in zip(given, self._in_memory)]
        self._interpreter.reset(most_steps)
        self._interpreter.causes |= self.state.causes
        for name in self.state.globals.keys() & self._lasting:
            kept = self.state.globals[name]
            copy = replace(kept, data=kept.data.copy(), doubts=np.copy(kept.doubts))
            self._interpreter.globals[name] = copy
        sys.setrecursionlimit(max(usual := sys.getrecursionlimit(), _PYTHON_FRAMES))
        try:
            with self._context, np.errstate(all="ignore"):
                results = self._entry(*arguments)
        except RecursionError:
            message = "on these inputs, the source program's calls go too deep for the host"
            raise UndefinedError(message, remedy="look for a recursion without an end") from None
        finally:
            sys.setrecursionlimit(usual)
        ports = dict(zip(self.signature.ports, [*arguments, *results], strict=True))
        return [contents(ports[name]) for name in self.signature.outputs]


def _mutable_globals(module: ir.Module) -> set[str]:
    return {
        op.attributes["sym_name"].value
        for op in walk(module, "memref.global", "ml_program.global")
        if "is_mutable" in op.attributes
        or (op.name == "memref.global" and "constant" not in op.attributes)
    }


def _integers(port: Port) -> Integers:
    return Integers(64 if port.element.name == "index" else port.element.bits)


def _as_input(array: Array, port: Port) -> Value:
    if port.element.is_integer:
        return Value(_integers(port).wrapped(np.reshape(array, port.shape)))
    return Value(np.asarray(array, port.element.dtype).reshape(port.shape))


def _as_output(value: Value, port: Port) -> Array:
    dtype = port.element.dtype
    data = _integers(port).signed(value.data) if dtype.kind == "i" else value.data
    return np.array(data, dtype, order="C").reshape(port.shape)


def _tolerance(doubts: Array, port: Port) -> Array:
    """Half the digits of the narrowest format that an element's doubts name must agree."""
    tolerance = np.zeros(np.shape(doubts))
    for name, bit in () if port.element.is_integer else LOOSE.items():
        step = float(ml_dtypes.finfo(FLOATS[name]).eps)  # type: ignore[no-untyped-call]
        tolerance = np.maximum(tolerance, (doubts & bit != 0) * step**0.5)
    return tolerance


def differing(a: Array, b: Array) -> Array:
    """Where the bits differ. Any NaN stands for any other."""
    if a.dtype.kind == "c":
        return np.asarray(differing(a.real, b.real) | differing(a.imag, b.imag))
    bits = f"u{a.itemsize}"
    with np.errstate(invalid="ignore"):
        return np.asarray((a.view(bits) != b.view(bits)) & ~(np.isnan(a) & np.isnan(b)))
