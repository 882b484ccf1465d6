"""Chooses the FPU's instructions for a body of arith and math operations."""

import math
import sys
from collections import Counter
from dataclasses import replace

from npu_compile.dialects.snitch import MOVERS
from npu_compile.kernel.kernel import Kernel, Operation
from npu_compile.kernel.operations import INVERSES, spelling
from npu_compile.nest.contraction import dependents
from npu_compile.nest.nest import Nest, Source
from npu_compile.nest.read import UnreadableError
from npu_compile.snitch.fpu import FpuBuilder, Truth

_SAME = {
    "arith.addf": "fadd", "arith.subf": "fsub", "arith.mulf": "fmul", "math.fma": "fmadd",
    "arith.maxnumf": "fmax", "arith.minnumf": "fmin", "math.copysign": "fsgnj",
}  # fmt: skip
_OF_ITSELF = {"arith.negf": "fsgnjn", "math.absf": "fsgnjx"}
_EXTREMES = {"arith.maximumf": "fmax", "arith.minimumf": "fmin"}
# The key is a sum, and which of its operands is the product.
_FUSED = {
    ("arith.addf", 0): "fmadd", ("arith.addf", 1): "fmadd",
    ("arith.subf", 0): "fmsub", ("arith.subf", 1): "fnmsub",
}  # fmt: skip


def varying_inputs(nest: Nest[Source]) -> list[int]:
    """The inputs that change from step to step. The core can read the others beforehand."""
    moving = [n for n in nest.streamed if nest.inputs[n].access.moving() or nest.size == 1]
    return [*moving, *(n for n in nest.accumulators if n is not None)]


def exceeds_movers(nest: Nest[Source]) -> bool:
    """Whether the nest needs too many streams. A reduction's few results can do without."""
    reads = set(varying_inputs(nest)) - set(nest.accumulators)
    return len(reads) + (0 if nest.reduced else len(nest.outputs)) > MOVERS


def select_instructions(nest: Nest[Source], fast_math: bool) -> Kernel:
    """Operations that do not vary stay as they are. Raises UnreadableError with the reason."""
    kernel = nest.kernel
    for number in [*varying_inputs(nest), *kernel.results]:
        if (kind := kernel.nodes[number].type) != "f64":
            raise UnreadableError(f"Snitch streams only f64, not {kind}")
    return _Selector(nest, fast_math).finish()


class _Selector:
    def __init__(self, nest: Nest[Source], fast_math: bool) -> None:
        self.kernel, self.fast_math = nest.kernel, fast_math
        self.varying = dependents(self.kernel, varying_inputs(nest))
        # An FMA of three streams and its result would need a fourth mover.
        self.scarce = self.varying - set(nest.accumulators) if exceeds_movers(nest) else set()
        self.uses = Counter(n for op in self.kernel.operations for n in op.operands)
        self.uses.update(self.kernel.results)
        self.fpu = FpuBuilder()
        self.values: dict[int, int] = {}
        self.truths: dict[int, Truth] = {}

    def finish(self) -> Kernel:
        for number, node in enumerate(self.kernel.nodes):
            if not isinstance(node, Operation):
                self.values[number] = self.fpu.add(node)
            elif node.name in ("memref.load", "tensor.extract"):
                raise UnreadableError("its body looks elements up")
            elif number not in self.varying:
                operands = tuple(self.values[n] for n in node.operands)
                kept = replace(node, operands=operands)
                self.values[number] = self.fpu.add(kept)
            elif node.type == "i1":
                self.truths[number] = self._logic(node)
            elif node.type == "f64":
                self.values[number] = self._arithmetic(node)
            else:
                raise UnreadableError(f"its body computes on {node.type}, not only on f64")
        return self.fpu.finish([self.values[n] for n in self.kernel.results])

    def _allows(self, op: Operation, *licences: str) -> bool:
        return self.fast_math or set(op.fastmath) >= set(licences)

    def _arithmetic(self, op: Operation) -> int:
        fpu = self.fpu
        if op.name == "arith.select":
            return self._select(op)
        if op.name == "arith.uitofp":
            return fpu.as_number(self._truth(op.operands[0]))
        if any(self.kernel.nodes[n].type != "f64" for n in op.operands):
            raise _missing(op)
        operands = [self.values[n] for n in op.operands]
        if op.name in _SAME:
            name, operands = self._contracted(op) or (_SAME[op.name], operands)
            return fpu.emit(name, *operands, reorder=self._allows(op, "reassoc"))
        if op.name in _OF_ITSELF:
            return fpu.emit(_OF_ITSELF[op.name], *operands, *operands)
        if op.name in _EXTREMES:
            return self._extreme(op, _EXTREMES[op.name], *operands)
        if op.name == "math.clampf":
            value, low, high = operands
            return self._extreme(op, "fmax", self._extreme(op, "fmin", value, high), low)
        if op.name == "arith.divf":
            return fpu.emit("fmul", operands[0], self._reciprocal(op))
        raise _missing(op)

    def _contracted(self, op: Operation) -> tuple[str, list[int]] | None:
        for side, number in enumerate(op.operands):
            product = self.kernel.nodes[number]
            if (
                (op.name, side) in _FUSED
                and isinstance(product, Operation)
                and product.name == "arith.mulf"
                and number in self.varying
                and self.uses[number] == 1
                and all(self._allows(each, "contract") for each in (op, product))
            ):
                operands = [*product.operands, op.operands[1 - side]]
                if len(self.scarce.intersection(operands)) < MOVERS:
                    return _FUSED[op.name, side], [self.values[n] for n in operands]
        return None

    def _extreme(self, op: Operation, name: str, a: int, b: int) -> int:
        """fmax.d and fmin.d ignore a NaN, where these operations return it."""
        extreme = self.fpu.emit(name, a, b)
        if self._allows(op, "nnan"):
            return extreme
        return self.fpu.nan_unless(self.fpu.ordered(a, b), extreme)

    def _reciprocal(self, op: Operation) -> int:
        divisor = self.values[op.operands[1]]
        value = self.fpu.known(divisor)
        if value and sys.float_info.min <= abs(1 / value) < math.inf:
            if abs(math.frexp(value)[0]) == 0.5 or self._allows(op, "arcp"):
                return self.fpu.number(1 / value)
        elif value is None and op.operands[1] not in self.varying and self._allows(op, "arcp"):
            return self.fpu.add(Operation("arith.divf", (self.fpu.number(1.0), divisor), "f64"))
        raise UnreadableError("Snitch's FPU has no divider")

    def _select(self, op: Operation) -> int:
        condition, a, b = op.operands
        test = self.kernel.nodes[condition]
        if isinstance(test, Operation) and test.name == "arith.cmpf":
            order = _predicate(test)[1:2] if set(test.operands) == {a, b} else ""
            if order in ("g", "l") and self._allows(test, "nnan", "nsz"):
                larger = (order == "g") == (test.operands[0] == a)
                return self.fpu.emit("fmax" if larger else "fmin", self.values[a], self.values[b])
        return self.fpu.select(self._truth(condition), self.values[a], self.values[b])

    def _logic(self, op: Operation) -> Truth:
        fpu, kinds = self.fpu, {self.kernel.nodes[n].type for n in op.operands}
        logic = {"arith.andi": fpu.both, "arith.ori": fpu.either, "arith.xori": fpu.differ}
        if op.name in logic:
            return logic[op.name](*map(self._truth, op.operands))
        if op.name == "arith.cmpf" and kinds == {"f64"}:
            return self._compare(_predicate(op), *(self.values[n] for n in op.operands))
        if op.name == "math.isnan":
            return ~fpu.ordered(self.values[op.operands[0]])
        raise _missing(op)

    def _compare(self, predicate: str, a: int, b: int) -> Truth:
        fpu = self.fpu
        if predicate in INVERSES:
            return ~self._compare(INVERSES[predicate], a, b)
        match predicate:
            case "olt":
                return fpu.less(a, b)
            case "ogt":
                return fpu.less(b, a)
            case "one":
                return fpu.either(fpu.less(a, b), fpu.less(b, a))
            case "ord":
                return fpu.ordered(a, b)
            case "false" | "true":
                return Truth(fpu.number(1.0), inverted=predicate == "true")
        otherwise = {"oeq": "one", "oge": "olt", "ole": "ogt"}[predicate]
        return fpu.both(fpu.ordered(a, b), ~self._compare(otherwise, a, b))

    def _truth(self, number: int) -> Truth:
        fpu, node = self.fpu, self.kernel.nodes[number]
        if number in self.truths:
            return self.truths[number]
        if (bits := getattr(node, "bits", None)) is not None:
            return Truth(fpu.number(-1.0 if bits else 1.0))
        signs = (self.values[number], fpu.number(-1.0), fpu.number(1.0))
        return Truth(fpu.add(Operation("arith.select", signs, "f64")))


def _predicate(op: Operation) -> str:
    return spelling(op).partition(" ")[2]


def _missing(op: Operation) -> UnreadableError:
    return UnreadableError(f"the FPU has no instruction for '{op.name}' that can stream")
