"""Output folders: naming one, and replacing one safely."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from npu_compile.builtin.sets import is_set
from npu_compile.support.errors import CompileError, Location
from npu_compile.toolchain.children import uninterrupted

MANIFEST = ".npu-compile"  # This lists the files that we wrote. We replace or remove no others.

_ELSEWHERE = "choose another folder with -o"


def default_output(
    source: Path | None, ops: Sequence[Path], target: str, existing_npu: bool
) -> Path:
    """build/<stem>, with a suffix so that one kind of output does not replace another."""
    named = source or ops[0]
    stem = "stdin" if str(named) == "-" else named.stem
    stem = stem.replace(":", "-") if is_set(named) else stem
    if target != "npu":
        return Path("build", f"{stem}-{target}")
    return Path("build", f"{stem}-on-npu" if existing_npu else stem)


@contextmanager
def output_folder(
    path: Path, keep: Sequence[Path] = (), add: bool = False, hold: ExitStack | None = None
) -> Iterator[Path]:
    """Yields an empty folder, whose files move to `path` if the block ends without an exception.

    They replace an earlier output there, or with `add` join it, and touch nothing else. `keep`
    names inputs, files or folders, that must stay as they are. Other compiles into `path` wait
    until `hold` is closed.
    """
    _check_destination(path, keep)
    _check_kept(path, set() if add else _manifest(path), keep)
    with tempfile.TemporaryDirectory(prefix="npu-compile-") as scratch:
        yield Path(scratch)
        with ExitStack() as undo, ExitStack() as lock:
            _make_folder(path, undo)
            lock.enter_context(_locked(path))
            with uninterrupted():
                _replace(path, Path(scratch), keep, add)
                undo.pop_all()
            if hold is not None:
                hold.push(lock.pop_all())


def _check_destination(path: Path, keep: Sequence[Path]) -> None:
    """Refuses a destination that cannot work, before the compile is spent on it."""
    where = Location(str(path))
    nearest = next(p for p in (path, *path.absolute().parents) if os.path.lexists(p))
    if not nearest.is_dir():
        what = "this" if nearest == path else f"'{nearest}'"
        raise CompileError(
            f"cannot write the output here: {what} is not a folder", where, _ELSEWHERE
        )
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise CompileError(f"no permission to write in '{nearest}'", where, _ELSEWHERE)
    _check_kept(path, {Path()}, keep)


def _check_kept(path: Path, names: set[Path], keep: Sequence[Path]) -> None:
    folder = path.resolve()
    for kept, resolved in ((kept, kept.resolve()) for kept in keep):
        if any((folder / name).is_relative_to(resolved) for name in names):
            message = f"the output would change '{kept}', an input"
            raise CompileError(message, Location(str(path)), _ELSEWHERE)


def _check_room(path: Path, new: set[Path], old: set[Path]) -> None:
    """Refuses to overwrite a user's file, or to write through a link to somewhere else."""
    for name in sorted(new | old):
        blockers = [p for p in name.parents[:-1] if (path / p).is_symlink() or (path / p).is_file()]
        if (path / name).is_dir() or (name not in old and os.path.lexists(path / name)):
            blockers.append(name)
        if blockers:
            message = f"'{blockers[0]}' is in the way, and npu-compile did not write it"
            raise CompileError(message, Location(str(path)), f"move it away, or {_ELSEWHERE}")


def _replace(path: Path, scratch: Path, keep: Sequence[Path], add: bool) -> None:
    new = {file.relative_to(scratch) for file in scratch.rglob("*") if file.is_file()}
    ours = _manifest(path)
    old = ours & new if add else ours
    _check_kept(path, new, keep)
    _check_room(path, new, old)
    for stale in path.glob(f"{MANIFEST}-{'?' * 8}"):  # A killed compile left these.
        shutil.rmtree(stale, ignore_errors=True)
    # All that takes disk space comes first, beside the old output. Then only renames are left.
    with tempfile.TemporaryDirectory(prefix=f"{MANIFEST}-", dir=path) as name, ExitStack() as undo:
        staging = Path(name)
        for number, file in enumerate(sorted(new)):
            try:
                shutil.copyfile(scratch / file, staging / f"new{number}")
            except OSError as failure:  # It names the source, but the destination is what is full.
                raise OSError(failure.errno, failure.strerror, str(path / file)) from None
        for label, files in (("both", ours | new), ("final", ours - old | new)):
            (staging / label).write_text(json.dumps(sorted(map(str, files)), indent=0) + "\n")
        if (path / MANIFEST).is_file():  # It is copied, so that a manifest exists at every moment.
            shutil.copyfile(path / MANIFEST, staging / "earlier")
            undo.callback((staging / "earlier").replace, path / MANIFEST)
        else:
            undo.callback((path / MANIFEST).unlink, missing_ok=True)
        (staging / "both").replace(path / MANIFEST)  # It covers old and new, if we are killed.
        for number, file in enumerate(sorted(old)):
            _move(path / file, staging / f"old{number}", undo)
        for number, file in enumerate(sorted(new)):
            _make_folder((path / file).parent, undo)
            _move(staging / f"new{number}", path / file, undo)
        (staging / "final").replace(path / MANIFEST)
        undo.pop_all()
    for folder in sorted({parent for file in old for parent in file.parents[:-1]}, reverse=True):
        _remove_if_empty(path / folder)


def _manifest(path: Path) -> set[Path]:
    try:
        names = map(Path, json.loads((path / MANIFEST).read_bytes()))
        return {name for name in names if name.parts and not {"/", ".."} & set(name.parts)}
    except (OSError, RecursionError, TypeError, ValueError):
        return set()


def _move(source: Path, target: Path, undo: ExitStack) -> None:
    if os.path.lexists(source):
        undo.callback(lambda: os.path.lexists(target) and target.replace(source))
        source.replace(target)


def _make_folder(path: Path, undo: ExitStack) -> None:
    for folder in (*reversed(path.parents), path):
        if not folder.is_dir():
            undo.callback(_remove_if_empty, folder)
            folder.mkdir(exist_ok=True)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Makes two compiles into one folder take turns."""
    from filelock import FileLock

    path = folder / f"{MANIFEST}.lock"
    with FileLock(path):
        try:
            yield
        finally:
            path.unlink(missing_ok=True)  # Whoever waits for it notices, and locks a new one.
