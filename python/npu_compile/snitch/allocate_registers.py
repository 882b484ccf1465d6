"""The pass that gives a register to each value of a streaming region, and never spills."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import ClassVar

from torch_mlir import ir

from npu_compile.dialects.base import error_at, walk
from npu_compile.dialects.passes import Pass
from npu_compile.dialects.snitch import body_of

# ft0 to ft2 are the streams. Arguments arrive from fa0 up, and fs registers must be saved.
REGISTERS = (
    *(f"ft{n}" for n in range(3, 12)),
    *(f"fa{n}" for n in reversed(range(8))),
    *(f"fs{n}" for n in range(12)),
)
CALLER_SAVED = REGISTERS.index("fs0")
ATTRIBUTE = "registers"


@dataclass(frozen=True)
class AllocateRegisters(Pass):
    """Gives each value of a snitch.streaming a register, by its lifetime in SSA form."""

    name: ClassVar[str] = "snitch-allocate-registers"

    def apply(self, module: ir.Module) -> None:
        for region in walk(module, "snitch.streaming"):
            names = _Lifetimes(region).coloured()
            for op in walk(region):
                if len(op.results):
                    chosen = [ir.StringAttr.get(names[result]) for result in op.results]
                    op.attributes[ATTRIBUTE] = ir.ArrayAttr.get(chosen)


def outside_values(region: ir.Operation) -> list[ir.Value]:
    """The doubles that the region only reads. LLVM keeps them in the registers that are left."""
    inner = walk(region)[1:]
    own = {value for op in inner for value in op.results}
    own |= {a for op in (region, *inner) for r in op.regions for a in r.blocks[0].arguments}
    return list(dict.fromkeys(v for op in inner for v in op.operands if v not in own))


class _Lifetimes:
    """When each value is alive. The values that one loop carries are tied to one register."""

    def __init__(self, region: ir.Operation) -> None:
        self.region = region
        self.spans: dict[ir.Value, list[int]] = {}  # Each runs from a definition to the last use.
        self.tied: dict[ir.Value, list[ir.Value]] = {}
        self.streams: dict[ir.Value, str] = {}
        self._follow(region, count())

    def _follow(self, parent: ir.Operation, clock: Iterator[int]) -> None:
        for op in body_of(parent):
            now = next(clock)
            self._use(list(op.operands), now)
            if op.name == "snitch.loop":
                now = self._follow_loop(op, now, clock)
            elif op.name in ("snitch.pop", "snitch.push"):
                self.streams[[*op.operands, *op.results][0]] = f"ft{op.attributes['mover'].value}"
            self.spans |= {result: [now, now] for result in op.results}

    def _follow_loop(self, loop: ir.Operation, start: int, clock: Iterator[int]) -> int:
        arguments = list(loop.regions[0].blocks[0].arguments)
        before = set(self.spans)
        self.spans |= {argument: [start, start] for argument in arguments}
        self._follow(loop, clock)
        end = next(clock)
        self._use([v for op in walk(loop)[1:] for v in op.operands if v in before], end)
        for values in zip(loop.operands, arguments, body_of(loop)[-1].operands, loop.results):
            if not all(value in self.spans for value in values[:3]):
                raise error_at(loop, "this loop carries a value from outside", "copy it with fmv.d")
            group = list(dict.fromkeys(v for each in values for v in self.tied.get(each, [each])))
            self.tied |= dict.fromkeys(group, group)
        return end

    def _use(self, values: list[ir.Value], now: int) -> None:
        for value in values:
            if value in self.spans:
                self.spans[value][1] = now

    def coloured(self) -> dict[ir.Value, str]:
        """Hands out registers in the order of definition, which needs the fewest for intervals."""
        available = REGISTERS[: max(0, len(REGISTERS) - len(outside_values(self.region)))]
        names, free_from = dict(self.streams), dict.fromkeys(available, 0)
        for value, (start, _) in sorted(self.spans.items(), key=lambda pair: pair[1][0]):
            if value in names:
                continue
            group = self.tied.get(value, [value])
            spans = sorted(self.spans[member] for member in group)
            if any(later[0] < earlier[1] for earlier, later in zip(spans, spans[1:])):  # noqa: RUF007
                message = "a loop's value is still needed when its next one is computed"
                raise error_at(self.region, message, "copy it with fmv.d")
            name = next((name for name in available if free_from[name] <= start), None)
            if name is None:
                raise error_at(self.region, f"this needs more than {len(REGISTERS)} registers")
            free_from[name] = spans[-1][1]
            names |= dict.fromkeys(group, name)
        return names
