# ruff: noqa: F821 (lit defines `config`)
"""Tests of single passes and of messages. Run them with scripts/test."""

import os
import sys
from pathlib import Path

import lit.formats

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]

config.name = "npu-compile"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test"]
config.excludes = ["Inputs"]
config.test_source_root = str(HERE)
config.test_exec_root = str(ROOT / "build" / "lit")

config.environment = dict(os.environ)
config.environment["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])

config.substitutions += [
    (r"\bFileCheck\b", "filecheck"),
    ("%python", f"'{sys.executable}'"),
    ("%examples", f"'{ROOT / 'examples'}'"),
    # lit's own substitutions come next, and do not quote a path with spaces.
    *((rf"%{letter}\b", f"'%{letter}'") for letter in "sSt"),
]
