"""Estimates the cycles that the control core takes to compute, from the operations that it runs.

The figures are those of Ibex; those for f32 are fitted to RTL runs, and f64's are guesses.
The core has no FPU, so a float operation is a call. What LLVM will hoist, unroll or fold is not
foreseen, so this is rougher than the estimate of a job.
"""

from math import prod

from torch_mlir import ir
from torch_mlir.dialects import linalg

from npu_compile.dialects.base import defining_op
from npu_compile.lowering.memrefs import PASSIVE, buffer_bytes, is_buffer, is_static
from npu_compile.npu.execution import constant_steps

PER_STEP = 3  # A loop counts and branches.
PER_ACCESS = 2  # This is for each word of a load or a store, which also moves its pointer.
PER_BYTE_COPIED = 1

_FREE = ("arith.trunci", "arith.bitcast", "arith.index_cast", "arith.extsi", "arith.extui")
# Each pair is the cycles for up to 32 bits, and for more. The key is how a name starts.
_INTEGERS = {
    ("arith.div", "arith.rem", "arith.ceildiv", "arith.floordiv"): (38, 200),
    ("arith.mul",): (1, 4),
    ("arith.sh",): (1, 4),
    ("arith.min", "arith.max", "arith.select"): (2, 4),
    ("math.",): (12, 24),
    ("",): (1, 2),
}
_FLOATS = {
    ("arith.negf", "math.absf", "math.copysign", "arith.select"): (2, 3),
    ("arith.addf", "arith.subf"): (95, 150),
    ("arith.mulf",): (60, 130),
    ("arith.divf", "arith.remf"): (190, 500),
    ("math.floor", "math.ceil", "math.round", "math.trunc"): (60, 120),
    ("arith.min", "arith.max"): (50, 80),
    ("math.sqrt",): (200, 400),
    ("math.", "complex."): (130, 3000),
    ("",): (30, 50),
}


class CoreModel:
    def __init__(self) -> None:
        self.guessed = False  # It met a loop or a call whose length only the run will tell.

    def cycles(self, op: ir.Operation) -> float:
        name = op.name
        if name in PASSIVE or name in _FREE or name.endswith((".yield", ".return", ".index")):
            return 0
        blocks = [self._block(block) for region in op.regions for block in region.blocks]
        if name.startswith("linalg.") and blocks and (maps := linalg.get_indexing_maps(op)):
            return self._structured(op, [each.value for each in maps], blocks[0])
        if name in ("scf.if", "scf.index_switch"):  # Each side is taken to be as likely.
            return PER_STEP + sum(blocks) / len(op.regions)
        if (steps := constant_steps(op)) is not None:
            return max(0, -((steps.start - steps.stop) // steps.step)) * (PER_STEP + blocks[0])
        if name == "memref.copy" and is_static(op.operands[0]):
            return PER_BYTE_COPIED * buffer_bytes(op.operands[0].type)
        if blocks or name.startswith(("func.call", "memref.copy", "cf.br", "cf.cond_br")):
            self.guessed = True
            return PER_STEP + sum(blocks)
        return _elements(op) * (PER_ACCESS if any(map(is_buffer, op.operands)) else _scalar(op))

    def _block(self, block: ir.Block) -> float:
        return sum(self.cycles(op.operation) for op in block.operations)

    def _structured(self, op: ir.Operation, maps: list[ir.AffineMap], body: float) -> float:
        """An operand that stands still in the innermost loop stays in a register."""
        buffers = [(v, m.results) for v, m in zip(op.operands, maps, strict=False) if is_buffer(v)]
        bounds: dict[int, int] = {}
        for value, results in buffers:
            for size, index in zip(value.type.shape, results, strict=False):
                if isinstance(index, ir.AffineDimExpr) and size >= 0:
                    bounds[index.position] = size
        self.guessed |= len(bounds) < maps[0].n_dims
        inner = max((loop for loop, bound in bounds.items() if bound > 1), default=0)
        moving = sum(
            max(1, getattr(value.type.element_type, "width", 0) // 32)
            for value, results in buffers
            if any(_moves(index, inner) for index in results)
        )
        steps, row = prod(bounds.values()), max(1, bounds.get(inner, 1))
        around = PER_STEP + PER_ACCESS * len(buffers)
        return steps * (PER_STEP + PER_ACCESS * moving + body + around / row)


def _moves(index: ir.AffineExpr, loop: int) -> bool:
    if isinstance(index, ir.AffineBinaryExpr):
        return _moves(index.lhs, loop) or _moves(index.rhs, loop)
    return isinstance(index, ir.AffineDimExpr) and index.position == loop


def _elements(op: ir.Operation) -> int:
    types = (value.type for value in (*op.operands, *op.results))
    return max((prod(kind.shape) for kind in types if isinstance(kind, ir.VectorType)), default=1)


def _scalar(op: ir.Operation) -> int:
    types = [getattr(v.type, "element_type", v.type) for v in (*op.operands, *op.results)]
    table = _FLOATS if any(isinstance(kind, ir.FloatType) for kind in types) else _INTEGERS
    wide = any(getattr(kind, "width", 0) > 32 for kind in types)
    if table is _INTEGERS and "div" in op.name and not wide:
        divisor = defining_op(op.operands[1])
        if divisor and divisor.name == "arith.constant":  # LLVM multiplies by its reciprocal.
            return 5
    return next(cycles[wide] for starts, cycles in table.items() if op.name.startswith(starts))
