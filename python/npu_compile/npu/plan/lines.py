"""Line buffers: a slot in which neighbouring tiles overlap, so that their halo is loaded once.

Take a 3 x 3 window, and tiles of one row. Each tile reads 3 rows, of which 2 are the last tile's.
A line buffer for 4 tiles has 6 rows, and the tiles start at its rows 0, 1, 2 and 3. Each loads only
its last row. A stream cannot wrap around, so the fifth tile starts at row 0 again, and loads all 3.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from npu_compile.npu.plan.job_cost import ceil_div
from npu_compile.npu.plan.tile_box import TileBox

Part = Literal["whole", "new"]  # A transfer moves this part of a tile's box.
PARTS: tuple[Part, ...] = ("whole", "new")


@dataclass(frozen=True)
class Slide:
    """How a box moves from one tile of a loop to the next: along one dimension, by less than its
    extent."""

    loop: int
    dim: int
    advance: int
    halo: int  # So many positions belong to the tile before it too.

    @staticmethod
    def of(
        box: TileBox,
        sizes: Callable[[Sequence[int]], Sequence[int]],
        tile: Sequence[int],
        loop: int,
        stride: int,
    ) -> "Slide | None":
        """`sizes` gives the task's bounds in a tile. A step of `loop` is `stride` elements."""
        longer = [size + (n == loop) for n, size in enumerate(tile)]
        extents, others = (box.bounds(sizes(each))[1] for each in (tile, longer))
        grown = [(dim, b - a) for dim, (a, b) in enumerate(zip(extents, others)) if b != a]
        if len(grown) != 1:
            return None
        ((dim, step),) = grown
        halo = extents[dim] - step * tile[loop]
        slides = halo > 0 and step * box.strides[dim] == stride
        return Slide(loop, dim, step * tile[loop], halo) if slides else None

    @property
    def shared(self) -> int:
        """A tile reads what so many tiles before it loaded."""
        return ceil_div(self.halo, self.advance)


@dataclass(frozen=True)
class Line:
    slide: Slide
    tiles: int  # So many tiles fit, before it starts again.
    turns: tuple[int, ...]  # Each step of these inner tile loops has a line buffer of its own.
    overlaps: bool  # Tiles lie in ranges of addresses apart, so one can load while another is read.

    @property
    def depth(self) -> int:
        """It overlaps loading with computing as so many plain buffers do."""
        return max(1, self.tiles - self.slide.shared) if self.overlaps else 1
