"""From the name of a built-in set to its program. Call these inside `dialects.base.context`."""

from importlib import import_module
from pathlib import Path

from torch_mlir import ir
from torch_mlir.dialects import func

from npu_compile.dialects import marks
from npu_compile.dialects.base import walk
from npu_compile.support.errors import CompileError, did_you_mean

PREFIX = "builtin:"
# A lane has so many multipliers. Each set is the module of its name.
MULTIPLIERS = {"int8": 1, "f32": 2}
NAMES = tuple(PREFIX + name for name in MULTIPLIERS)


def is_set(path: Path | str) -> bool:
    return str(path).startswith(PREFIX)


def check_name(name: Path | str) -> None:
    if str(name) not in NAMES:
        remedy = did_you_mean(str(name).removeprefix(PREFIX), NAMES)
        remedy = remedy or f"the built-in sets are {' and '.join(NAMES)}"
        raise CompileError(f"there is no built-in set '{name}'", remedy=remedy)


def refuse_as_source(path: Path | str) -> None:
    if is_set(path):
        remedy = f"give it as --ops {path}"
        raise CompileError(f"'{path}' names a set of operations, not a program", remedy=remedy)


def read_set(name: Path | str) -> ir.Module:
    """Builds one function, which takes the operands of all specimens and returns their results."""
    check_name(name)
    short, file = str(name).removeprefix(PREFIX), ir.Location.file(str(name), 0, 0)
    module, results, done = ir.Module.create(file), [], 0
    marks.put(module.operation, marks.GENERAL, MULTIPLIERS[short])
    with file, ir.InsertionPoint(module.body):
        function = func.FuncOp(short, ([], []))
    with file, ir.InsertionPoint(block := function.add_entry_block()):
        for layer, result in import_module(f"{__package__}.{short}").specimens():
            results.append(result.stored())
            made, place = list(block.operations)[done:], ir.Location.name(layer, file)
            for op in (inner for outer in made for inner in walk(outer.operation)):
                op.location = place
            done += len(made)
        func.ReturnOp(results)
    types = ([value.type for value in side] for side in (block.arguments, results))
    function.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(*types))
    return module
