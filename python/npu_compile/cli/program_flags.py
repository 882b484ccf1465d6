"""The flags for reading and compiling a program: `npu-compile` and `npu-explore` share them."""

import argparse
import re


def add_program_flags(group: "argparse._ActionsContainer") -> None:
    add = group.add_argument
    add("--entry", metavar="NAME", help="the function to compile (default: the only public one)")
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


def _shape(text: str) -> tuple[int | str, tuple[int, ...]]:
    key, _, dims = (part.strip() for part in text.rpartition("="))
    if not key or not re.fullmatch(r"[0-9]{1,10}(\s*[xX,]\s*[0-9]{1,10})*", dims):
        raise argparse.ArgumentTypeError(f"'{text}' is not ARG=DIMS, as in 0=1x96x96x3")
    return int(key) if key.isdecimal() else key, tuple(map(int, re.findall("[0-9]+", dims)))
