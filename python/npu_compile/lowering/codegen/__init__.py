"""From a bufferized program to sw/: LLVM IR, assembly, a header, a library and an executable."""
