"""Verification. To MLIR our dialects are unregistered, so it checks nothing of them."""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path

from torch_mlir import ir

from npu_compile.dialects.base import error_from, source_location, walk
from npu_compile.support.errors import CompileError, Location, did_you_mean

Verifier = Callable[[ir.Operation], None]


@cache
def our_operations() -> dict[str, Verifier]:
    """Each dialect that has generated bindings has a module of its name, with `VERIFIERS`."""
    found: dict[str, Verifier] = {}
    for bindings in sorted(Path(__file__).parent.glob("_*_ops_gen.py")):
        dialect = bindings.name.removeprefix("_").removesuffix("_ops_gen.py")
        found |= import_module(f"{__package__}.{dialect}").VERIFIERS
    return found


def verify(module: ir.Module) -> None:
    """Raises the first fault of `module`: MLIR's, ours, or an operation that neither knows."""
    try:
        module.operation.verify()
    except ir.MLIRError as failure:
        raise error_from(failure) from None
    is_upstream = cache(module.context.is_registered_operation)
    for op in walk(module):
        if not is_upstream(op.name):
            if op.name not in our_operations():
                raise unknown_operation(op.name, source_location(op.location))
            our_operations()[op.name](op)


def unknown_operation(name: str, location: Location | None) -> CompileError:
    dialect = name.partition(".")[0]
    if name in our_operations():
        message = f"'{name}' has no custom syntax"
        return CompileError(message, location, f'write it in generic form: "{name}"(...)')
    if siblings := [known for known in our_operations() if known.startswith(f"{dialect}.")]:
        return CompileError(f"unknown operation '{name}'", location, did_you_mean(name, siblings))
    return CompileError(
        f"unknown dialect '{dialect}' of operation '{name}'",
        location,
        "lower it to linalg or TOSA first, with the tool that defines the dialect",
    )
