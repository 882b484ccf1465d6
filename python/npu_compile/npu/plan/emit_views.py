"""Builds the memrefs through which tiles are read and written."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import TypeAlias

import numpy as np
from torch_mlir import ir
from torch_mlir.dialects import affine, memref

from npu_compile.dialects.base import DYNAMIC, element_bytes, index
from npu_compile.dialects.constants import constant_attribute
from npu_compile.nest.limits import first_part
from npu_compile.nest.tables import Bits, fits_a_word, read_bits
from npu_compile.support.memory_map import SCRATCHPAD_SYMBOL

Step: TypeAlias = ir.Value | int  # The step of a tile loop is a number where the loop is peeled.
Content = tuple[int, bytes]  # A constant has so many bytes, with this digest.
LARGE_CONSTANT = 1 << 14  # A constant of so many bytes is worth storing only once.


def content_of(data: Bits) -> Content:
    return data.nbytes, sha256(np.ascontiguousarray(data).data).digest()


class Extent(int):
    """The most steps of a level in a tile. The run takes only `size` of them."""

    size: ir.Value

    def __new__(cls, most: int, size: ir.Value) -> "Extent":
        made = super().__new__(cls, most)
        made.size = size
        return made


def shortened(whole: ir.Value, sizes: Sequence[int]) -> ir.Value:
    """The part of a memref of these `sizes` that the run uses."""
    short = {dim: each.size for dim, each in enumerate(sizes) if isinstance(each, Extent)}
    return first_part(whole, short) if short else whole


@dataclass(frozen=True)
class Sum:
    """`constant + sum(factor * step)`, optionally taken modulo a count and scaled."""

    constant: int
    terms: Sequence[tuple[int, Step]] = ()
    modulus: int | None = None
    scale: int = 1


def build_sum(*sums: Sum) -> Step:
    """An `affine.apply` of the total, or just a number if every step is one."""
    values: list[ir.Value] = []
    total: ir.AffineExpr = ir.AffineConstantExpr.get(0)
    for part in sums:
        expr: ir.AffineExpr = ir.AffineConstantExpr.get(part.constant)
        for factor, step in part.terms:
            if isinstance(step, int):
                expr = expr + factor * step
            elif factor:
                values += [] if step in values else [step]
                expr = expr + ir.AffineDimExpr.get(values.index(step)) * factor
        total = total + (expr % part.modulus if part.modulus else expr) * part.scale
    if not values:
        return int(ir.AffineConstantExpr(total).value)
    return affine.AffineApplyOp(ir.AffineMap.get(len(values), 0, [total]), values).result


def view(base: ir.Value, offset: Step, sizes: Sequence[int], strides: Sequence[int]) -> ir.Value:
    static = offset if isinstance(offset, int) else DYNAMIC
    layout = ir.StridedLayoutAttr.get(static, list(strides))
    kind = ir.MemRefType.get(list(sizes), base.type.element_type, layout)
    offsets = [] if isinstance(offset, int) else [offset]
    whole = memref.ReinterpretCastOp(
        kind, base, offsets, [], [], [static], list(sizes), list(strides)
    )
    return shortened(whole.result, sizes)


def start_of(value: ir.Value) -> tuple[ir.Value, Step]:
    """The base of a memref that may itself be a view, and its offset there."""
    offset = value.type.get_strides_and_offset()[1]
    if offset != DYNAMIC:
        return value, offset
    base, offset, *_ = memref.ExtractStridedMetadataOp(value).results
    return base, offset


class Globals:
    """The scratchpad, and the constants that the planner packs."""

    def __init__(self, module: ir.Module, scratchpad_bytes: int) -> None:
        self.module = module
        self.symbols = ir.SymbolTable(module.operation)
        self.bytes = ir.MemRefType.get([scratchpad_bytes], ir.IntegerType.get_signless(8))
        self.packed = 0
        self.named: dict[tuple[Content, str], str] = {}  # The second key is the element.

    def find_large_constants(self) -> dict[str, Content]:
        """Gives them by their names. `store` then uses them where it can."""
        contents = {}
        for op in self.module.body.operations:
            if isinstance(op, memref.GlobalOp) and op.constant and op.initial_value is not None:
                kind, name = op.type_.value, op.sym_name.value
                element = kind.element_type
                if (
                    fits_a_word(element)
                    and np.prod(kind.shape) * element_bytes(element) >= LARGE_CONSTANT
                ):
                    contents[name] = content_of(read_bits(op.initial_value, str(element)))
                    self.named.setdefault((contents[name], str(element)), name)
        return contents

    def scratchpad(self, address: int, size: int, element: str) -> ir.Value:
        if SCRATCHPAD_SYMBOL not in self.symbols:
            self._declare(SCRATCHPAD_SYMBOL, self.bytes, {})
        whole = memref.GetGlobalOp(self.bytes, SCRATCHPAD_SYMBOL).result
        kind = ir.MemRefType.get([size], ir.Type.parse(element))
        return memref.ViewOp(kind, whole, index(address), []).result

    def constant(self, data: Bits, element: str) -> ir.Value:
        return self.get(self.store(data, element))

    def get(self, name: str) -> ir.Value:
        return memref.GetGlobalOp(self.symbols[name].type_.value, name).result

    def store(self, data: Bits, element: str) -> str:
        """Gives the name of a global with these elements, in whatever shape."""
        key = (content_of(data), element) if data.nbytes >= LARGE_CONSTANT else None
        if key in self.named:
            return self.named[key]
        self.packed += 1
        kind = ir.MemRefType.get([data.size], ir.Type.parse(element))
        value = constant_attribute(data.reshape(-1), kind.element_type)
        name = self._declare(
            f"npu.packed{self.packed}", kind, {"initial_value": value, "constant": True}
        )
        return self.named.setdefault(key, name) if key else name

    def _declare(self, name: str, kind: ir.Type, fields: Mapping[str, object]) -> str:
        with ir.InsertionPoint.at_block_begin(self.module.body):
            visibility = "private" if fields else None
            made = memref.GlobalOp(name, kind, sym_visibility=visibility, **fields)
        return str(self.symbols.insert(made).value)
