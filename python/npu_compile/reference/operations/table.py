"""The table of meanings."""

from collections.abc import Callable
from typing import TypeVar

from npu_compile.reference.interpreter import Meaning

M = TypeVar("M", bound=Meaning)

MEANINGS: dict[str, Meaning] = {}


def means(*names: str) -> Callable[[M], M]:
    """Enters a function into the table, as the meaning of these operations."""

    def enter(meaning: M) -> M:
        MEANINGS.update(dict.fromkeys(names, meaning))
        return meaning

    return enter
