"""Records in an attribute which loops of a job are unrolled."""

from dataclasses import dataclass
from typing import Any

from torch_mlir import ir

from npu_compile.dialects.base import i64

_LISTS = ("rows", "columns", "depth", "interleave", "nibbles")


@dataclass(frozen=True)
class Spread:
    """Each axis has one loop or none. `rows` may have two that act as one, the outer first."""

    rows: tuple[int, ...] = ()
    columns: tuple[int, ...] = ()
    depth: tuple[int, ...] = ()
    interleave: tuple[int, ...] = ()
    count: int = 1  # So many steps of the interleaved loop are in flight together.
    window: int = 0  # If the columns have their own channels of `a`, this is the window's stride.
    nibbles: tuple[int, ...] = ()  # The innermost loop walks the halves of these inputs' bytes.

    def attribute(self) -> ir.Attribute:
        lists = {key: list(getattr(self, key)) for key in _LISTS}
        fields = {key: ir.DenseI64ArrayAttr.get(loops) for key, loops in lists.items() if loops}
        fields |= {"window": i64(self.window)} if self.window else {}
        return ir.DictAttr.get(fields | ({"count": i64(self.count)} if self.interleave else {}))

    @staticmethod
    def read(attribute: ir.Attribute) -> "Spread":
        fields: dict[str, Any] = {key: tuple(attribute[key]) for key in _LISTS if key in attribute}
        fields |= {key: attribute[key].value for key in ("count", "window") if key in attribute}
        return Spread(**fields)
