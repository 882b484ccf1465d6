"""The pass that leaves no division or square root to the FPU: the default Snitch has neither."""

from dataclasses import dataclass
from typing import ClassVar

from torch_mlir import ir
from torch_mlir.dialects import llvm

from npu_compile.dialects.base import walk
from npu_compile.dialects.passes import Pass

_ROUTINES = {"llvm.fdiv": "npu_divide", "llvm.intr.sqrt": "npu_sqrt"}  # See lib/runtime/snitch.


@dataclass(frozen=True)
class DivideInSoftware(Pass):
    """Turns the LLVM dialect's divisions and square roots into calls."""

    name: ClassVar[str] = "snitch-divide-in-software"
    removes: ClassVar[tuple[str, ...]] = tuple(_ROUTINES)

    def apply(self, module: ir.Module) -> None:
        for op in walk(module, *_ROUTINES):
            with op.location, ir.InsertionPoint(op):
                op.result.replace_all_uses_with(_call(module, _ROUTINES[op.name], *op.operands))
            op.erase()


def _call(module: ir.Module, routine: str, *operands: ir.Value) -> ir.Value:
    kind = operands[0].type
    if isinstance(kind, ir.VectorType):
        whole = llvm.mlir_poison(kind)
        for lane in range(kind.shape[0]):
            at = llvm.mlir_constant(ir.IntegerAttr.get(ir.IntegerType.get_signless(32), lane))
            part = _call(module, routine, *(llvm.extractelement(each, at) for each in operands))
            whole = llvm.insertelement(whole, part, at)
        return whole
    if kind.width < 32:  # An f32 has enough digits that rounding twice does no harm.
        wide = (llvm.fpext(ir.F32Type.get(), each) for each in operands)
        return llvm.fptrunc(kind, _call(module, routine, *wide))
    name = f"{routine}_{'float' if kind.width == 32 else 'double'}"
    if name not in ir.SymbolTable(module.operation):
        signature = llvm.FunctionType.get(kind, [kind] * len(operands))
        llvm.LLVMFuncOp(name, ir.TypeAttr.get(signature), ip=ir.InsertionPoint(module.body))
    return llvm.CallOp(kind, list(operands), [], [], callee=name).result
