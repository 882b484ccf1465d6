"""Works on several modules at once, each in a copy of this process."""

import copyreg
import io
import logging
from collections.abc import Callable, Sequence
from functools import partial
from logging.handlers import BufferingHandler
from typing import TypeVar

from torch_mlir import ir

from npu_compile.support import progress
from npu_compile.support.errors import CompileError
from npu_compile.toolchain import process, tools

T = TypeVar("T")
_Heard = list[tuple[str, int, str]]  # A message has a logger and a level.


def side_by_side(tasks: Sequence[Callable[[], T]]) -> list[T]:
    """Gives the tasks' results, which may hold modules, and repeats their warnings in order.

    A single task runs in this process. Several leave no other trace in it, except for files.
    """
    if len(tasks) < 2:
        return [task() for task in tasks]
    results = []
    try:
        for result, heard, used in process.call_in_copies([partial(_in_copy, t) for t in tasks]):
            for logger, level, message in heard:
                logging.getLogger(logger).log(level, "%s", message)
            for tool in used.items():
                tools.record(*tool)
            results.append(result)
    except process.Crash as crash:
        remedy = "unless memory ran out, this is a bug in npu-compile; please report it"
        raise CompileError(f"the compile of an entry point {crash}", remedy=remedy) from None
    return results


def copy_of(module: ir.Module) -> ir.Module:
    parse, arguments = _as_bytecode(module)
    return parse(*arguments)


def _in_copy(task: Callable[[], T]) -> tuple[T, _Heard, dict[str, str]]:
    copyreg.pickle(ir.Module, _as_bytecode)
    heard, log = BufferingHandler(capacity=2**31), logging.getLogger("npu_compile")
    log.handlers, log.propagate = [heard], False
    for each in (progress.LOG, progress.NOTES):
        each.disabled = True
    with tools.recording() as used:
        result = task()
    return result, [(each.name, each.levelno, each.getMessage()) for each in heard.buffer], used


def _as_bytecode(module: ir.Module) -> tuple[Callable[[bytes], ir.Module], tuple[bytes]]:
    module.operation.write_bytecode(stream := io.BytesIO())
    return _parsed, (stream.getvalue(),)


def _parsed(bytecode: bytes) -> ir.Module:
    return ir.Module.parse(bytecode)
