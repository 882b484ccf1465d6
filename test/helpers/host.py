"""Runs MLIR text on the host's reference alone."""

from pathlib import Path
from tempfile import TemporaryDirectory

from torch_mlir import ir

from npu_compile.dialects.base import context
from npu_compile.lowering.signature import read_signature
from npu_compile.reference.host import Reference


def reference_of(text, fast_math=False):
    with context(), TemporaryDirectory() as folder:
        (source := Path(folder, "source.mlir")).write_text(text)
        return Reference(source, read_signature(ir.Module.parse(text)), fast_math=fast_math)


def on_the_host(text, *inputs, fast_math=False):
    return reference_of(text, fast_math).evaluate(inputs)
