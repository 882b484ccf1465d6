"""The pass that writes each streaming region as one piece of inline assembly.

LLVM cannot put anything into the middle of that, so no code of its own meets ft0 to ft2 while they
are streams. It still chooses the integer registers, and those of the doubles from outside.
"""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from torch_mlir import ir
from torch_mlir.dialects import arith, llvm

from npu_compile.dialects.base import defining_op, error_at, walk
from npu_compile.dialects.passes import Pass
from npu_compile.dialects.snitch import MOVERS, body_of
from npu_compile.kernel.bodies import constant_of
from npu_compile.snitch.allocate_registers import ATTRIBUTE, REGISTERS, outside_values
from npu_compile.snitch.fpu import value_of

SSR_CSR = 0x7C0
STATUS, REPEAT, BOUNDS, INCREMENTS, READ_REGISTER, WRITE_REGISTER = 0, 1, 2, 6, 24, 28
IMMEDIATES = range(-2048, 2048)

# Stock LLVM lacks Snitch's instructions. We never stagger, so frep.o's mask is always 0.
# There is no scfgri, because the default core decodes it as another instruction.
_MACROS = {
    "scfgwi value, address": r".insn i 0x2b, 2, zero, \value, \address",
    "scfgr value, address": r".insn r 0x2b, 1, 0, \value, x1, \address",
    "frep.o last, length, stagger, mask": r".insn i 0x0b, \stagger, x1, \last, \length - 1",
}


def define_macros(module: ir.Module) -> None:
    """The macros share one line, because Clang cannot read how MLIR's LLVM prints several."""
    pieces = (op.attributes["asm_string"].value for op in walk(module, "llvm.inline_asm"))
    words = {word for piece in pieces for word in piece.split()}
    used = (head for head in _MACROS if head.split()[0] in words)
    line = "; ".join(f".macro {head}; {_MACROS[head]}; .endm" for head in used)
    module.operation.attributes["llvm.module_asm"] = ir.ArrayAttr.get([ir.StringAttr.get(line)])


def configuration_address(register: int, mover: int) -> int:
    return 32 * register + mover


def inline_assembly(
    lines: Sequence[str],
    constraints: Sequence[str],
    operands: Sequence[ir.Value] = (),
    results: Sequence[ir.Type] = (),
) -> ir.Operation:
    """The assembly is marked as having side effects, so that LLVM keeps such pieces in order."""
    kind = llvm.StructType.get_literal(list(results)) if len(results) > 1 else None
    return llvm.InlineAsmOp(
        kind or next(iter(results), None),
        list(operands),
        "\n\t".join(lines),
        ",".join(constraints),
        has_side_effects=True,
    ).operation


def word(value: int) -> ir.Value:
    return arith.constant(ir.IntegerType.get_signless(32), (value + 2**31) % 2**32 - 2**31)


@dataclass(frozen=True)
class SnitchToAssembly(Pass):
    """Writes each snitch.streaming as one llvm.inline_asm."""

    name: ClassVar[str] = "snitch-to-assembly"
    removes: ClassVar[tuple[str, ...]] = ("snitch.streaming",)

    def apply(self, module: ir.Module) -> None:
        for region in walk(module, "snitch.streaming"):
            for value in outside_values(region):
                _make_early(value)
            with region.location, ir.InsertionPoint(region):
                _Writer(region).build()
            region.erase()


def _make_early(value: ir.Value) -> None:
    """Makes a constant where it is defined, and from an integer register if its value allows.

    LLVM would load it from main memory at the last moment, while the streams wait.
    """
    maker = defining_op(value)
    if maker is None or (constant := constant_of(maker)) is None:
        return
    number, uses = value_of(constant), [(use.owner, use.operand_number) for use in value.uses]
    with np.errstate(over="ignore"):
        single = np.float32(number)
    with maker.location, ir.InsertionPoint.after(maker):
        if abs(number) < 2**31 and repr(float(int(number))) == repr(number):
            lines, constraint, source = ["fcvt.d.w $0, ${1:z}"], "rJ", word(int(number))
        elif struct.pack("<d", single) == struct.pack("<Q", constant.bits):
            bits = int(single.view(np.uint32))
            lines, constraint, source = ["fmv.w.x $0, $1", "fcvt.d.s $0, $0"], "r", word(bits)
        else:
            lines, constraint, source = [], "0", value
        made = inline_assembly(lines, ["=f", constraint], [source], [value.type]).result
    for user, place in uses:
        user.operands[place] = made


class _Writer:
    """Writes one region, in which $N names an operand of the inline assembly.

    Its outputs come first: the cursors, a counter for each depth of loop, and a spare register.
    Its inputs follow: the doubles from outside, each frep.o's count, and the cursors' starts.
    """

    def __init__(self, region: ir.Operation) -> None:
        self.region = region
        cursors = list(region.regions[0].blocks[0].arguments)
        loops = walk(region, "snitch.loop")
        self.first_counter = len(cursors)
        self.written = sorted({op.attributes["mover"].value for op in walk(region, "snitch.push")})
        self.outputs = len(cursors) + _depth(region) + bool(cursors or self.written)
        self.spare = f"${self.outputs - 1}"
        self.doubles = outside_values(region)
        counts = (op.attributes["count"].value for op in loops if "frep" in op.attributes)
        self.counts = list(dict.fromkeys(counts))
        self.names = {cursor: f"${n}" for n, cursor in enumerate(cursors)}
        self.names |= {value: f"${self.outputs + n}" for n, value in enumerate(self.doubles)}

    def build(self) -> None:
        lines = [
            f"csrsi {SSR_CSR:#x}, 1  # snrt_ssr_enable",
            *self._lines(self.region, 0),
            f"csrci {SSR_CSR:#x}, 1  # snrt_ssr_disable",
            *(line for mover in self.written for line in self._wait(mover)),
        ]
        pointers, used = list(self.region.operands), set(self.names.values())
        clobbered = [f"ft{n}" for n in range(MOVERS)] + [name for name in REGISTERS if name in used]
        constraints = [
            *["=&r"] * self.outputs,
            *["f"] * len(self.doubles),
            *["r"] * len(self.counts),
            *map(str, range(len(pointers))),
            *(f"~{{{name}}}" for name in [*clobbered, "memory"]),
        ]
        results = [pointer.type for pointer in pointers]
        results += [ir.IntegerType.get_signless(32)] * (self.outputs - len(pointers))
        operands = [*self.doubles, *(word(count - 1) for count in self.counts), *pointers]
        inline_assembly(lines, constraints, operands, results)

    def _wait(self, mover: int) -> list[str]:
        """Polls a write stream until its last result is in memory, which no fence waits for.

        This belongs inside the region, because a streamed result also overwrites its register.
        """
        starts = (op.attributes["mover"].value for op in walk(self.region, "snitch.start"))
        # Between two jobs a mover says "done" for one cycle. A write stalls until no job waits.
        stall = [f"scfgwi zero, {configuration_address(REPEAT, mover)}"] if mover in starts else []
        return [
            *stall,
            "1:",
            f"  li {self.spare}, {configuration_address(STATUS, mover)}",
            f"  scfgr {self.spare}, {self.spare}",
            f"  bgez {self.spare}, 1b  # until the stream is done",
        ]

    def _lines(self, parent: ir.Operation, depth: int) -> list[str]:
        lines = []
        for op in body_of(parent):
            if len(op.results) and ATTRIBUTE not in op.attributes:
                raise error_at(op, "this has no register", "run snitch-allocate-registers first")
            results = [name.value for name in op.attributes[ATTRIBUTE]] if len(op.results) else []
            self.names |= dict(zip(op.results, results, strict=True))
            names = [*results, *(self.names[value] for value in op.operands)]
            if op.name == "snitch.fpu":
                lines.append(f"{op.attributes['opcode'].value} {', '.join(names)}")
            elif op.name == "snitch.loop":
                self.names |= dict(zip(op.regions[0].blocks[0].arguments, results, strict=True))
                lines += self._loop(op, depth)
            elif op.name == "snitch.start":
                first = WRITE_REGISTER if "write" in op.attributes else READ_REGISTER
                register = first + op.attributes["levels"].value - 1
                address = configuration_address(register, op.attributes["mover"].value)
                lines.append(f"scfgwi {names[0]}, {address}")
            elif "offset" in op.attributes:
                lines += self._at_cursor(
                    op.name, names[0], names[-1], op.attributes["offset"].value
                )
        return lines

    def _loop(self, op: ir.Operation, depth: int) -> list[str]:
        count, body = op.attributes["count"].value, self._lines(op, depth + 1)
        body = [f"  {line}" for line in body]
        if "frep" in op.attributes:
            last = self.outputs + len(self.doubles) + self.counts.index(count)
            return [f"frep.o ${last}, {len(body)}, 0, 0", *body]
        counter, label = f"${self.first_counter + depth}", depth + 1
        ending = [f"  addi {counter}, {counter}, -1", f"  bnez {counter}, {label}b"]
        return [f"li {counter}, {count}", f"{label}:", *body, *ending]

    def _at_cursor(self, name: str, value: str, cursor: str, offset: int) -> list[str]:
        far = [f"li {self.spare}, {offset}"] if offset not in IMMEDIATES else []
        if name == "snitch.advance":
            verb, amount = ("add", self.spare) if far else ("addi", str(offset))
            return [*far, f"{verb} {cursor}, {cursor}, {amount}"]
        verb = "fld" if name == "snitch.load" else "fsd"
        if far:
            far.append(f"add {self.spare}, {self.spare}, {cursor}")
            return [*far, f"{verb} {value}, 0({self.spare})"]
        return [f"{verb} {value}, {offset}({cursor})"]


def _depth(parent: ir.Operation) -> int:
    """How deeply the loops that the integer core counts are nested."""
    loops = (op for op in body_of(parent) if op.name == "snitch.loop")
    return max((1 + _depth(op) for op in loops if "frep" not in op.attributes), default=0)
