"""Does what a launch does before it compiles: it settles the tuning, the arguments and the grid."""

import operator
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np
from triton.backends.nvidia.compiler import CUDAOptions
from triton.runtime.autotuner import Autotuner, Heuristics
from triton.runtime.interpreter import InterpretedFunction
from triton.runtime.jit import JITFunction, get_jit_fn_file_line

from npu_compile.importers.triton.arguments import Bound, Call, Fixed, bound
from npu_compile.support.errors import CompileError, Location, did_you_mean

_OPTIONS = {each.name for each in fields(CUDAOptions)}  # These only matter on a GPU.


def location_of(kernel: Any) -> Location:
    file, line = get_jit_fn_file_line(kernel)
    return Location(file, line, 1)


def bind(kernel: Any, grid: Any, inputs: Mapping[str, Any]) -> Call:
    """Of an autotuner's configurations, it takes the first that agrees with the inputs."""
    values, wrappers = dict(inputs), []
    while isinstance(kernel, Autotuner | Heuristics):
        wrappers.append(kernel)
        kernel = kernel.fn
    if isinstance(kernel, InterpretedFunction):
        raise CompileError(
            "this kernel was made for the interpreter", remedy="unset TRITON_INTERPRET"
        )
    if not isinstance(kernel, JITFunction):
        raise CompileError(f"cannot launch a {type(kernel).__name__}", remedy="use @triton.jit")
    try:
        for wrapper in wrappers:
            if isinstance(wrapper, Autotuner):
                _tune(wrapper, values)
            else:
                for name, heuristic in wrapper.values.items():
                    values[name] = _called(f"the heuristic for '{name}'", heuristic, _seen(values))
        return _call(kernel, grid, values)
    except CompileError as error:
        error.location = error.location or location_of(kernel)
        raise


def _tune(tuner: Any, values: dict[str, Any]) -> None:
    tuner.nargs = _seen(values)
    configs = _called("the pruning of configurations", tuner.prune_configs, {})
    tuner.nargs = None
    agree = (c for c in configs if all(values.get(k, v) == v for k, v in c.kwargs.items()))
    config = next(agree, configs[0])
    values.update(config.all_kwargs() | values)
    if config.pre_hook:  # It may set a descriptor's blocks.
        _called("the configuration's pre_hook", config.pre_hook, _seen(values))


def _call(kernel: Any, grid: Any, values: dict[str, Any]) -> Call:
    for name in values.keys() - {*kernel.arg_names, *_OPTIONS}:
        remedy = did_you_mean(name, kernel.arg_names) or f"it has {', '.join(kernel.arg_names)}"
        raise CompileError(f"{kernel.__name__} has no argument '{name}'", remedy=remedy)
    values = {each.name: each.default for each in kernel.params if each.has_default} | values
    if missing := [name for name in kernel.arg_names if name not in values]:
        message = f"{kernel.__name__} needs a value for {', '.join(map(repr, missing))}"
        raise CompileError(message, remedy="add it to the inputs")
    arguments: dict[str, Bound] = {}
    for each in kernel.params:
        value = values[each.name]
        if each.is_constexpr:
            arguments[each.name] = Fixed(value.item() if isinstance(value, np.generic) else value)
        else:
            kind = "" if each.annotation_type.startswith("*") else each.annotation_type
            arguments[each.name] = bound(each.name, value, kind)
    sizes = _called("the grid", grid, _seen(values)) if callable(grid) else grid
    return Call(kernel, _grid(sizes), arguments)


def _grid(given: Any) -> tuple[int, ...]:
    try:
        sizes = [operator.index(size) for size in given]
    except TypeError:
        sizes = []
    if not 1 <= len(sizes) <= 3 or not all(0 < size < 2**31 for size in sizes):
        remedy = "give one to three positive integers, as in grid=(4,), or a function of the inputs"
        raise CompileError(f"the grid cannot be {given!r}", remedy=remedy)
    return (*sizes, 1, 1)[:3]


def _called(what: str, function: Any, argument: Any) -> Any:
    try:
        return function(argument)
    except Exception as error:
        code = getattr(function, "__code__", None)
        where = Location(code.co_filename, code.co_firstlineno, 1) if code else None
        raise CompileError(f"{what} failed: {type(error).__name__}: {error}", where) from None


class _Tensor(np.ndarray[Any, Any]):
    """Heuristics are written for PyTorch's tensors, so an array answers their usual questions."""

    def stride(self, dimension: int | None = None) -> Any:
        strides = tuple(each // self.itemsize for each in self.strides)
        return strides if dimension is None else strides[dimension]

    def numel(self) -> int:
        return self.size

    def element_size(self) -> int:
        return self.itemsize

    def is_contiguous(self) -> bool:
        return self.flags.c_contiguous


def _seen(values: Mapping[str, Any]) -> dict[str, Any]:
    return {k: v.view(_Tensor) if isinstance(v, np.ndarray) else v for k, v in values.items()}
