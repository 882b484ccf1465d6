"""Keeps what is slow to build. An entry is either whole or absent, whoever else is running."""

import fcntl
import hashlib
import os
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

from npu_compile import progress
from npu_compile.errors import CompileError

VARIABLE = "NPU_COMPILE_CACHE"


def root() -> Path:
    if chosen := os.environ.get(VARIABLE):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "npu-compile"


def digest(parts: Iterable[str | bytes | Path]) -> str:
    """A hash of texts, and of files' names and contents."""
    total = hashlib.sha256()
    for part in parts:
        if isinstance(part, Path):
            part = part.name.encode() + b"\0" + part.read_bytes()
        total.update(hashlib.sha256(part.encode() if isinstance(part, str) else part).digest())
    return total.hexdigest()[:24]


def cached(
    kind: str, key: Iterable[str | bytes | Path], build: Callable[[Path], object], doing: str
) -> Path:
    """The folder that `build` fills for this key. `doing` is shown while the user waits."""
    entry = root() / kind / digest(key)
    if entry.is_dir():
        return entry
    try:
        entry.parent.mkdir(parents=True, exist_ok=True)
        with progress.step(doing), entry.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # the system drops it if this process dies
            if not entry.is_dir():
                _fill(entry, build)
    except OSError as failure:
        raise CompileError(
            f"cannot write to the cache in {root()}: {failure.strerror}",
            remedy=f"set {VARIABLE} to a writable folder with free space",
        ) from None
    return entry


def _fill(entry: Path, build: Callable[[Path], object]) -> None:
    for stale in entry.parent.glob(f"{entry.name}.partial*"):
        shutil.rmtree(stale, ignore_errors=True)
    partial = entry.with_suffix(f".partial{os.getpid()}")
    partial.mkdir()
    try:
        build(partial)
        partial.rename(entry)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def keep_only(folder: Path, pattern: str) -> None:
    """Removes a build's by-products."""
    for path in folder.iterdir():
        if path.is_dir():
            shutil.rmtree(path)
        elif not path.match(pattern):
            path.unlink()
