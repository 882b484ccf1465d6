"""Compiles MLIR text for the core alone, without the driver."""

from torch_mlir import ir

from npu_compile.dialects.base import context
from npu_compile.dialects.passes import run_passes
from npu_compile.lowering.allocate import Allocate
from npu_compile.lowering.bufferize import Bufferize
from npu_compile.lowering.codegen.firmware import build_firmware
from npu_compile.lowering.codegen.lower import LowerToLlvm
from npu_compile.lowering.entries import Library
from npu_compile.lowering.fuse_for_core import FuseForCore
from npu_compile.lowering.signature import read_signature
from npu_compile.simulation.program import save_program
from npu_compile.target.architecture import Memory


def compile_for_core(text, folder, mib=8, stem="model", reordered=False):
    memory = Memory(mib=mib)
    with context():
        module = ir.Module.parse(text)
        signature = read_signature(module, stem)
        save_program(module, signature, folder, memory, reordered)
        run_passes(module, [FuseForCore(), Bufferize(), Allocate(mib)])
        build_firmware(Library.of(module, signature), folder / "sw", [LowerToLlvm()], memory, None)
    return folder


def elementwise(element, inputs, count, bodies):
    """One result for each body, which defines %y from %a, %b, ..; `T` is the element type."""
    tensor, names = f"tensor<{count}x{element}>", "abc"[:inputs]
    lines = [f"%empty = tensor.empty() : {tensor}"]
    for number, body in enumerate(bodies):
        lines += [
            f"%r{number} = linalg.map ins({', '.join(f'%in{n}' for n in names)}",
            f"  : {', '.join([tensor] * inputs)}) outs(%empty : {tensor})",
            f"  ({', '.join(f'%{n}: {element}' for n in [*names, 'old'])}) {{",
            *body.replace("T", element).split(";"),
            f"linalg.yield %y : {element} }}",
        ]
    results, types = (
        ", ".join(f"%r{n}" for n in range(len(bodies))),
        ", ".join([tensor] * len(bodies)),
    )
    head = f"func.func @f({', '.join(f'%in{n}: {tensor}' for n in names)}) -> ({types}) {{"
    return "\n".join([head, *lines, f"return {results} : {types}", "}"])
