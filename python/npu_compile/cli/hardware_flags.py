"""The flags that say which hardware to make or to use: `npu-compile` and `npu-opt` share them."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from npu_compile.target.architecture import Architecture


def add_hardware_flags(group: "argparse._ActionsContainer") -> None:
    add = group.add_argument
    add("--npu", type=Path, metavar="DIR", help="compile for this existing NPU, which is only read")
    add("--arch", type=Path, metavar="FILE.toml", help="the architecture; flags win over it")
    add("--set", action="append", metavar="KEY=VALUE", help="one architecture key (repeatable)")
    add("--lanes", type=int, metavar="N", help="PEs in the vector engine")
    add("--matrix", metavar="MxNxK", help="the shape of the matrix engine")


def architecture_from(options: argparse.Namespace) -> "Architecture":
    from npu_compile.target.architecture_file import load_architecture  # pydantic is slow to import

    settings = list(options.set or ())
    if options.lanes is not None:
        settings.append(f"vector.lanes={options.lanes}")
    if options.matrix is not None:
        settings.append(f"matrix.shape={options.matrix.lower()}")
    return load_architecture(options.arch, settings)
