"""From the LLVM dialect to the text of NAME.ll."""

from collections.abc import Sequence

from torch_mlir import ir
from torch_mlir.dialects import llvm

from npu_compile.dialects.base import error_at, walk
from npu_compile.dialects.passes import run_upstream
from npu_compile.lowering.codegen.symbols import Data
from npu_compile.toolchain import libraries


def llvm_text(module: ir.Module, data: Sequence[Data]) -> str:
    _refuse_unknown_calls(module)
    constants = {item.symbol for item in data if item.constant}
    for op in walk(module, "llvm.mlir.global"):
        if op.attributes["sym_name"].value in constants:
            op.attributes["constant"] = ir.UnitAttr.get()
    for op in walk(module, "llvm.func"):
        op.attributes["no_unwind"] = ir.UnitAttr.get()
    run_upstream(module, "strip-debuginfo", "canonicalize", "cse")
    return str(llvm.translate_module_to_llvmir(module.operation))


def _refuse_unknown_calls(module: ir.Module) -> None:
    functions = walk(module, "llvm.func")
    missing = {f.attributes["sym_name"].value for f in functions if not len(f.regions[0].blocks)}
    for call in walk(module, "llvm.call"):
        name = call.attributes["callee"].value if "callee" in call.attributes else ""
        if name in missing and not name.startswith(libraries.OUR_PREFIXES):
            raise error_at(
                call,
                f"this needs the function '{name}', which has no body",
                "firmware has no C library and no console: define it in the source, or do without",
            )
