"""The estimate and the table by layer, as text."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from npu_compile.cli.console import aligned
from npu_compile.report.names import shortened

if TYPE_CHECKING:
    from npu_compile.report.layers import Layer
    from npu_compile.report.model import Prediction

WIDEST_NAME = 36

_COLUMNS = ("layer", "unit", "cycles", "of peak", "DMA bytes", "held back by")


def layer_table(layers: Sequence["Layer"]) -> str:
    if not layers:
        return "no table by layer: which jobs run is decided at run time"
    return "\n".join(aligned([_COLUMNS, *map(_row, layers)], ("layer", "unit", "held back by")))


def estimate_line(expected: "Prediction") -> str:
    line = f"estimate: {expected.cycles:,} cycles"
    if expected.core_cycles:
        line += f", of which the core computes for about {expected.core_cycles:,}"
    line += "; sizes that the data decide count as their maxima" * expected.at_most
    return line + "; each loop and branch that the data steer counts once" * expected.guessed


def _row(layer: "Layer") -> tuple[str, ...]:
    return (
        shortened(layer.name, WIDEST_NAME),
        "+".join(layer.units),
        f"{layer.cycles:,}",
        "" if layer.share_of_peak is None else f"{layer.share_of_peak:.0%}",
        f"{layer.dma_bytes:,}",
        layer.held_back_by or "",
    )
