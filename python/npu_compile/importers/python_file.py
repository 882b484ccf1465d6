"""Programs that are Python objects: kernels, their schedules, and whatever else builds a module."""

import linecache
import sys
import traceback
from contextlib import redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import Any, Protocol, TypeGuard

from torch_mlir import ir

from npu_compile.dialects.base import context
from npu_compile.frontend.entry import how_to_choose, select_entry
from npu_compile.lang.kernel import Kernel
from npu_compile.lang.schedule import whole_schedule
from npu_compile.lowering.signature import read_signature
from npu_compile.support.errors import CompileError, Location, did_you_mean
from npu_compile.support.extras import EXTRA_OF, missing_extra
from npu_compile.support.files import decode, display_name

_MODULE = "npu_compile_source"  # The user's file runs under this name, and not as "__main__".


class Program(Protocol):
    def build_module(self) -> ir.Module: ...


def is_program(value: object) -> TypeGuard[Program]:
    return callable(getattr(type(value), "build_module", None))


def export(program: Program, folder: Path) -> Path:
    """Writes its bytecode, whose locations are the lines of its Python."""
    with context():
        module = program.build_module()
        path = folder / f"{read_signature(module).name}.mlirbc"
        with path.open("wb") as file:
            module.operation.write_bytecode(file)
    return path


def import_python(data: bytes, path: Path, entry: str | None) -> ir.Module:
    """Runs the file, and builds the program that `entry` names among its globals."""
    name = display_name(path)
    values = {key: whole_schedule(value) for key, value in _run(data, path).items()}
    programs = {key: value for key, value in values.items() if is_program(value)}
    if not programs:
        remedy = "decorate a function with @kernel, from npu_compile.lang, or make a Launch"
        raise CompileError("the file defines nothing to compile", Location(name), remedy)
    entry = _default(programs, name) if entry is None else entry
    if entry not in programs:
        remedy = did_you_mean(entry, programs) or f"--entry takes {', '.join(programs)}"
        raise CompileError(f"there is no kernel or schedule '{entry}'", Location(name), remedy)
    module = programs[entry].build_module()
    select_entry(module)
    return module


def _default(programs: dict[str, Program], file: str) -> str:
    """A schedule or a launch says more than the kernel behind it."""
    choices = [name for name, each in programs.items() if not isinstance(each, Kernel)]
    choices = choices or list(programs)
    if len({id(programs[name]) for name in choices}) == 1:
        return choices[0]
    if "main" in programs:
        return "main"
    message = f"any of these could be the entry: {', '.join(programs)}"
    raise CompileError(message, Location(file), how_to_choose(choices[-1]))


def _run(data: bytes, path: Path) -> dict[str, Any]:
    name = display_name(path)
    text = decode(data, name)
    linecache.cache[name] = (len(text), None, text.splitlines(keepends=True), name)
    module = sys.modules[_MODULE] = ModuleType(_MODULE)
    module.__file__ = name
    sys.path.insert(0, folder := str(path.parent.absolute()))
    try:
        with redirect_stdout(sys.stderr):  # Our own output may be IR or JSON.
            exec(compile(text, name, "exec"), vars(module))
    except SyntaxError as failure:
        where = Location(failure.filename or name, failure.lineno or 0, failure.offset or 1)
        raise CompileError(f"this is not valid Python: {failure.msg}", where) from None
    except (Exception, SystemExit) as failure:
        frames = [f for f in traceback.extract_tb(failure.__traceback__) if f.filename == name]
        line, column = (frames[-1].lineno, frames[-1].colno) if frames else (0, 0)
        where = Location(name, line or 0, (column or 0) + 1)
        if isinstance(failure, CompileError):
            raise CompileError(failure.message, failure.location or where, failure.remedy) from None
        raise _explained(failure, where) from None
    finally:
        if folder in sys.path:
            sys.path.remove(folder)
    return vars(module)


def _explained(failure: BaseException, where: Location) -> CompileError:
    message = f"running the file raised {type(failure).__name__}: {failure}"
    if not isinstance(failure, ModuleNotFoundError):
        remedy = 'put what a compile must not run under if __name__ == "__main__"'
        return CompileError(message, where, remedy)
    if extra := EXTRA_OF.get(failure.name or ""):
        return missing_extra(f"importing {failure.name}", extra, where)
    return CompileError(message, where, f"install it for {sys.executable}")
