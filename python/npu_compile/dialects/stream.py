"""The `stream` dialect of td/stream.td: its types and verifiers."""

from collections.abc import Callable
from typing import Literal

from torch_mlir import ir

from npu_compile.dialects._stream_ops_gen import (
    ChannelOp,
    GenericOp,
    StridedReadOp,
    StridedWriteOp,
    YieldOp,
)
from npu_compile.dialects.base import defining_op
from npu_compile.dialects.checks import attribute, expect_counts, require, same_types, single_block

__all__ = ["ChannelOp", "GenericOp", "StridedReadOp", "StridedWriteOp", "YieldOp"]

Direction = Literal["readable", "writable"]


def stream_type(direction: Direction, element: ir.Type) -> ir.Type:
    return ir.OpaqueType.get("stream", f"{direction}<{element}>")


def element_type(kind: ir.Type, direction: Direction) -> ir.Type | None:
    """None if `kind` is no stream of that direction."""
    if isinstance(kind, ir.OpaqueType) and kind.dialect_namespace == "stream":
        name, _, rest = kind.data.partition("<")
        try:
            return ir.Type.parse(rest.removesuffix(">")) if name == direction else None
        except ir.MLIRError:
            pass
    return None


def _numbers(op: ir.Operation, name: str) -> list[int]:
    return list(attribute(op, name, ir.DenseI64ArrayAttr, "an array<i64>"))


def _bounds(op: ir.Operation) -> list[int]:
    bounds = _numbers(op, "bounds")
    require(op, all(bound > 0 for bound in bounds), "needs bounds of at least 1")
    return bounds


def _used_once(op: ir.Operation) -> None:
    for result in op.results:
        users = [use.owner.operation.name for use in result.uses]
        require(op, users == ["stream.generic"], "needs one 'stream.generic' to use each stream")


def _strided(direction: Direction) -> Callable[[ir.Operation], None]:
    def verify(op: ir.Operation) -> None:
        expect_counts(op, operands=1, results=1, regions=0)
        source = op.operands[0].type
        require(op, isinstance(source, ir.MemRefType), f"needs a memref, but has {source}")
        same_types(op, "results", [op.result.type], [stream_type(direction, source.element_type)])
        attribute(op, "offset", ir.IntegerAttr, "an integer")
        paired = len(_bounds(op)) == len(_numbers(op, "strides"))
        require(op, paired, "needs one stride for each bound")
        _used_once(op)

    return verify


def _verify_channel(op: ir.Operation) -> None:
    expect_counts(op, operands=0, results=2, regions=0)
    element = element_type(op.results[0].type, "writable")
    paired = element is not None and op.results[1].type == stream_type("readable", element)
    require(op, paired, "needs a writable and a readable stream of one element type")
    _used_once(op)


def _verify_generic(op: ir.Operation) -> None:
    expect_counts(op, results=0, regions=1)
    sizes = list(attribute(op, "operandSegmentSizes", ir.DenseI32ArrayAttr, "an array<i32>"))
    counted = len(sizes) == 2 and min(sizes) >= 0 and sum(sizes) == len(op.operands)
    require(op, counted, "needs the counts of its inputs and outputs in 'operandSegmentSizes'")
    inputs, outputs = list(op.operands)[: sizes[0]], list(op.operands)[sizes[0] :]
    written = [element_type(value.type, "writable") for value in outputs]
    require(op, None not in written, "needs writable streams as its outputs")
    read = [element_type(value.type, "readable") or value.type for value in inputs]
    body = single_block(op, op.regions[0], "stream.yield")
    same_types(op, "body arguments", [argument.type for argument in body.arguments], read)
    yielded = body.operations[-1].operands
    same_types(op, "yielded values", [value.type for value in yielded], written)
    bounds, reduced = _bounds(op), attribute(op, "reduced", ir.IntegerAttr, "an integer").value
    require(op, 0 <= reduced <= len(bounds), f"cannot reduce {reduced} of {len(bounds)} loops")
    accumulators = _numbers(op, "accumulators")
    carried = len(accumulators) == len(outputs) and all(
        n == -1 or (0 <= n < len(read) and read[n] == kind)
        for n, kind in zip(accumulators, written, strict=True)
    )
    require(op, carried, "needs for each output an accumulator of its type, or -1")
    for number, value in enumerate(op.operands):
        once = number in accumulators or number >= len(inputs)
        expected = bounds[: len(bounds) - reduced] if once else bounds
        if (maker := defining_op(value)) and maker.name.startswith("stream.strided"):
            got = _bounds(maker)
            require(op, got == expected, f"needs bounds {expected} on operand {number}, not {got}")


def _verify_yield(op: ir.Operation) -> None:
    expect_counts(op, results=0, regions=0)
    require(op, op.parent.name == "stream.generic", "must end the body of a 'stream.generic'")


VERIFIERS: dict[str, Callable[[ir.Operation], None]] = {
    "stream.strided_read": _strided("readable"),
    "stream.strided_write": _strided("writable"),
    "stream.channel": _verify_channel,
    "stream.generic": _verify_generic,
    "stream.yield": _verify_yield,
}
