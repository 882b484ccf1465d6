"""What it takes to read a program that one of PyTorch's own flows has quantised."""

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import torch

from npu_compile.support.errors import Location
from npu_compile.support.extras import missing_extra
from npu_compile.toolchain import tools

Pair = tuple[torch.Tensor, torch.Tensor]


def register_operators(data: bytes, filename: str) -> None:
    """A file loads only once its operators and tensor classes exist. It names them as text."""
    if b"quantized_decomposed" in data:
        import_module("torch.ao.quantization.fx._decomposed")
    # Importing torchao takes seconds, and the file's stack traces may name it in passing.
    if b"torch.ops.torchao." in data or b"torchao.quantization.Int" in data or b"ctorchao." in data:
        require_torchao(filename)


def require_torchao(filename: str) -> None:
    if not find_spec("torchao"):
        raise missing_extra("quantising with torchao", "torch", Location(filename))
    import_module("torchao.quantization")
    tools.record("torchao", import_module("torchao").__version__)


def is_quantised(program: torch.export.ExportedProgram) -> bool:
    spaces = {getattr(node.target, "namespace", "") for node in program.graph.nodes}
    packages = {type(x).__module__.partition(".")[0] for x in program.state_dict.values()}
    return not {"quantized_decomposed", "torchao"}.isdisjoint(spaces | packages)


def decompositions() -> dict[Any, Callable[..., Pair]]:
    """Dynamic quantisation chooses its scales in Python, which cannot be traced."""
    operators = torch.ops.quantized_decomposed
    if not hasattr(operators, "choose_qparams"):
        return {}
    return {
        operators.choose_qparams.tensor: _asymmetric,
        operators.choose_qparams_symmetric.tensor: _symmetric,
    }


def _asymmetric(x: torch.Tensor, lowest: int, highest: int, eps: float, _: torch.dtype) -> Pair:
    low, high = x.amin().clamp(max=0), x.amax().clamp(min=0)
    scale = ((high - low) / (highest - lowest)).clamp(min=eps)
    zero = (-(low / scale).round() + lowest).clamp(lowest, highest)
    return scale.reshape(1), zero.to(torch.int32).reshape(1)


def _symmetric(x: torch.Tensor, lowest: int, highest: int, eps: float, dtype: torch.dtype) -> Pair:
    scale = (x.abs().amax() / ((highest - lowest) / 2)).clamp(min=eps).reshape(1)
    return scale, torch.full_like(scale, 0 if dtype.is_signed else 128, dtype=torch.int32)
