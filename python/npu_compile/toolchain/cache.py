"""Keeps what is slow to build. An entry is whole or absent, even while others build it."""

import hashlib
import os
import re
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from npu_compile.support import progress
from npu_compile.support.errors import CompileError
from npu_compile.toolchain import children

VARIABLE = "NPU_COMPILE_CACHE"
SIZE_VARIABLE = "NPU_COMPILE_CACHE_MIB"
DEFAULT_MIB = 1024
GRACE_SECONDS = 3600  # An entry that was asked for this recently may be in use, so it stays.
PRUNE_SECONDS = 300  # Pruning looks at every file, so builds that follow each other share it.

_ENTRY = re.compile(r"[0-9a-f]{24}")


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
    with suppress(OSError):  # A cache may be read-only.
        os.utime(entry)
    if entry.is_dir():
        return entry
    with writing(entry):
        _prune()
        with progress.step(doing), _locked(entry):
            if not entry.is_dir():
                _fill(entry, build)
    return entry


@contextmanager
def writing(entry: Path) -> Iterator[None]:
    """Makes the folder that holds `entry`, and explains a failure to write there."""
    try:
        entry.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as failure:
        raise CompileError(
            f"cannot write to the cache in {root()}: {failure.strerror}",
            remedy=f"set {VARIABLE} to a writable folder with free space",
        ) from None


def keep_only(folder: Path, pattern: str) -> None:
    """Removes a build's by-products."""
    for path in folder.iterdir():
        if path.is_dir():
            shutil.rmtree(path)
        elif not path.match(pattern):
            path.unlink()


def _fill(entry: Path, build: Callable[[Path], object]) -> None:
    _remove_partials(entry)
    partial = entry.with_suffix(f".partial{os.getpid()}")
    try:
        partial.mkdir()
        build(partial)
        partial.rename(entry)
    finally:
        with children.uninterrupted():
            _remove_partials(entry)


def _remove_partials(entry: Path) -> None:
    for partial in entry.parent.glob(f"{entry.name}.partial*"):
        shutil.rmtree(partial, ignore_errors=True)


def _locked(entry: Path, wait: bool = True) -> AbstractContextManager[object]:
    """The system drops the lock if this process dies. An interruption ends the wait."""
    from filelock import FileLock

    lock = FileLock(entry.with_suffix(".lock"))
    return lock.acquire(blocking=wait, cancel_check=children.check_stopping)


def _prune() -> None:
    """Removes what killed builds left, and the entries that were used least recently."""
    room, cutoff, stamp = _bound(), time.time() - GRACE_SECONDS, root() / "pruned"
    with suppress(OSError):
        if 0 <= time.time() - stamp.stat().st_mtime < PRUNE_SECONDS:
            return
    with suppress(OSError):
        stamp.touch()
    locks = [lock for lock in root().glob("*/*.lock") if _ENTRY.fullmatch(lock.stem)]
    uses = {lock.with_suffix(""): _last_use(lock) for lock in locks}
    for entry in sorted(uses, key=uses.__getitem__, reverse=True):
        with suppress(OSError):  # Another process may be building or pruning it.
            room -= _bytes(entry)
            if uses[entry] < cutoff and (room < 0 or not entry.is_dir()):
                _remove(entry)


def _remove(entry: Path) -> None:
    with _locked(entry, wait=False), children.uninterrupted():
        if entry.is_dir():
            entry.rename(entry.with_suffix(".partial"))  # No process sees half an entry.
        _remove_partials(entry)
        entry.with_suffix(".lock").unlink()


def _bound() -> int:
    mib = os.environ.get(SIZE_VARIABLE) or str(DEFAULT_MIB)
    if not re.fullmatch(r"[0-9]{1,12}", mib):
        raise CompileError(f"{SIZE_VARIABLE} cannot be '{mib}'", remedy="give a whole number")
    return int(mib) << 20


def _last_use(lock: Path) -> float:
    for path in (lock.with_suffix(""), lock):
        with suppress(OSError):
            return path.stat().st_mtime
    return time.time()


def _bytes(entry: Path) -> int:
    return sum(path.lstat().st_size for path in entry.rglob("*"))
