"""Makes an NPU for a workload, and the firmware that runs the workload on it."""

from importlib import import_module
from typing import TYPE_CHECKING

from npu_compile.support.errors import CompileError

if TYPE_CHECKING:
    from npu_compile.api import Launch, Model, Run, compile, load

__all__ = ["CompileError", "Launch", "Model", "Run", "compile", "load"]
__version__ = "0.1.0"


def __getattr__(name: str) -> object:
    """The API loads MLIR, which `--help` need not wait for."""
    if name not in __all__:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(import_module("npu_compile.api"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
