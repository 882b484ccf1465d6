"""Finds outside programs and checks their versions."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from npu_compile.support.errors import CompileError
from npu_compile.support.resources import TOOLS
from npu_compile.toolchain.process import run

_USED: ContextVar[dict[str, str]] = ContextVar("used")


@dataclass(frozen=True)
class Program:
    path: Path
    version: str


@dataclass(frozen=True)
class Tool:
    """A program that we need. The variable NPU_<NAME> names it when the search would miss it."""

    name: str
    commands: tuple[str, ...]
    remedy: str
    oldest: tuple[int, ...] = ()
    version_flag: str = "--version"

    @property
    def variable(self) -> str:
        return f"NPU_{self.name.upper()}"

    @property
    def is_chosen(self) -> bool:
        return bool(os.environ.get(self.variable))

    def find(self) -> Program:
        """The first candidate that is new enough, or an error that says what was found."""
        chosen = os.environ.get(self.variable)
        paths = _candidates((chosen,) if chosen else self.commands)
        rejected = []
        for path in paths:
            version = _version(path, self.version_flag)
            if version and tuple(map(int, version.split("."))) >= self.oldest:
                record(self.name, version)
                return Program(path, version)
            rejected.append(f"{path} is version {version}" if version else f"{path} does not run")
        remedy = f"{self.remedy}, or set {self.variable} to its path"
        if rejected:
            raise CompileError(f"no usable {self.name} was found: {rejected[0]}", remedy=remedy)
        where = f"at {self.variable}={chosen}" if chosen else "on PATH"
        raise CompileError(f"{self.name} was not found {where}", remedy=remedy)


def _candidates(commands: tuple[str, ...]) -> Iterator[Path]:
    for folder in [str(TOOLS), *os.get_exec_path()]:
        for command in commands:
            if found := shutil.which(command, path=folder):
                yield Path(found).absolute()


@cache
def _version(path: Path, flag: str) -> str | None:
    try:
        said = run([path, flag], timeout=60).stdout
    except CompileError:
        return None
    number = re.search(r"(?<![\w.])\d+(\.\d+)+", said)
    return number.group() if number else None


@contextmanager
def recording() -> Iterator[dict[str, str]]:
    """Collects the names and versions of the tools that this thread uses."""
    token = _USED.set({})
    try:
        yield _USED.get()
    finally:
        _USED.reset(token)


def record(name: str, version: str) -> None:
    _USED.get({})[name] = version
