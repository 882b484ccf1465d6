"""The flags that several commands share."""

import argparse
import re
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
    from npu_compile.target.architecture_file import load_architecture  # pydantic loads slowly.

    settings = list(options.set or ())
    if options.lanes is not None:
        settings.append(f"vector.lanes={options.lanes}")
    if options.matrix is not None:
        settings.append(f"matrix.shape={options.matrix.lower()}")
    return load_architecture(options.arch, settings)


def add_program_flags(group: "argparse._ActionsContainer") -> None:
    add = group.add_argument
    add(
        "--entry",
        action="append",
        metavar="NAME",
        help="the function to compile (default: the only public one); "
        "repeat it for several that share weights, state and the NPU",
    )
    add(
        "--state",
        action="append",
        type=_state,
        metavar="RESULT=ARGUMENT",
        help="keep this result, by index or name, as that argument of the next call (repeatable)",
    )
    add(
        "--shape",
        action="append",
        type=_shape,
        metavar="ARG=DIMS",
        help="pin a dynamic argument, by index or name: 0=1x96x96x3 (repeatable)",
    )
    add("--strict", action="store_true", help="refuse to compute any linalg operation on the core")
    add("--fast-math", action="store_true", help="let float arithmetic be reordered")
    add(
        "--operands",
        choices=("main", "scratchpad"),
        default="main",
        help="the memory that holds arguments and results (default: main)",
    )


def check_shapes(parser: argparse.ArgumentParser, options: argparse.Namespace) -> None:
    if len(set(options.shape or ())) != len(dict(options.shape or ())):
        parser.error("--shape gives one argument two different shapes")


def _state(text: str) -> tuple[int | str, int | str]:
    result, _, argument = (part.strip() for part in text.partition("="))
    if not result or not argument:
        raise argparse.ArgumentTypeError(f"'{text}' is not RESULT=ARGUMENT, as in present=past")
    return _key(result), _key(argument)


def _key(text: str) -> int | str:
    return int(text) if text.isascii() and text.isdecimal() and len(text) < 10 else text


def _shape(text: str) -> tuple[int | str, tuple[int, ...]]:
    key, _, dims = (part.strip() for part in text.rpartition("="))
    if not key or not re.fullmatch(r"[0-9]{1,10}(\s*[xX,]\s*[0-9]{1,10})*", dims):
        raise argparse.ArgumentTypeError(f"'{text}' is not ARG=DIMS, as in 0=1x96x96x3")
    return _key(key), tuple(map(int, re.findall("[0-9]+", dims)))
