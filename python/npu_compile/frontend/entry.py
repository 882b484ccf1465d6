"""Which function firmware calls."""

from torch_mlir import ir

from npu_compile.dialects import marks
from npu_compile.dialects.base import error_at, walk
from npu_compile.support.errors import did_you_mean


def select_entry(module: ir.Module, name: str | None = None) -> ir.Operation:
    """Marks the function `name`, or else the only public function, or else `main`."""
    every = walk(module, "func.func")
    functions = {f.attributes["sym_name"].value: f for f in every if len(f.regions[0].blocks)}
    if not functions:
        remedy = "put the program in a func.func that has a body"
        raise error_at((*every, module.operation)[0], "there is no function to compile", remedy)
    name = _default(module, functions) if name is None else name.removeprefix("@")
    if name not in functions:
        declared = any(f.attributes["sym_name"].value == name for f in every)
        message = f"'{name}' has no body" if declared else f"there is no function '{name}'"
        remedy = did_you_mean(name, functions) or f"--entry takes {', '.join(functions)}"
        raise error_at(module.operation, message, remedy)
    for function in every:
        if marks.ENTRY in function.attributes:
            del function.attributes[marks.ENTRY]
    entry = functions[name]
    entry.attributes[marks.ENTRY] = ir.UnitAttr.get()
    if not _is_public(entry):
        del entry.attributes["sym_visibility"]  # A private function would be removed as dead code.
    return entry


def _default(module: ir.Module, functions: dict[str, ir.Operation]) -> str:
    marked = [name for name, function in functions.items() if marks.ENTRY in function.attributes]
    public = [name for name, function in functions.items() if _is_public(function)]
    choices = marked or public or list(functions)
    if len(choices) == 1:
        return choices[0]
    if "main" in choices:
        return "main"
    message = f"any of these functions could be the entry: {', '.join(choices)}"
    raise error_at(module.operation, message, how_to_choose(choices[0]))


def how_to_choose(example: str) -> str:
    """--entry is for the source only, so the files of --ops and --also need the second way."""
    return f"choose one, as in --entry {example}, or name it main"


def _is_public(function: ir.Operation) -> bool:
    attributes = function.attributes
    return "sym_visibility" not in attributes or attributes["sym_visibility"].value == "public"
