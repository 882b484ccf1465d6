"""Users' names, made fit to show."""

from collections import Counter
from collections.abc import Iterable


def printable(name: str) -> str:
    """Control characters could break a line, steer a terminal, or reverse the text near them."""
    return name if name.isprintable() else "".join(c if c.isprintable() else "?" for c in name)


def shortened(name: str, widest: int) -> str:
    """Keeps the end of a path. Of names that a converter joined with ';', keeps the first."""
    name = printable(name)
    if len(name) > widest:
        name = name.partition(";")[0] or name
    return name if len(name) <= widest else f"...{name[3 - widest :]}"


def nicknames(layers: Iterable[str]) -> dict[str, str]:
    """Names each layer by the last unique part of its path: `conv_3` for `model/conv_3/Relu`."""
    paths = {layer: layer.split("/") for layer in layers}
    counts = Counter(part for path in paths.values() for part in set(path))
    return {
        layer: next((p for p in reversed(path) if counts[p] == 1 and p[:1].isalpha()), layer)
        for layer, path in paths.items()
    }


def figure(value: float) -> str:
    """Writes an estimate with three digits: "12,300", "4.56", "0.0789"."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:#.3g}"
