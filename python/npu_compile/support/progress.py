"""Lets a long step say what it is doing. The commands show these records; a library user may."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

LOG = logging.getLogger("npu_compile.progress")
NOTES = logging.getLogger("npu_compile.notes")
REPEAT_SECONDS = 30.0


@contextmanager
def step(doing: str) -> Iterator[None]:
    """Logs `doing` ("building the simulator") on entry, and an empty record on exit."""
    LOG.info(doing)
    try:
        yield
    finally:
        LOG.info("")


def note(text: str) -> None:
    """Logs a line that stays on the screen, and is also written where there is no terminal."""
    NOTES.info("%s", text)


@contextmanager
def repeating(status: Callable[[], str | None]) -> Iterator[None]:
    """Notes `status()` at intervals, so that a log file shows that a long step is alive."""
    start, ended = time.monotonic(), threading.Event()

    def repeat() -> None:
        while not ended.wait(REPEAT_SECONDS):
            minutes, seconds = divmod(round(time.monotonic() - start), 60)
            if text := status():
                note(f"{text} ({minutes}:{seconds:02} so far)")

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
