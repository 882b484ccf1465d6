"""The parts of the system that can run an operation."""

from enum import StrEnum


class Unit(StrEnum):
    """The values are the words that reports, schedules and the IR use."""

    VECTOR = "vector"
    MATRIX = "matrix"
    DMA = "dma"
    CORE = "core"
