"""Makes the host's results the same on every processor."""

from torch_mlir import ir

from npu_compile.dialects.base import walk


def pin_to_baseline(module: ir.Module, entry: str) -> None:
    """Restricts every function of a module in the LLVM dialect to what all x86-64 processors have.

    The JIT would use every extension that it finds, and they do not all follow IEEE 754. With
    AVX-512 BF16, for one, it narrows to bf16 with an instruction that flushes subnormals.
    """
    for function in walk(module, "llvm.func"):
        function.attributes["target_cpu"] = ir.StringAttr.get("x86-64")
        function.attributes["target_features"] = ir.Attribute.parse(
            '#llvm.target_features<["+sse2"]>'
        )
    # The JIT calls the entry through a wrapper of its own, which has the host's extensions.
    ir.SymbolTable(module.operation)[entry].attributes["no_inline"] = ir.UnitAttr.get()
