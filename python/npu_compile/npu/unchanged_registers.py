"""The pass that writes a register only when its value changes."""

from collections import defaultdict
from dataclasses import dataclass
from typing import ClassVar

from torch_mlir import ir
from torch_mlir.dialects import arith, scf

from npu_compile.dialects.base import entry_function, walk
from npu_compile.dialects.passes import Pass, run_upstream
from npu_compile.lowering.runtime_calls import constant_bits
from npu_compile.npu.execution import constant_steps

# These calls set registers that persist. So many of their first arguments say which registers.
SETTERS = {
    "npu_ssr_level": 2, "npu_ssr_element": 1, "npu_loop": 2, "npu_shape": 1, "npu_switches": 2,
    "npu_scalar": 2, "npu_dma_level": 1, "npu_dma_pattern": 0, "npu_dma_offset": 1,
    "npu_dma_table": 0,
    "snrt_ssr_loop_1d": 1, "snrt_ssr_loop_2d": 1, "snrt_ssr_loop_3d": 1, "snrt_ssr_loop_4d": 1,
}  # fmt: skip
STARTERS = ("npu_start", "npu_dma_start", "npu_dma_fill", "npu_dma_shuffle")

Key = tuple[object, ...]
State = dict[Key, object]  # A register with None or with no entry has an unknown value.


@dataclass(frozen=True)
class SkipUnchangedRegisters(Pass):
    """In a loop, a register that keeps one value is written in the first step alone."""

    name: ClassVar[str] = "skip-unchanged-registers"

    def apply(self, module: ir.Module) -> None:
        run_upstream(module, "canonicalize")  # It gathers the constants at the top.
        for block in entry_function(module).regions[0].blocks:
            _thin(block, {}, set())


def _written(op: ir.Operation) -> tuple[Key, object] | None:
    """Returns the registers that a call sets, and their value if it is constant."""
    name = op.attributes["callee"].value if op.name == "func.call" else ""
    if name in ("snrt_dma_start_2d", "npu_dma_gather"):
        return ("npu_dma_level", 0), None
    if name == "npu_table":  # Each table has one pointer.
        return (name,), tuple(op.operands)
    if name not in SETTERS:
        return None
    arguments = tuple(map(constant_bits, op.operands))
    family = "snrt_ssr_loop" if name.startswith("snrt_ssr_loop") else name
    return (family, *arguments[: SETTERS[name]]), None if None in arguments else arguments


def _values(op: ir.Operation) -> dict[Key, set[object]]:
    found = defaultdict(set)
    for key, value in filter(None, map(_written, walk(op, "func.call"))):
        found[key].add(value)
    return found


def _thin(block: ir.Block, state: State, steady: set[Key]) -> None:
    """Drops writes that change nothing. `steady` registers have one value in this loop."""
    first_only: list[ir.Operation] = []
    for op in [each.operation for each in block.operations]:
        if written := _written(op):
            key, value = written
            if value is not None and state.get(key) == value:
                op.erase()
            elif key in steady:
                first_only.append(op)
            state[key] = value
        elif len(op.regions):
            _thin_regions(op, state)
        elif first_only and op.name == "func.call" and op.attributes["callee"].value in STARTERS:
            _guard(first_only)
            first_only = []


def _thin_regions(op: ir.Operation, state: State) -> None:
    values = _values(op)
    for key, written in values.items():
        if written != {state.get(key)}:
            state.pop(key, None)
    steady = {key for key, written in values.items() if len(written) == 1 and None not in written}
    for block in (block for region in op.regions for block in region.blocks if values):
        inner = dict(state)
        _thin(block, inner, steady if op.name == "scf.for" else set())
        if constant_steps(op):  # The loop runs at least once.
            state |= inner


def _guard(calls: list[ir.Operation]) -> None:
    """Moves one job's steady writes under a test for the loop's first step."""
    loop = calls[0].parent.opview
    with calls[0].location, ir.InsertionPoint(calls[0]):
        is_first = arith.cmpi(arith.CmpIPredicate.eq, loop.induction_variable, loop.lowerBound)
        with ir.InsertionPoint(scf.IfOp(is_first).then_block):
            end = scf.YieldOp([])
    for call in calls:
        call.move_before(end)
