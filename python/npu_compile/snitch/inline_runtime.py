"""The pass that replaces the runtime's calls by as few writes of stream registers as will do."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import ClassVar

from torch_mlir import ir

from npu_compile.dialects.base import error_at, walk
from npu_compile.dialects.passes import Pass
from npu_compile.dialects.snitch import LEVELS, MOVERS
from npu_compile.lowering.runtime_calls import constant_bits
from npu_compile.snitch.assembly import (
    BOUNDS,
    INCREMENTS,
    READ_REGISTER,
    REPEAT,
    WRITE_REGISTER,
    configuration_address,
    inline_assembly,
    word,
)
from npu_compile.snitch.to_runtime import MEMORY_FENCE

ALL_MOVERS = 31

_LOOPS = tuple(f"snrt_ssr_loop_{n + 1}d" for n in range(LEVELS))
_STARTS = {"snrt_ssr_read": READ_REGISTER, "snrt_ssr_write": WRITE_REGISTER}
_CALLS = (*_LOOPS, *_STARTS, "snrt_ssr_repeat", "snrt_fpu_fence", MEMORY_FENCE)


@dataclass(frozen=True)
class InlineRuntime(Pass):
    """Inlines snrt_* calls, writing a register only when it changes, and for all movers at once."""

    name: ClassVar[str] = "snitch-inline-runtime"

    def apply(self, module: ir.Module) -> None:
        calls = [op for op in walk(module, "func.call") if _callee(op)]
        for block in dict.fromkeys(op.block for op in calls):
            _Registers().inline(block)
        for function in walk(module, "func.func"):
            if function.opview.is_external and function.attributes["sym_name"].value in _CALLS:
                function.erase()


def _callee(op: ir.Operation) -> str | None:
    name = op.attributes["callee"].value if op.name == "func.call" else None
    return name if name in _CALLS else None


class _Registers:
    """Follows the movers' registers through one block, at whose start nothing is known of them.

    Writes are collected in `wanted` until something else happens, so that a value which several
    movers need can be sent to all at once. Both tables are indexed by register and then by mover.
    """

    def __init__(self) -> None:
        self.known: dict[int, dict[int, int]] = defaultdict(dict)
        self.wanted: dict[int, dict[int, int]] = defaultdict(dict)
        self.callers: dict[int, str] = {}

    def inline(self, block: ir.Block) -> None:
        for op in [view.operation for view in block.operations]:
            with op.location, ir.InsertionPoint(op):
                if name := _callee(op):
                    self._call(name, op)
                    op.erase()
                elif op.name != "arith.constant":
                    self._flush()
                    if op.name == "func.call" or (len(op.regions) and "snitch" not in op.name):
                        self.known.clear()

    def _call(self, name: str, op: ir.Operation) -> None:
        values = list(op.operands)
        numbers = [constant_bits(value) for value in values[: 2 if name in _STARTS else None]]
        mover, *rest = [n for n in numbers if n is not None] or [0]
        if None in numbers or mover >= MOVERS:
            raise error_at(op, f"'{name}' needs a mover's number, and constants for its sizes")
        if name in _LOOPS:
            # The hardware adds one increment a step, so each undoes what the inner levels added.
            reached, levels = 0, len(rest) // 2
            for level, (bound, stride) in enumerate(zip(rest[:levels], rest[levels:], strict=True)):
                self._want(name, BOUNDS + level, mover, bound - 1)
                self._want(name, INCREMENTS + level, mover, (stride - reached) % 2**32)
                reached += (bound - 1) * stride
            return
        if name == "snrt_ssr_repeat":
            self._want(name, REPEAT, mover, rest[0] - 1)
            return
        self._flush()
        if name in _STARTS:
            _write(name, _STARTS[name] + rest[0], mover, values[2])
        elif name == MEMORY_FENCE:
            inline_assembly(["fence"], ["~{memory}"])
        else:
            lines = [f"fmv.x.w $0, fa0  # {name}", "mv $0, $0"]
            inline_assembly(lines, ["=r", "~{memory}"], results=[ir.IntegerType.get_signless(32)])

    def _want(self, name: str, register: int, mover: int, value: int) -> None:
        self.wanted[register][mover] = value
        self.callers[register] = name

    def _flush(self) -> None:
        for register, wanted in sorted(self.wanted.items()):
            known, name = self.known[register], self.callers[register]
            common, count = Counter(wanted.values()).most_common(1)[0]
            changes = sum(known.get(mover) != value for mover, value in wanted.items())
            # A repeat must not reach a mover that nobody resets.
            if 1 + len(wanted) - count < changes and (register != REPEAT or common == 0):
                _write(name, register, ALL_MOVERS, word(common))
                known.update(dict.fromkeys(range(MOVERS), common))
            for mover, value in wanted.items():
                if known.get(mover) != value:
                    _write(name, register, mover, word(value))
                    known[mover] = value
        self.wanted.clear()


def _write(name: str, register: int, mover: int, value: ir.Value) -> None:
    line = f"scfgwi ${{0:z}}, {configuration_address(register, mover)}  # {name}"
    inline_assembly([line], ["rJ", "~{memory}"], [value])
