"""
What all targets share on the way from tensors to firmware.

A `Signature` (signature.py) describes the entry function to its C caller. `Bufferize` turns tensors
into memrefs, about which memrefs.py and overlap.py answer questions. `LinalgToStream` (streams.py)
separates a generic into streams and a body, `Allocate` gives every buffer an address, and codegen/
compiles the rest through LLVM. `FuseForCore` is the fusion of --target cpu.
"""
