"""Imports one launch, in the fastest form that Triton's interpreter agrees with."""

import logging
import sys
from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import Any

import numpy as np
from torch_mlir import ir

from npu_compile.dialects.base import source_location, walk
from npu_compile.importers.network import float_limits
from npu_compile.importers.triton.arguments import Argument, Call, Descriptor, Number
from npu_compile.importers.triton.binding import bind, location_of
from npu_compile.importers.triton.check.compare import check
from npu_compile.importers.triton.emit.function import Emitted, emit
from npu_compile.importers.triton.graph.arithmetic import dtype_of
from npu_compile.importers.triton.graph.nodes import both, constant
from npu_compile.importers.triton.graph.tables import TooLargeError
from npu_compile.importers.triton.trace.kernel import trace
from npu_compile.importers.triton.trace.loops import Form
from npu_compile.importers.triton.trace.pointers import Pointer, Value
from npu_compile.importers.triton.ttir import kernel_of, place_of, read_ttir
from npu_compile.support.errors import CompileError, internal_error

_LOG = logging.getLogger(__name__)
_PYTHON_FRAMES = 20_000  # A node's operands are found by recursion, and loops may be unrolled.


def import_launch(kernel: Any, grid: Any, inputs: Mapping[str, Any]) -> ir.Module:
    call = bind(kernel, grid, inputs)
    ttir, where = read_ttir(call), location_of(call.kernel)
    sys.setrecursionlimit(max(usual := sys.getrecursionlimit(), _PYTHON_FRAMES))
    try:
        with place_of(function := kernel_of(ttir)):
            emitted = _checked(call, function)
    finally:
        sys.setrecursionlimit(usual)
    for place, text in emitted.warnings:
        _LOG.warning("%s: %s", source_location(place) or where, text)
    for a, b in combinations(call.arrays, 2):
        if {a, b} & {*emitted.written} and np.shares_memory(a.example, b.example):
            text = "share memory in the example, but the model keeps them apart"
            _LOG.warning("%s: '%s' and '%s' %s", where, a.name, b.name, text)
    return emitted.module


def _checked(call: Call, function: ir.Operation) -> Emitted:
    where = location_of(call.kernel)
    why, problem = "", "this kernel's blocks are too large to analyse"
    for least in (Form.RAISED, Form.COUNTED):
        try:
            effects = trace(function, list(_values(call, function)), call.grid, least, why)
            emitted = emit(call.kernel.__name__, call.arrays, effects)
        except TooLargeError:
            why = "the grid is too large to analyse"
            continue
        except Exception as error:
            if isinstance(error, CompileError):
                raise
            if least == Form.COUNTED:
                raise internal_error(error) from error
            why = f"the analysis fails with {type(error).__name__}, which is a bug in npu-compile"
            continue
        if not emitted.written:
            raise CompileError("this launch writes no array", where, "check its grid and its masks")
        verdict = check(call, emitted, _coarsest(function))
        if verdict.unchecked:
            text = (
                f"the import is not checked, since Triton's interpreter fails: {verdict.unchecked}"
            )
            emitted.warnings.append((ir.Location.current, text))
        if verdict.difference is None:
            return emitted
        why = "with all programs at once, the result is not that of Triton's interpreter"
        problem = f"the import differs from Triton's interpreter: {verdict.difference}"
    remedy = "unless the result depends on the order of a sum or a race, please report this"
    raise CompileError(problem, where, remedy)


def _values(call: Call, function: ir.Operation) -> Iterator[Value]:
    """A descriptor has become its base, shape, strides and two flags, and then more of the same."""
    flat: list[Any] = []
    for _, each in call.leaves():
        if isinstance(each, Descriptor):
            given, layout = each.given, [*each.given.shape, *each.given.strides]
            flat += [each.array, *layout, given.padding == "nan", given.round_f32_to_tf32, *layout]
        elif isinstance(each, Argument | Number):
            flat.append(each if isinstance(each, Argument) else each.value)
    for each, value in zip(flat, function.regions[0].blocks[0].arguments, strict=True):
        if isinstance(each, Argument):
            yield Pointer({each.buffer: both()}, constant(0))
        else:
            yield constant(each, str(value.type))


def _coarsest(function: ir.Operation) -> float:
    types = {result.type for op in walk(function.parent) for result in op.results}
    names = {str(each.element_type if isinstance(each, ir.ShapedType) else each) for each in types}
    floats = [name for name in names if name in ("f16", "bf16", "f32", "f64")]
    return max((float(float_limits(dtype_of(name)).eps) for name in floats), default=0)
