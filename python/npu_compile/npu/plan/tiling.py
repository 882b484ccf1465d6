"""The choices that the search makes for a stage. Its layout follows from them."""

from dataclasses import dataclass

from npu_compile.npu.plan.tasks import Label


@dataclass(frozen=True)
class Buffering:
    """How an operand's tiles lie in the scratchpad. None leaves it to the planner."""

    buffers: int | None = None
    reuse: bool = False  # Tiles are kept across the outer loops that the operand does not move in.
    transpose: bool = False  # The DMA makes a tile contiguous along the array's columns.
    padding: int | None = None  # These bytes lie between the rows that a streamer moves together.
    reuse_at: int | None = None  # A line buffer slides along this loop, and holds `buffers` tiles.
    buffer_at: int | None = None  # Tiles are kept across the loops inside this one.


@dataclass(frozen=True)
class Tiling:
    tile: tuple[int, ...]  # Each loop of the root takes this many steps in a tile.
    order: tuple[int, ...]  # The outermost tile loop comes first.
    buffers: int = 2  # An operand has this many unless its `buffering` says otherwise.
    buffering: frozenset[tuple[Label, Buffering]] = frozenset()
    compute_at: tuple[tuple[int, int], ...] = ()  # Each pair is a producer and its tile loop.
