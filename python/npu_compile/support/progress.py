"""Lets a long step say what it is doing. The commands show these records; a library user may."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

LOG = logging.getLogger("npu_compile.progress")
NOTES = logging.getLogger("npu_compile.notes")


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
