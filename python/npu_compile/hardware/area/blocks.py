"""The blocks by which area, paths and energy are reported."""

import re
from functools import cache
from typing import Literal, get_args

Kind = Literal["engine", "streamer", "interconnect", "dma", "queue", "control"]
Place = tuple[str, Kind]  # This is a block's name and its kind.

# An instance or a signal belongs to the first block whose pattern is in its path.
_BLOCKS: tuple[tuple[str, str, Kind], ...] = (
    (r"^u_matrix", "matrix array", "engine"),
    (r"^u_vector", "vector array", "engine"),
    (r"gen_(matrix|vector)\..*\.u_(jobs|registers)\b", r"\1 queue", "queue"),
    (r"gen_operand\[0]", "matrix reader a", "streamer"),
    (r"gen_operand\[1]", "matrix reader b", "streamer"),
    (r"u_initial", "matrix initial reader", "streamer"),
    (r"u_result", "matrix writer", "streamer"),
    (r"gen_(reader|writer)\[", r"vector \1s", "streamer"),
    (r"u_table\b", "vector table", "engine"),
    (r"gen_(matrix|vector)\.", r"\1 sequencer", "control"),
    (r"u_scratchpad|^memory\d", "interconnect", "interconnect"),
    (r"u_dma_(in|out)", r"DMA \1", "dma"),
    (r"^m_axi_a?r", "DMA in", "dma"),
    (r"^m_axi_", "DMA out", "dma"),
    (r"", "control port and counters", "control"),
)


@cache
def block_of(path: str) -> Place:
    matches = ((re.search(pattern, path), name, kind) for pattern, name, kind in _BLOCKS)
    return next((match.expand(name), kind) for match, name, kind in matches if match)


def in_order(place: Place) -> tuple[int, str]:
    return get_args(Kind).index(place[1]), place[0]
