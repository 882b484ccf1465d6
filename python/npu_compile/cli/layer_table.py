"""The table by layer, as text."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from npu_compile.report.names import shortened

if TYPE_CHECKING:
    from npu_compile.report.layers import Layer

WIDEST_NAME = 36

_COLUMNS = {
    "layer": "<", "unit": "<", "cycles": ">", "of peak": ">", "DMA bytes": ">", "held back by": "<",
}  # fmt: skip


def layer_table(layers: Sequence["Layer"]) -> str:
    if not layers:
        return "no table by layer: which jobs run is decided at run time"
    rows = [tuple(_COLUMNS), *map(_row, layers)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    specs = [f"{align}{width}" for align, width in zip(_COLUMNS.values(), widths, strict=True)]
    return "\n".join("  ".join(map(format, row, specs)).rstrip() for row in rows)


def _row(layer: "Layer") -> tuple[str, ...]:
    return (
        shortened(layer.name, WIDEST_NAME),
        "+".join(layer.units),
        f"{layer.cycles:,}",
        "" if layer.share_of_peak is None else f"{layer.share_of_peak:.0%}",
        f"{layer.dma_bytes:,}",
        layer.held_back_by or "",
    )
