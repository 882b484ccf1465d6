"""From a bufferized program to sw/: LLVM IR, assembly, a header, a library and an executable."""

from npu_compile.lowering.codegen.firmware import Runtime, build_firmware

__all__ = ["Runtime", "build_firmware"]
