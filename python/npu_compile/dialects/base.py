"""Small helpers over MLIR's Python API that every stage uses."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from torch_mlir import ir
from torch_mlir._mlir_libs import _mlir
from torch_mlir.dialects import arith

from npu_compile.dialects import marks
from npu_compile.dialects.elements import Element
from npu_compile.support.errors import CompileError, Location

# The bindings try to import an operation's dialect whenever they wrap it, until that succeeds.
_mlir.globals.append_dialect_search_prefix(__package__)

DYNAMIC: int = ir.ShapedType.get_dynamic_size()  # This marks an offset or a stride too.


@contextmanager
def context() -> Iterator[ir.Context]:
    """Opens a context in which our dialects may appear: to MLIR they are unregistered."""
    with ir.Context() as made, ir.Location.unknown():
        made.allow_unregistered_dialects = True
        made.enable_multithreading(False)
        yield made


def walk(root: ir.Module | ir.Operation | ir.OpView, *names: str) -> list[ir.Operation]:
    """Lists the operations with these names, or all, in source order. The caller may edit them."""
    found: list[ir.Operation] = []

    def visit(op: ir.Operation) -> ir.WalkResult:
        if not names or op.name in names:
            found.append(op)
        return ir.WalkResult.ADVANCE

    root.operation.walk(visit, ir.WalkOrder.PRE_ORDER)
    return found


def linalg_operations(root: ir.Module | ir.Operation) -> list[ir.Operation]:
    """Leaves out the two operations that only occur inside a body."""
    inside = ("linalg.yield", "linalg.index")
    return [op for op in walk(root) if op.name.startswith("linalg.") and op.name not in inside]


def defining_op(value: ir.Value) -> ir.Operation | None:
    return None if isinstance(value.owner, ir.Block) else value.owner.operation


def ancestors(op: ir.Operation) -> Iterator[ir.Operation]:
    """Yields the operations around `op`, from the inside out."""
    while (op := op.parent) is not None:
        yield op


def behind(value: ir.Value, views: Collection[str]) -> ir.Value:
    """Follows `value` back through the operations named in `views`, to their first operand."""
    while (op := defining_op(value)) and op.name in views:
        value = op.operands[0]
    return value


def users(value: ir.Value, views: Collection[str] = ()) -> list[ir.Operation]:
    """Lists the operations that use `value`, directly or through those named in `views`."""
    found = []
    for user in (use.owner.operation for use in value.uses):
        found += users(user.results[0], views) if user.name in views else [user]
    return found


def is_used(value: ir.Value) -> bool:
    return next(iter(value.uses), None) is not None


def erase_unused(operations: Sequence[ir.Operation]) -> None:
    """Erases those whose results nothing uses. It goes backwards, so that whole chains go."""
    for op in reversed(operations):
        if len(op.results) and not any(map(is_used, op.results)):
            op.erase()


def replace_op(op: ir.Operation, *values: ir.Value) -> None:
    """Erases `op`, whose users take `values` in place of its results."""
    for result, value in zip(op.results, values, strict=True):
        result.replace_all_uses_with(value)
    op.erase()


def barrier(value: ir.Value, name: str) -> ir.Value:
    """Builds an operation that hands `value` on, and that no pass of MLIR sees through."""
    return ir.Operation.create(name, [value.type], [value]).result


def remove_barriers(root: ir.Module | ir.Operation, name: str) -> None:
    for op in walk(root, name):
        replace_op(op, op.operands[0])


def entry_function(module: ir.Module) -> ir.Operation:
    """Finds the function that is marked as the entry, or else the first."""
    functions: list[ir.Operation] = []

    def visit(op: ir.Operation) -> ir.WalkResult:
        if op.name != "func.func":
            return ir.WalkResult.ADVANCE
        functions.append(op)
        return ir.WalkResult.SKIP

    module.operation.walk(visit, ir.WalkOrder.PRE_ORDER)
    if not functions:
        raise CompileError("the module has no function", source_location(module.operation.location))
    return next((f for f in functions if marks.ENTRY in f.attributes), functions[0])


def source_location(location: ir.Location) -> Location | None:
    """Finds the first place in a file that an MLIR location names."""
    if isinstance(location, ir.FileLineColLoc):
        return Location(location.filename, location.start_line, location.start_col)
    if isinstance(location, ir.NameLoc):
        place = source_location(location.child_loc)
        return replace(place, layer=location.name_str) if place and not place.line else place
    if isinstance(location, ir.CallSiteLoc):
        return source_location(location.callee)
    if isinstance(location, ir.FusedLoc):
        return next(filter(None, map(source_location, location.locations)), None)
    return None


def layer_name(location: ir.Location) -> str | None:
    """Finds the name that the model gives to the layer that an operation came from."""
    if isinstance(location, ir.NameLoc):
        return str(location.name_str)
    if isinstance(location, ir.CallSiteLoc):
        return layer_name(location.callee) or layer_name(location.caller)
    if isinstance(location, ir.FusedLoc):
        return next(filter(None, map(layer_name, location.locations)), None)
    return None


def error_at(op: ir.Operation | ir.OpView, message: str, remedy: str = "") -> CompileError:
    return CompileError(message, source_location(op.location), remedy)


def error_from(failure: ir.MLIRError) -> CompileError:
    """Turns MLIR's first diagnostic into our error."""
    if not failure.error_diagnostics:
        return CompileError(str(failure.message))
    first = failure.error_diagnostics[0]
    location = ir.Location.from_attr(first.location.attr)  # Only this knows its own kind.
    return CompileError(str(first.message), source_location(location))


def i64(value: int) -> ir.Attribute:
    return ir.IntegerAttr.get(ir.IntegerType.get_signless(64), value)


def index(value: int) -> ir.Value:
    """Builds a constant of the type `index`."""
    return arith.constant(ir.IndexType.get(), value)


def element_bytes(element: ir.Type) -> int:
    """An element's size in memory is the next power of two, as LLVM lays it out."""
    return Element(str(element)).bytes
