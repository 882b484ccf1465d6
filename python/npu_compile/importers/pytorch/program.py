"""Saves a module as an exported program, loads one, and brings it to PyTorch's core operators."""

import io
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from npu_compile.importers.network import first_line
from npu_compile.importers.pytorch.arrays import to_tensor
from npu_compile.importers.pytorch.operators import KEPT_WHOLE
from npu_compile.importers.pytorch.quantised import decompositions, register_operators
from npu_compile.support.errors import CompileError, Location

_SHOWN_AS = "npu-compile-name"  # The archive keeps the module's name here, for messages.


def export(module: torch.nn.Module, inputs: Any, folder: Path) -> Path:
    """`inputs` are the arguments of one call: one, a sequence, or a mapping by keyword."""
    name = type(module).__name__
    inputs = pytree.tree_map_only(np.ndarray, to_tensor, inputs)
    keywords = dict(inputs) if isinstance(inputs, Mapping) else {}
    positional = inputs if isinstance(inputs, tuple | list) else () if keywords else (inputs,)
    # export takes two arguments that are the same tensor for one.
    arguments = pytree.tree_map_only(torch.Tensor, _copy, (tuple(positional), keywords))
    path = folder / f"{name}.pt2"
    try:
        program = torch.export.export(module, *arguments)
        torch.export.save(program, path, extra_files={_SHOWN_AS: name})
    except Exception as failure:
        message = f"torch.export cannot export the module: {first_line(failure)}"
        remedy = "check that it runs on the example inputs, and that no branch depends on the data"
        raise CompileError(message, Location(name), remedy) from failure
    return path


def load(data: bytes, filename: str) -> tuple[torch.export.ExportedProgram, str]:
    """The program, and what messages should call it."""
    extra = {_SHOWN_AS: ""}
    register_operators(data, filename)
    try:
        program = torch.export.load(io.BytesIO(data), extra_files=extra)
    except Exception:
        message = "this file is damaged, or not a program that this PyTorch can load"
        remedy = (
            f"write it with torch.export.save in PyTorch {torch.__version__.partition('+')[0]},"
            " and without custom operators"
        )
        raise CompileError(message, Location(filename), remedy) from None
    return program, extra.get(_SHOWN_AS) or filename


def decomposed(
    program: torch.export.ExportedProgram, filename: str, kept: Collection[str] = ()
) -> torch.export.ExportedProgram:
    table = torch.export.default_decompositions()
    for operator in list(table):
        if operator.name().partition(".")[0].removeprefix("aten::") in (*KEPT_WHOLE, *kept):
            table.pop(operator)
    table.update(decompositions())
    try:
        return program.run_decompositions(table)
    except Exception as failure:
        message = f"PyTorch cannot decompose the program: {first_line(failure)}"
        raise CompileError(message, Location(filename)) from None


def _copy(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().clone(memory_format=torch.contiguous_format)
