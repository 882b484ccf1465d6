"""The host's answer does not depend on the host's processor."""

from pathlib import Path

import ml_dtypes
import numpy as np
from torch_mlir import ir
from torch_mlir.dialects import arith, llvm

from helpers.host import on_the_host
from npu_compile.reference import native
from npu_compile.toolchain import zig


def mnemonics(march, folder):
    """The instructions that LLVM chooses for a bf16 sum, were the host this processor."""
    kind = ir.BF16Type.get()

    def build(operands):
        return [llvm.fadd(*operands, results=[kind]), arith.mulf(*operands)]

    module = native.loop_module([kind, kind], [kind, kind], build)
    native.lower_for_host(module)
    (folder / "host.ll").write_text(llvm.translate_module_to_llvmir(module.operation))
    target = ("--target=x86_64-linux-gnu", f"-march={march}")
    zig.clang("-S", "-w", "host.ll", cwd=folder, target=target)
    lines = (folder / "host.s").read_text().splitlines()
    return [line.split()[0] for line in lines if line.startswith("\t") and line[1].isalpha()]


def test_every_processor_gets_the_same_instructions(mlir, tmp_path):
    assert mnemonics("sapphirerapids", tmp_path) == mnemonics("x86-64", tmp_path)


def test_the_program_would_flush_subnormals_without_the_pin(mlir, tmp_path, monkeypatch):
    monkeypatch.setattr(native, "pin_to_baseline", lambda *_: None)
    assert "vcvtneps2bf16" in mnemonics("sapphirerapids", tmp_path)


def test_subnormals_survive_on_this_processor():
    """Sums of small subnormals are exact, so their bits add like integers."""
    bits = np.arange(64, dtype=np.uint16)
    text = (Path(__file__).with_name("programs") / "bf16_subnormal.mlir").read_text()
    (got,) = on_the_host(text, bits.view(ml_dtypes.bfloat16)).outputs
    np.testing.assert_array_equal(got.view(np.uint16), bits * (1 + bits % 4))
