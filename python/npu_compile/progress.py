"""Lets a long step say what it is doing. The commands show these records; a library user may."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

LOG = logging.getLogger("npu_compile.progress")


@contextmanager
def step(doing: str) -> Iterator[None]:
    """Logs `doing` ("building the simulator") on entry, and an empty record on exit."""
    LOG.info(doing)
    try:
        yield
    finally:
        LOG.info("")
