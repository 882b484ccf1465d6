"""Refuses what the later passes would get wrong in silence."""

from torch_mlir import ir
from torch_mlir.dialects import arith

from npu_compile.dialects.base import defining_op, error_at, walk


def refuse_other_roundings(module: ir.Module) -> None:
    """An operation that spells out the usual rounding loses the attribute, so PEs know it."""
    for op in walk(module):
        if op.name.startswith(("arith.", "math.")) and "roundingmode" in op.attributes:
            mode = arith.RoundingMode(op.attributes["roundingmode"].value)
            if mode != arith.RoundingMode.to_nearest_even:
                raise error_at(
                    op,
                    f"'{op.name}' cannot round {mode}: floats always round to the nearest even",
                    "leave out the rounding mode, or compute the rounding on the bits",
                )
            del op.attributes["roundingmode"]


def refuse_negative_pads(module: ir.Module) -> None:
    """MLIR accepts them, but gives them no meaning, and writes outside the result."""
    for op in walk(module, "tensor.pad"):
        if _cuts(op):
            raise error_at(
                op,
                "'tensor.pad' cannot pad by a negative amount",
                "cut the tensor with tensor.extract_slice, and pad that",
            )


def _cuts(pad: ir.Operation) -> bool:
    """Where an amount is known only at run time, the sizes may still show that it is negative."""
    source, *given = pad.operands
    makers = map(defining_op, given)
    values = (
        op.attributes["value"].value if op and op.name == "arith.constant" else 0 for op in makers
    )
    is_dynamic = ir.ShapedType.is_dynamic_size
    lows, highs = (
        [next(values) if is_dynamic(amount) else amount for amount in pad.attributes[name]]
        for name in ("static_low", "static_high")
    )
    return any(
        min(low, high) < 0 or (not is_dynamic(after) and after < low + before + high)
        for low, high, before, after in zip(lows, highs, source.type.shape, pad.result.type.shape)
    )
