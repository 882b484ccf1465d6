"""A Triton kernel with its grid and its arguments. This file does not load Triton."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from torch_mlir import ir

from npu_compile.support import progress
from npu_compile.support.errors import CompileError

Grid = Sequence[int] | Callable[[dict[str, Any]], Sequence[int]]


@dataclass(frozen=True, eq=False)
class Launch:
    """What `kernel[grid](**inputs)` would run.

    The arrays are examples, of which the shapes, strides and types count. All else is fixed.
    """

    kernel: Any
    grid: Grid | None
    inputs: Mapping[str, Any]

    def build_module(self) -> ir.Module:
        if not is_kernel(self.kernel):
            message = f"cannot launch a {type(self.kernel).__name__}"
            raise CompileError(message, remedy="give a function under @triton.jit")
        if self.grid is None:
            raise CompileError("a Triton kernel needs a grid", remedy="pass one, as in grid=(4,)")
        if not isinstance(self.inputs, Mapping):
            remedy = "pass all arguments by name, as in inputs={'x': x, 'n': 1000, 'BLOCK': 256}"
            raise CompileError("a Triton kernel needs example inputs", remedy=remedy)
        from npu_compile.importers.triton.importer import import_launch

        with progress.step("importing the kernel"):
            return import_launch(self.kernel, self.grid, self.inputs)


def is_kernel(value: object) -> bool:
    return any(each.__module__.startswith("triton.runtime.") for each in type(value).__mro__)
