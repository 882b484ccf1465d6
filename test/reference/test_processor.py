"""The host's answer does not depend on the host's processor."""

from pathlib import Path

import ml_dtypes
import numpy as np
from torch_mlir import ir
from torch_mlir.dialects import llvm

from npu_compile.lowering.signature import read_signature
from npu_compile.reference import host as reference
from npu_compile.toolchain import zig

# The loop carries a bf16, which LLVM widens, and narrows again in whatever way the processor has.
PROGRAM = Path(__file__).with_name("programs") / "bf16_subnormal.mlir"


def mnemonics(march, folder):
    """The instructions that LLVM chooses for the reference, were the host this processor."""
    module = ir.Module.parse(PROGRAM.read_text())
    reference.lower_for_host(module, read_signature(module))
    (folder / "host.ll").write_text(llvm.translate_module_to_llvmir(module.operation))
    target = ("--target=x86_64-linux-gnu", f"-march={march}")
    zig.clang("-S", "-w", "host.ll", cwd=folder, target=target)
    lines = (folder / "host.s").read_text().splitlines()
    return [line.split()[0] for line in lines if line.startswith("\t") and line[1].isalpha()]


def test_every_processor_gets_the_same_instructions(mlir, tmp_path):
    assert mnemonics("sapphirerapids", tmp_path) == mnemonics("x86-64", tmp_path)


def test_the_program_would_flush_subnormals_without_the_pin(mlir, tmp_path, monkeypatch):
    monkeypatch.setattr(reference, "pin_to_baseline", lambda *_: None)
    assert "vcvtneps2bf16" in mnemonics("sapphirerapids", tmp_path)


def test_subnormals_survive_on_this_processor(mlir):
    """Sums of small subnormals are exact, so their bits add like integers."""
    bits = np.arange(64, dtype=np.uint16)
    host = reference.Reference(PROGRAM, read_signature(ir.Module.parse(PROGRAM.read_text())))
    (got,) = host.run([bits.view(ml_dtypes.bfloat16)])
    np.testing.assert_array_equal(got.view(np.uint16), bits * (1 + bits % 4))
