"""What a pass is, and how a list of them runs."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar

from torch_mlir import ir
from torch_mlir.passmanager import PassManager

from npu_compile.dialects.base import error_at, error_from, walk
from npu_compile.dialects.shields import shielded
from npu_compile.dialects.verify import verify
from npu_compile.support.errors import CompileError


@dataclass(frozen=True)
class Pass:
    """A rewrite of a module. Its fields are its options under `npu-opt`."""

    name: ClassVar[str]
    removes: ClassVar[tuple[str, ...]] = ()  # These operations must be gone afterwards.
    foreign: ClassVar[bool] = False  # It leaves dialects that only CIRCT can verify.

    def apply(self, module: ir.Module) -> None:
        raise NotImplementedError


class InvalidIrError(CompileError):
    """A rewrite left IR that does not verify."""


def run_upstream(module: ir.Module, *passes: str) -> None:
    """Runs MLIR's own passes, each written as in a pass pipeline."""
    try:
        with shielded(module, ",".join(passes)) as pipeline:
            PassManager.parse(f"builtin.module({pipeline})").run(module.operation)
    except ir.MLIRError as failure:
        error = error_from(failure)
        if _verifier_says(module) == error.message:
            error = InvalidIrError(error.message, error.location)
        raise error from None


def _verifier_says(module: ir.Module) -> str | None:
    try:
        module.operation.verify()
    except ir.MLIRError as failure:
        return error_from(failure).message
    return None


def run_passes(module: ir.Module, passes: Iterable[Pass]) -> None:
    """`module` must be valid, so that whatever does not verify afterwards is our own fault."""
    for step in passes:
        try:
            step.apply(module)
        except InvalidIrError as error:
            raise _our_bug(step, error) from None
        if step.removes and (left := walk(module, *step.removes)):
            raise error_at(left[0], f"'{left[0].name}' is left after {step.name}")
        try:
            if not step.foreign:
                verify(module)
        except CompileError as error:
            raise _our_bug(step, error) from None


def _our_bug(step: Pass, error: CompileError) -> CompileError:
    message = f"internal error: {step.name} left invalid IR: {error.message}"
    return CompileError(message, error.location, "this is a bug in npu-compile; please report it")
