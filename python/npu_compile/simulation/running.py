"""One first call of a compiled program."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from threading import get_ident
from typing import Any

from npu_compile.dialects.elements import Array
from npu_compile.simulation.program import RECORD, SOURCE
from npu_compile.simulation.results import Run
from npu_compile.simulation.session import Session, Simulator


def run(
    folder: Path,
    inputs: Sequence[Array] | None = None,
    *,
    simulator: Simulator = "rtl",
    **options: Any,
) -> Run:
    """Runs an output folder once. The options are those of `Session.call`."""
    if simulator != "model":
        with Session(folder, simulator) as session:
            return session.call(inputs, **options)
    session = _kept(folder, (get_ident(), version_of(folder)))
    session.reset()
    return session.call(inputs, **options)


def version_of(folder: Path) -> object:
    """This changes whenever the folder's program does."""
    files = [folder / RECORD, folder / SOURCE, folder / "hw/npu.json", *folder.glob("sw/*.elf")]
    stats = [file.stat() for file in files if file.is_file()]
    return tuple((each.st_ino, each.st_ctime_ns, each.st_size) for each in stats)


@lru_cache(maxsize=4)
def _kept(folder: Path, _version: object) -> Session:
    """Runs on the model share their start-up. Each thread has a session of its own."""
    return Session(folder, "model")
