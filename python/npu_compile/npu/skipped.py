"""Finds from which run-time size on each step of a loop runs, so that a run's jobs can be named.

A loop over tiles of 256 ends at `min((size - 1) / 256 + 1, 16)`. Its step 2 runs if that is 3 or
more, and so from a size of 513 on.
"""

from torch_mlir import ir

from npu_compile.dialects.base import defining_op
from npu_compile.nest.sizes import interval_of
from npu_compile.npu.execution import Steps


class Thresholds:
    """Follows the loops that may end early, as they are entered and left."""

    def __init__(self) -> None:
        self.open: list[ir.Value] = []  # These are their induction variables.
        self.sizes: set[ir.Value] = set()
        self._known: dict[tuple[ir.Value, int], int] = {}

    @property
    def hold(self) -> bool:
        """Whether one size, which lasts for the whole run, ends all loops."""
        blocks = (op.block if (op := defining_op(size)) else size.owner for size in self.sizes)
        return len(self.sizes) == 1 and next(blocks).owner.operation.name == "func.func"

    def at(self, steps: Steps) -> int | None:
        """The least size at which the run comes here, or None if it always does."""
        return max((self._of(variable, steps[variable]) for variable in self.open), default=None)

    def _of(self, variable: ir.Value, step: int) -> int:
        if (variable, step) not in self._known:
            size, self._known[variable, step] = _least(variable.owner.owner.upperBound, step + 1)
            self.sizes.add(size)
        return self._known[variable, step]


def _least(value: ir.Value, reached: int) -> tuple[ir.Value, int]:
    """The size that `value` grows with, and the least at which it has `reached` so much."""
    op = defining_op(value)
    if op is None or op.name not in ("arith.minsi", "arith.addi", "arith.subi", "arith.divui"):
        return value, reached
    low, high = interval_of(op.operands[1])
    if low != high:
        return value, reached
    by = int(low)
    undone = {"arith.addi": reached - by, "arith.subi": reached + by, "arith.divui": reached * by}
    return _least(op.operands[0], undone.get(op.name, reached))
