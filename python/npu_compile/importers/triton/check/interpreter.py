"""Runs a launch in Triton's interpreter. It patches Triton, so call it in a child process only.

The interpreter is mended where it is known to differ from compiled Triton:

- bf16 is computed as integers, and conversions to it truncate;
- `maximum` and `minimum` always pass a NaN on, and a dot of int8 or f16 sums in that type;
- float arguments stay Python's doubles, and loop counters Python's integers;
- it has no libdevice, and it reads and writes any address.
"""

import sys
import traceback
from collections.abc import Callable, Sequence
from typing import Any

import ml_dtypes
import numpy as np
import triton.language as tl
from numpy.lib.stride_tricks import as_strided
from triton.language import core
from triton.language.extra import libdevice
from triton.language.extra.cuda import libdevice as cuda
from triton.runtime import interpreter
from triton.runtime.interpreter import TensorHandle
from triton.runtime.jit import JITFunction

from npu_compile.dialects.elements import Array
from npu_compile.importers.triton.arguments import (
    Argument,
    Call,
    Descriptor,
    Fixed,
    converted,
)
from npu_compile.importers.triton.check.library import library_function
from npu_compile.support.errors import CompileError, Location

_BUILDER, _SEMANTIC = interpreter.interpreter_builder, interpreter.interpreter_semantic
_MARGIN = 64  # An access just past one array must not land in the next.


class OutsideError(CompileError):
    """The kernel reaches outside its arrays."""


def interpret(call: Call, contents: Sequence[Array]) -> list[Array]:
    """The arrays after the launch."""
    memories, views = {}, []
    for array, given in zip(call.arrays, contents, strict=True):
        memories[array] = np.zeros(array.buffer.size + _MARGIN, given.dtype)[: array.buffer.size]
        strides = [stride * given.itemsize for stride in array.strides]
        views.append(as_strided(memories[array], given.shape, strides))
        views[-1][...] = given
    _mend(list(memories.values()))
    interpreter._patch_lang(interpret)  # It patches the modules that this file imports.
    _mend_language()
    arguments = {
        n: converted(x, lambda x: _argument(x, memories)) for n, x in call.arguments.items()
    }
    _BUILDER.set_grid_dim(*call.grid)
    with np.errstate(all="ignore"):
        for place in np.ndindex(*call.grid):
            _BUILDER.set_grid_idx(*place)
            call.kernel(**arguments)
    return [np.array(view) for view in views]


def _argument(each: Any, memories: dict[Argument, Array]) -> Any:
    if isinstance(each, Fixed):
        return (
            each.value
            if isinstance(each.value, tl.constexpr | bool | None)
            else tl.constexpr(each.value)
        )
    if isinstance(each, Argument):
        return _scalar(memories[each].ctypes.data, tl.str_to_ty(f"*{each.triton_type}", None))
    if isinstance(each, Descriptor):
        given = each.given
        shape = [_scalar(size, tl.int32) for size in given.shape]
        strides = [*(_scalar(n, tl.int64) for n in given.strides[:-1]), tl.constexpr(1)]
        block = [tl.constexpr(size) for size in given.block_shape]
        base = _argument(each.array, memories)
        return _SEMANTIC.make_tensor_descriptor(base, shape, strides, block, given.padding)
    return _scalar(each.value, tl.str_to_ty(each.triton_type, None))


def _scalar(value: Any, kind: Any) -> Any:
    return tl.tensor(TensorHandle(np.array([value]).astype(_dtype(kind)), kind), kind)


_PLAIN_DTYPE = interpreter._get_np_dtype


def _dtype(kind: Any) -> Any:
    return np.dtype(ml_dtypes.bfloat16) if kind.scalar == tl.bfloat16 else _PLAIN_DTYPE(kind)


def _cast(source: Any, kind: Any, rounding: Any = None) -> Any:
    data = source.data.astype(_dtype(kind))
    if "RTZ" in str(rounding):
        grew = abs(data.astype(float)) > abs(source.data.astype(float))
        data = np.where(grew, np.nextafter(data, np.zeros_like(data)), data)
    return TensorHandle(data, kind.scalar)


def _dot(a: Any, b: Any, first: Any, *_: Any) -> Any:
    wide = np.int64 if first.data.dtype.kind == "i" else np.float64
    total = a.data.astype(wide) @ b.data.astype(wide) + first.data.astype(wide)
    return TensorHandle(total.astype(first.data.dtype), first.dtype.scalar)


def _shift_right(a: Any, b: Any) -> Any:
    """The interpreter's own makes its operands signed for good."""
    signed = (x.data.view(f"i{x.data.itemsize}") for x in (a, b))
    return TensorHandle(np.right_shift(*signed).view(a.data.dtype), a.dtype.scalar)


def _external(_: str, __: str, symbol: str, operands: list[Any], kind: Any, ___: bool) -> Any:
    result = library_function(symbol, _dtype(kind))(*(each.data for each in operands))
    return TensorHandle(np.asarray(result).astype(_dtype(kind)), kind.scalar)


def _mend(memories: Sequence[Array]) -> None:
    def checked(name: str, mask_at: int | None) -> Callable[..., Any]:
        def access(*operands: Any, **keywords: Any) -> Any:
            pointer = next(each for each in operands if isinstance(each, TensorHandle))
            live = np.asarray(True if mask_at is None else operands[mask_at].data, bool)
            places = pointer.data[np.broadcast_to(live, pointer.data.shape)]
            spans = ((each.ctypes.data, each.ctypes.data + each.nbytes) for each in memories)
            if not np.any([(places >= low) & (places < end) for low, end in spans], 0).all():
                raise OutsideError(
                    "on the example inputs, this access is outside its array", _line()
                )
            return getattr(type(_BUILDER), name)(_BUILDER, *operands, **keywords)

        return access

    interpreter._get_np_dtype = _dtype
    interpreter.TensorDescHandle.validate = lambda _: None
    vars(_BUILDER).update(
        {f"create_{name}": checked(f"create_{name}", mask_at) for name, mask_at in _ACCESSES},
        options=interpreter.InterpreterOptions(sanitize_overflow=False, arch="sm90"),
        cast_impl=_cast,
        create_fp_to_fp=_cast,
        get_bf16=lambda value: _scalar(value, tl.bfloat16).handle,
        create_dot=_dot,
        create_ashr=_shift_right,
        create_maxnumf=lambda a, b: _BUILDER.binary_op(a, b, np.fmax),
        create_minnumf=lambda a, b: _BUILDER.binary_op(a, b, np.fmin),
        create_extern_elementwise=_external,
        create_print=lambda *_: None,
        create_assert=lambda *_: None,
        create_assume=lambda *_: None,
    )


_ACCESSES = (("masked_load", 1), ("masked_store", 2), ("atomic_rmw", 3), ("atomic_cas", None))


def _mend_language() -> None:
    """Functions that were imported by name before the patches get them too."""

    def run(function: Any, *arguments: Any, **keywords: Any) -> Any:
        if function.fn not in rewritten:
            scope = function.fn.__globals__
            scope.update(function.get_capture_scope())
            for name, value in list(scope.items()):
                if getattr(value, "__module__", None) == libdevice.__name__:
                    scope[name] = getattr(cuda, value.__name__)
                elif callable(value) and core.is_builtin(value):
                    scope[name] = _given_semantic(value)
            scope["range"] = _counting
            rewritten[function.fn] = interpreter.FunctionRewriter(function.fn).rewrite_ast()
        return rewritten[function.fn](*arguments, **keywords)

    rewritten: dict[Any, Any] = {}
    JITFunction.__call__ = run
    tl.range = _counting
    for name, function in list(vars(cuda).items()):
        if callable(function) and core.is_builtin(function):
            setattr(libdevice, name, _given_semantic(function))
            setattr(cuda, name, _given_semantic(function))
    for name, function in list(vars(tl.tensor).items()):
        if isinstance(function, JITFunction):  # Only a plain function becomes a method.
            setattr(tl.tensor, name, lambda *a, f=function, **k: f(*a, **k))


def _given_semantic(function: Any) -> Any:
    return lambda *arguments, **keywords: function(
        *arguments, **keywords | {"_semantic": _SEMANTIC}
    )


def _counting(*bounds: Any, step: Any = None, **_: Any) -> Any:
    bounds = (*bounds[:3], step) if step is not None else bounds[:3]
    is_wide = any(getattr(each, "dtype", None) == tl.int64 for each in bounds)
    return (_scalar(n, tl.int64 if is_wide else tl.int32) for n in range(*bounds))


def _line() -> Location | None:
    """The innermost line of a kernel that is running."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    frame = next((f for f in frames if f.f_globals.get("range") is _counting), None)
    return Location(frame.f_code.co_filename, frame.f_lineno, 1) if frame else None
