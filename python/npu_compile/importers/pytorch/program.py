"""Saves a module as an exported program, loads one, and brings it to PyTorch's core operators."""

import copy
import inspect
import io
import json
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import partial, wraps
from pathlib import Path
from types import MethodType
from typing import Any
from zipfile import ZipFile

import numpy as np
import torch
from torch.export.graph_signature import OutputKind
from torch.utils import _pytree as pytree

from npu_compile.dialects.side_by_side import side_by_side
from npu_compile.importers.network import first_line
from npu_compile.importers.pytorch.arrays import to_tensor
from npu_compile.importers.pytorch.operators import KEPT_WHOLE
from npu_compile.importers.pytorch.pitfalls import warn_of_misspelt_entries, warning_of_counters
from npu_compile.importers.pytorch.quantised import decompositions, register_operators
from npu_compile.support import limits
from npu_compile.support.errors import CompileError, Location

_SHOWN_AS = "npu-compile-name"  # The archive keeps the module's name here, for messages.
_STATE = "npu-compile-state"  # It lists the buffers that any of the entry points writes.


def export(module: torch.nn.Module, inputs: Any, folder: Path) -> Path:
    """`inputs` are the arguments of one call: one, a sequence, or a mapping by keyword."""
    return export_entries(module, {"forward": inputs}, folder)["forward"]


def export_entries(
    module: torch.nn.Module, inputs: Mapping[str, Any], folder: Path
) -> dict[str, Path]:
    """Each entry point is the module's method of that name, or else its `forward`."""
    name = type(module).__name__
    paths = {entry: folder / str(n or "") / f"{name}.pt2" for n, entry in enumerate(inputs)}
    tensors = (*module.parameters(), *module.buffers())
    limits.WEIGHT_BYTES.check(sum(map(_stored_bytes, tensors)), Location(name))
    warn_of_misspelt_entries(module, inputs)

    def save(entry: str) -> list[str]:
        if len(inputs) > 1:
            torch.set_num_threads(1)  # This is a copy of the process, and threads do not survive.
        paths[entry].parent.mkdir(exist_ok=True)
        with _explained(name), warning_of_counters(module):
            program = _exported(module, entry, inputs[entry])
            _flatten_results(program)
            torch.export.save(program, paths[entry], extra_files={_SHOWN_AS: name})
            return _written(program) if len(inputs) > 1 else []

    # A buffer that one entry point writes is no constant for the others either.
    state = [n for own in side_by_side([partial(save, entry) for entry in inputs]) for n in own]
    for path in paths.values() if state else ():
        with ZipFile(path, "a") as archive:
            named = next(n for n in archive.namelist() if n.endswith(_SHOWN_AS))
            archive.writestr(named.removesuffix(_SHOWN_AS) + _STATE, json.dumps(state))
    return paths


def _flatten_results(program: torch.export.ExportedProgram) -> None:
    """PyTorch cannot save most named tuples, such as that of `topk`, and we need only the order."""
    call = program.module_call_graph[0].signature
    assert call
    call.out_spec = pytree.tree_structure((0,) * call.out_spec.num_leaves)


def _stored_bytes(tensor: torch.Tensor) -> int:
    """A tensor of torchao's poses as floats, but holds smaller tensors."""
    if flatten := getattr(tensor, "__tensor_flatten__", None):
        return sum(_stored_bytes(getattr(tensor, part)) for part in flatten()[0])
    return int(tensor.numel() * tensor.element_size())


def _written(program: torch.export.ExportedProgram) -> list[str]:
    """The buffers that a program writes in place. Tracing it again would take as long as export."""
    signature = program.graph_signature
    names = dict(signature.inputs_to_buffers) | dict(signature.inputs_to_parameters)
    found = []
    for module in program.graph_module.modules():
        for node in module.graph.nodes:
            schema = getattr(node.target, "_schema", None)
            if schema is None or not schema.is_mutable:
                continue
            aliases = [each.alias_info for each in schema.arguments]
            is_plain = not any(each and each.is_write for each in aliases[1:])
            name = getattr(node.args[0], "name", "") if node.args and is_plain else ""
            if name not in names or module is not program.graph_module:  # It may write a view.
                return list(written_buffers(program.run_decompositions({})))
            found.append(names[name])
    return found


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as failure:
        message = f"torch.export cannot export the module: {first_line(failure)}"
        remedy = "check that it runs on the example inputs, and that no branch depends on the data"
        raise CompileError(message, Location(name), remedy) from failure


def _exported(module: torch.nn.Module, entry: str, inputs: Any) -> torch.export.ExportedProgram:
    inputs = pytree.tree_map_only(np.ndarray, to_tensor, inputs)
    keywords = dict(inputs) if isinstance(inputs, Mapping) else {}
    positional = inputs if isinstance(inputs, tuple | list) else () if keywords else (inputs,)
    # export takes two arguments that are the same tensor for one.
    arguments = pytree.tree_map_only(torch.Tensor, _copy, (tuple(positional), keywords))
    method = getattr(module, entry, None)
    if not inspect.ismethod(method) or hasattr(torch.nn.Module, entry):
        return torch.export.export(module, *arguments)
    twin = copy.copy(module)  # It shares the module's tensors, under the same names.
    twin.forward = MethodType(_calling(method.__func__), twin)
    return torch.export.export(twin, *arguments)


def _calling(function: Callable[..., Any]) -> Callable[..., Any]:
    """The method may call the module itself, which must then find its own `forward`."""

    @wraps(function)
    def forward(self: torch.nn.Module, *arguments: Any, **keywords: Any) -> Any:
        own = vars(self).pop("forward")
        try:
            return function(self, *arguments, **keywords)
        finally:
            self.forward = own

    return forward


def written_buffers(program: torch.export.ExportedProgram) -> dict[str, torch.fx.Node]:
    """The node that gives the new value of each, by its name in the module."""
    pairs = zip(program.graph.output_node().args[0], program.graph_signature.output_specs)
    kinds = (OutputKind.BUFFER_MUTATION, OutputKind.PARAMETER_MUTATION)
    return {spec.target: node for node, spec in pairs if spec.kind in kinds}


def load(data: bytes, filename: str) -> tuple[torch.export.ExportedProgram, str, list[str]]:
    """The program, what messages should call it, and the buffers that its module writes."""
    extra = {_SHOWN_AS: "", _STATE: ""}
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
    return program, extra.get(_SHOWN_AS) or filename, json.loads(extra.get(_STATE) or "[]")


def attention_over_a_cache(program: torch.export.ExportedProgram) -> list[str]:
    """The operator to keep whole, if decomposing it would copy and scale a whole cache."""
    operator = torch.ops.aten.scaled_dot_product_attention.default
    nodes = program.graph.find_nodes(op="call_function", target=operator)
    pays, is_plain = False, True
    for node in nodes:
        given = dict(zip(("q", "k", "v", "attn_mask", "dropout_p"), node.args)) | node.kwargs
        q, k, v = (given[key].meta["val"].shape for key in "qkv")
        mask = given["attn_mask"].meta["val"].shape if given.get("attn_mask") else k[2:3]
        if not all(isinstance(size, int) for size in (*q, *k, *v, *mask)):
            return []
        is_plain &= len(q) == len(k) == 4 and q[0] == k[0] and k[:3] == v[:3] and q[1] >= k[1]
        is_plain &= mask[-1:] == k[2:3] and not given.get("dropout_p")
        pays |= is_plain and (q[1] > k[1] or q[2] < k[2])
    return ["scaled_dot_product_attention"] if pays and is_plain else []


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
