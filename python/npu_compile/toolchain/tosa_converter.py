"""Arm's TOSA converter for TFLite. It aborts on some models, so it gets a process of its own."""

import sys
import tempfile
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from npu_compile.toolchain import process, tools

PACKAGE = "tosa_converter_for_tflite"


@dataclass(frozen=True)
class Conversion:
    bytecode: bytes | None  # None if it failed
    log: str
    crashed: bool


def convert(model: bytes) -> Conversion:
    tools.record("tosa-converter-for-tflite", version(PACKAGE))
    with tempfile.TemporaryDirectory(prefix="npu-compile-") as name:
        source, result = Path(name, "model.tflite"), Path(name, "model.mlirbc")
        source.write_bytes(model)
        converter = [sys.executable, "-P", "-m", f"{PACKAGE}.cli", "--emit-debug-info"]
        done = process.run(
            [*converter, source.name, "-o", result.name], cwd=Path(name), check=False
        )
        bytecode = result.read_bytes() if done.returncode == 0 else None
    return Conversion(bytecode, done.stderr, done.returncode < 0)
