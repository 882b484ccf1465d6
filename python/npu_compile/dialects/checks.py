"""What the verifiers of our dialects have in common. Messages read like MLIR's own."""

from collections.abc import Iterable
from typing import Any

from torch_mlir import ir

from npu_compile.dialects.base import error_at
from npu_compile.support.errors import counted


def require(op: ir.Operation, condition: object, message: str) -> None:
    if not condition:
        raise error_at(op, f"'{op.name}' op {message}")


def expect_counts(
    op: ir.Operation,
    operands: int | None = None,
    results: int | None = None,
    regions: int | None = None,
) -> None:
    """Checks the counts that are given."""
    for noun, expected, actual in (
        ("operand", operands, len(op.operands)),
        ("result", results, len(op.results)),
        ("region", regions, len(op.regions)),
    ):
        if expected is not None:
            require(op, actual == expected, f"needs {counted(expected, noun)}, but has {actual}")


def attribute(op: ir.Operation, name: str, kind: type, described: str) -> Any:
    """The attribute `name`, which must be there and be a `kind`."""
    found = op.attributes[name] if name in op.attributes else None  # noqa: SIM401
    require(op, isinstance(found, kind), f"needs {described} as its attribute '{name}'")
    return found


def single_block(op: ir.Operation, region: ir.Region, terminator: str) -> ir.Block:
    """The region's only block, which must end with `terminator`."""
    blocks = len(region.blocks)
    require(op, blocks == 1, f"needs one block in each region, but one has {blocks}")
    body = region.blocks[0].operations
    ends_well = len(body) > 0 and body[len(body) - 1].operation.name == terminator
    require(op, ends_well, f"needs '{terminator}' at the end of each region")
    return region.blocks[0]


def same_types(
    op: ir.Operation, what: str, got: Iterable[ir.Type], expected: Iterable[ir.Type]
) -> None:
    got, expected = list(got), list(expected)
    if got != expected:
        require(op, False, f"has {what} of types {_listed(got)}, but needs {_listed(expected)}")


def _listed(types: Iterable[ir.Type]) -> str:
    return f"({', '.join(map(str, types))})"
