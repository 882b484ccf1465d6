"""Pins the shapes of the entry's arguments (--shape), and refuses what stays dynamic."""

import re
from collections.abc import Mapping

from torch_mlir import ir

from npu_compile.dialects import marks
from npu_compile.dialects.base import entry_function, error_at, layer_name, source_location, walk
from npu_compile.frontend.propagate import is_dynamic, propagate, refine, static_source, with_shape
from npu_compile.nest.sizes import NEW, most_of
from npu_compile.support.errors import CompileError, counted
from npu_compile.support.files import split_line

Shapes = Mapping[int | str, tuple[int, ...]]  # A key is an argument's index or name.

_VIEWS = ("cast", "collapse_shape", "expand_shape", "extract_slice", "reinterpret_cast", "subview")
_IN_PLACE = ("linalg.", "scf.", "affine.", "tensor.insert", "bufferization.to_")
_NAME_ATTRIBUTES = (marks.NAMES, "tf_saved_model.index_path", "ml_program.identifier")


def pin_shapes(module: ir.Module, shapes: Shapes, batch: int | None = None) -> None:
    """Makes the entry's signature static, and every value that needs memory."""
    entry = entry_function(module)
    arguments = list(entry.regions[0].blocks[0].arguments)
    pinned = argument_shapes(entry, shapes, batch)
    dynamic = [argument for argument in arguments if is_dynamic(argument.type)]
    if not dynamic and not any(is_dynamic(r.type) for op in walk(module) for r in op.results):
        return
    for argument in dynamic:
        refine(argument, with_shape(argument.type, pinned[argument.arg_number]))
    try:
        changing = propagate(module)
    except CompileError as conflict:
        raise CompileError(
            f"the shapes do not agree: {conflict.message}",
            conflict.location,
            "check the sizes that --shape gives" if dynamic else "",
        ) from None
    if changing:
        remedy = "what a loop carries must keep its shape, also with --shape"
        raise error_at(changing[0], "a shape may change from one iteration to the next", remedy)
    _check_static(module)


def argument_shapes(
    entry: ir.Operation, shapes: Shapes, batch: int | None = None
) -> dict[int, tuple[int, ...]]:
    """Gives each dynamic argument a shape, by index. `batch` fills in a dynamic first size."""
    pinned = requested_shapes(entry, shapes)
    for index, argument in enumerate(entry.regions[0].blocks[0].arguments):
        declared = argument.type
        if index in pinned or not is_dynamic(declared):
            continue
        if batch and declared.has_rank and min(declared.shape[1:], default=0) >= 0:
            pinned[index] = (batch, *declared.shape[1:])
        else:
            remedy = f"pin it, as in --shape {index}={_example(declared)}"
            raise _argument_error(argument, f"has the dynamic shape {declared}", remedy)
    return pinned


def argument_names(argument: ir.BlockArgument) -> list[str]:
    """What a user may call the argument: its name in the model, or in the text without the %."""
    names = [layer_name(argument.location) or ""]
    function = argument.owner.owner
    if "arg_attrs" in function.attributes:
        attributes = function.attributes["arg_attrs"][argument.arg_number]
        for value in (attributes[key] for key in _NAME_ATTRIBUTES if key in attributes):
            options = value if isinstance(value, ir.ArrayAttr) else [value]
            names += [option.value for option in options if isinstance(option, ir.StringAttr)]
    location = source_location(argument.location)
    line = split_line(location) if location else None
    if line and (written := re.match(r"%([\w$.-]+)", line[1])):
        names.append(written[1])
    return list(filter(None, names))


def requested_shapes(entry: ir.Operation, shapes: Shapes) -> dict[int, tuple[int, ...]]:
    """The shapes that --shape gives, keyed by the argument's index."""
    arguments = list(entry.regions[0].blocks[0].arguments)
    named = any(isinstance(key, str) for key in shapes)
    names = [argument_names(argument) if named else [] for argument in arguments]
    pinned: dict[int, tuple[int, ...]] = {}
    for key, shape in shapes.items():
        wanted = key.removeprefix("%") if isinstance(key, str) else key
        index = next((i for i, known in enumerate(names) if wanted in (i, *known)), None)
        if index is None:
            listed = ", ".join(" or ".join([str(i), *known[:1]]) for i, known in enumerate(names))
            remedy = f"it has {counted(len(names), 'argument')}" + (f": {listed}" if names else "")
            raise error_at(entry, f"--shape names the argument '{key}', which is not there", remedy)
        if pinned.setdefault(index, shape) != shape:
            raise _argument_error(arguments[index], "gets two different shapes", "keep one --shape")
        _check_fits(arguments[index], shape)
    return pinned


def _check_fits(argument: ir.BlockArgument, shape: tuple[int, ...]) -> None:
    declared, given = argument.type, "x".join(map(str, shape))
    if not isinstance(declared, ir.ShapedType):
        raise _argument_error(argument, f"is a scalar {declared}", "drop its --shape")
    sizes = declared.shape if declared.has_rank else [-1] * len(shape)
    if len(sizes) != len(shape) or any(0 <= size != new for size, new in zip(sizes, shape)):
        remedy = f"give a size for each ? and repeat the others, as in {_example(declared)}"
        raise _argument_error(
            argument, f"is a {declared}, so --shape cannot make it {given}", remedy
        )


def _example(shaped: ir.ShapedType) -> str:
    sizes = shaped.shape if shaped.has_rank else [-1, -1]
    return "x".join(str(size) if size >= 0 else "16" for size in sizes)


def _argument_error(argument: ir.BlockArgument, complaint: str, remedy: str) -> CompileError:
    message = f"argument {argument.arg_number} {complaint}"
    return CompileError(message, source_location(argument.location), remedy)


def _check_static(module: ir.Module) -> None:
    entry = entry_function(module)
    for op in walk(module):
        needs_memory = not op.name.endswith(_VIEWS) and not op.name.startswith(_IN_PLACE)
        values = list(op.results) if needs_memory else []
        if op.name == "func.return" and op.parent == entry:
            values += op.operands
        for value in values:
            if is_dynamic(value.type) and static_source(value) is None and not _has_a_maximum(op):
                raise error_at(
                    op,
                    f"the shape {value.type} is not known until the program runs",
                    "every size must follow from constants and from the arguments' shapes, "
                    "which --shape pins, or have a maximum, as in arith.minsi %n, %most",
                )


def _has_a_maximum(op: ir.Operation) -> bool:
    """Such a buffer gets the memory of its largest size."""
    is_plain = op.name.startswith((*NEW, "arith.", "math.")) and len(op.results) == 1
    dims = range(op.result.type.rank) if is_plain and op.result.type.has_rank else ()
    return bool(dims) and all(most_of(op.result, dim) is not None for dim in dims)
