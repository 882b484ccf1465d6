"""Builds bodies of FPU instructions, truth values included.

RISC-V's comparisons write to integer registers, which a frep body cannot use. So a truth value is
kept as the sign of a double. That is exact, because arithmetic gives only the positive NaN.
"""

import math
import struct
from dataclasses import dataclass

from npu_compile.kernel.kernel import Constant, KernelBuilder, Operation

MOVE = "fmv.d"
REORDER = (("reorder", "unit"),)  # An instruction with these attributes may be reassociated.


def double(value: float) -> Constant:
    return Constant("f64", int.from_bytes(struct.pack("<d", value), "little"))


def value_of(constant: Constant) -> float:
    return float(struct.unpack("<d", constant.bits.to_bytes(8, "little"))[0])


@dataclass(frozen=True)
class Truth:
    node: int  # Its value is negative where the condition holds.
    inverted: bool = False

    def __invert__(self) -> "Truth":
        return Truth(self.node, not self.inverted)


class FpuBuilder(KernelBuilder):
    """Builds a kernel whose operations are named by their opcodes."""

    def emit(self, name: str, *operands: int, reorder: bool = False) -> int:
        return self.add(Operation(f"{name}.d", operands, "f64", REORDER if reorder else ()))

    def number(self, value: float) -> int:
        return self.add(double(value))

    def known(self, node: int) -> float | None:
        found = self.nodes[node]
        return value_of(found) if isinstance(found, Constant) else None

    def less(self, a: int, b: int) -> Truth:
        """a < b where a - b is negative. The exception is -0 - +0, which adding +0 mends."""
        zero = self.number(0.0)
        if self.known(b) == 0:
            return Truth(self.emit("fadd", a, zero))
        if self.known(a) is not None or self.known(b) is not None:
            return Truth(self.emit("fsub", zero if self.known(a) == 0 else a, b))
        return Truth(self.emit("fadd", self.emit("fsub", a, b), zero))

    def ordered(self, *operands: int) -> Truth:
        """-a*a - b*b is negative, even for infinities, unless it is a NaN."""
        unknown = [n for n in dict.fromkeys(operands) if (v := self.known(n)) is None or v != v]
        if not unknown:
            return Truth(self.number(-1.0))
        total = self.emit("fnmadd", unknown[0], unknown[0], self.number(0.0))
        for node in unknown[1:]:
            total = self.emit("fnmsub", node, node, total)
        return Truth(total)

    def both(self, p: Truth, q: Truth) -> Truth:
        return Truth(self.emit("fmax", self._signed(1.0, p), self._signed(1.0, q)))

    def either(self, p: Truth, q: Truth) -> Truth:
        return Truth(self.emit("fmin", self._signed(1.0, p), self._signed(1.0, q)))

    def differ(self, p: Truth, q: Truth) -> Truth:
        if (fixed := self.known(q.node)) is not None:
            return ~p if (math.copysign(1, fixed) < 0) != q.inverted else p
        return Truth(self.emit("fsgnjx", p.node, q.node), p.inverted != q.inverted)

    def as_number(self, p: Truth) -> int:
        return self.emit("fmax", self._signed(1.0, ~p), self.number(0.0))

    def nan_unless(self, p: Truth, value: int) -> int:
        """value - 0 * 0 is `value` itself, and value - inf * 0 is a NaN."""
        zero = self.number(0.0)
        return self.emit("fnmsub", self.emit("fmax", self._signed(math.inf, p), zero), zero, value)

    def select(self, p: Truth, a: int, b: int) -> int:
        """Makes the unwanted value a NaN, and lets fmax.d return the other."""
        zero = self.number(0.0)
        other = self.emit("fnmsub", self.emit("fmin", self._signed(math.inf, p), zero), zero, b)
        return self.emit("fmax", self.nan_unless(p, a), other)

    def _signed(self, size: float, p: Truth) -> int:
        """Gives -size where `p` holds, and +size elsewhere."""
        return self.emit("fsgnjn" if p.inverted else "fsgnj", self.number(size), p.node)
