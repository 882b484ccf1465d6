"""Gets TTIR from Triton's own front end, with no GPU, and reads it with our MLIR."""

import warnings
from pathlib import Path
from typing import Any

import triton
from torch_mlir import ir
from triton._C import libtriton
from triton.compiler import ASTSource
from triton.language.extra.cuda import libdevice
from triton.runtime.interpreter import InterpreterOptions

from npu_compile.dialects.base import layer_name, source_location, walk
from npu_compile.importers.triton.arguments import (
    Argument,
    Bound,
    Call,
    Descriptor,
    Fixed,
    converted,
)
from npu_compile.importers.triton.binding import location_of
from npu_compile.support.errors import CompileError, Location

_PASSES = libtriton.passes
_PIPELINE = (
    _PASSES.common.add_inliner,
    _PASSES.ttir.add_rewrite_tensor_pointer,
    _PASSES.ttir.add_rewrite_tensor_descriptor_to_pointer,
    _PASSES.common.add_canonicalizer,
    _PASSES.common.add_cse,
    _PASSES.common.add_licm,
    _PASSES.common.add_symbol_dce,
)
_OWN_FILES = str(Path(triton.__file__).parent) + "/"


def read_ttir(call: Call) -> ir.Module:
    """Block pointers and descriptors arrive as plain pointers and masks."""
    context = libtriton.ir.context()
    libtriton.ir.load_dialects(context)
    signature = {name: converted(each, _type_of) for name, each in call.arguments.items()}
    fixed = {path: each.value for path, each in call.leaves() if isinstance(each, Fixed)}
    source = ASTSource(call.kernel, signature, fixed)
    options = InterpreterOptions(sanitize_overflow=False, arch="sm90")
    hooks = {"min_dot_size": lambda *_: (1, 1, 1)}
    modules = {"triton.language.extra.libdevice": libdevice}
    manager = libtriton.ir.pass_manager(context)
    for add in _PIPELINE:
        add(manager)
    try:
        with warnings.catch_warnings():  # Its advice is for those who target a GPU.
            warnings.simplefilter("ignore")
            module = source.make_ir(None, options, hooks, modules, context)
        manager.run(module, "ttir")
    except Exception as error:
        raise _translated(error, call.kernel) from None
    # Only a module that does not verify is printed in the generic form, which any MLIR can read.
    module.set_attr("generic", libtriton.ir.builder(context).get_unit_attr())
    return ir.Module.parse(module.str().replace("}) {generic} :", "}) :"))


def kernel_of(module: ir.Module) -> ir.Operation:
    functions = walk(module, "tt.func")
    return next(each for each in functions if each.attributes["sym_visibility"].value == "public")


def place_of(op: ir.Operation) -> ir.Location:
    """The line of the user's code that an operation comes from, with its variable's name."""
    place = next((p for p in _calls(op.location) if not p.file.startswith(_OWN_FILES)), None)
    if place is None:
        return ir.Location.current
    line = ir.Location.file(place.file, place.line, place.column + 1)
    return ir.Location.name(name, line) if (name := _variable(op.location)) else line


def _calls(location: ir.Location) -> list[Location]:
    if isinstance(location, ir.CallSiteLoc):
        return _calls(location.callee) + _calls(location.caller)
    if isinstance(location, ir.NameLoc):
        return _calls(location.child_loc)
    return [place] if (place := source_location(location)) else []


def _variable(location: ir.Location) -> str | None:
    if isinstance(location, ir.CallSiteLoc):
        return _variable(location.caller) or _variable(location.callee)
    return layer_name(location)


def _type_of(each: Bound) -> str:
    if isinstance(each, Argument):
        return f"*{each.triton_type}"
    if isinstance(each, Descriptor):
        return f"tensordesc<{each.array.triton_type}{list(each.given.block_shape)}>"
    return "constexpr" if isinstance(each, Fixed | tuple) else each.triton_type


def _translated(error: Any, kernel: Any) -> CompileError:
    """The place is in the kernel, and the cause is that of the innermost call."""
    start, indent = location_of(kernel), len(kernel.raw_src[0]) - len(kernel.raw_src[0].lstrip())
    line, column = (
        getattr(getattr(error, "node", None), key, 1) for key in ("lineno", "col_offset")
    )
    where = Location(start.file, start.line + line - 1, indent + column + 1)
    while error.__cause__ is not None:
        error = error.__cause__
    cause = getattr(error, "error_message", None) or str(error) or type(error).__name__
    return CompileError(f"Triton cannot compile this: {cause.strip()}", where)
