"""`npu-opt`: runs single passes, with the flags of `mlir-opt`."""

import argparse
import inspect
import io
import logging
import re
import sys
import textwrap
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from logging.handlers import BufferingHandler
from pathlib import Path

from torch_mlir import ir

from npu_compile.builtin.sets import is_set, read_set
from npu_compile.cli import console
from npu_compile.cli.expectations import mismatches
from npu_compile.cli.flags import add_hardware_flags, architecture_from
from npu_compile.cli.pass_flags import PassMaker, UsageError, options_of
from npu_compile.dialects.base import context
from npu_compile.dialects.passes import Pass, run_passes
from npu_compile.dialects.syntax import BYTECODE_MAGIC, parse, parse_bytecode, to_text
from npu_compile.driver.phases import PASSES
from npu_compile.support.errors import CompileError
from npu_compile.support.files import decode, display_name, read_bytes
from npu_compile.target.architecture import Architecture
from npu_compile.target.description import Npu
from npu_compile.target.existing import find_description, read_description

_MARKER = "// -----"

Steps = list[tuple[str, Pass]]


def main(argv: Sequence[str] | None = None) -> int:
    return console.run_command(lambda: _main(sys.argv[1:] if argv is None else argv))


def _main(argv: Sequence[str]) -> int:
    ours = {kind.name: kind for kind in PASSES}
    parser = _parser(ours)
    known, pass_flags = _sort_flags(argv, parser)
    options = parser.parse_args(known)
    with context():
        maker = PassMaker(ours, _shared_options(options))
        try:
            steps = [step for flag in pass_flags for step in maker.from_flag(flag)]
        except UsageError as error:
            console.print_error(error)
            return 2
        return _run(options, steps)


def _sort_flags(
    argv: Sequence[str], parser: argparse.ArgumentParser
) -> tuple[list[str], list[str]]:
    """The words for `parser`, and the flags that name passes. A long flag may have one dash."""
    known, passes, words = list[str](), list[str](), iter(argv)
    for word in words:
        word = f"-{word}" if re.match(r"-[a-z][\w-]", word) else word
        word = f"{word}={next(words, '')}" if word == "--pass-pipeline" else word
        is_pass = word.startswith("--") and word.split("=")[0] not in parser._option_string_actions
        (passes if is_pass else known).append(word)
    return known, passes


def _parser(ours: dict[str, type[Pass]]) -> argparse.ArgumentParser:
    parser = console.parser("npu-opt", "Runs passes on an MLIR file, in the order of their flags.")
    parser.usage = "%(prog)s [FILE] [--PASS[=OPTIONS]]... [--pass-pipeline=PIPELINE] [options]"
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.epilog = _pass_listing(ours)
    add = parser.add_argument
    meaning = "text, bytecode, builtin:int8 or builtin:f32 (default: stdin)"
    add("file", nargs="?", default="-", metavar="FILE", help=meaning)
    add("-o", dest="output", default="-", metavar="FILE", help="the output (default: stdout)")
    for flag, meaning in {
        "--split-input-file": f"treat each piece between '{_MARKER}' lines on its own",
        "--verify-diagnostics": "check the messages against expected-error comments",
        "--verify-each": "verify after each pass (always on)",
        "--emit-bytecode": "write bytecode",
        "--mlir-print-op-generic": "print every operation in generic form",
        "--mlir-print-debuginfo": "print locations",
        "--mlir-print-ir-before-all": "print the IR on stderr before each pass",
        "--mlir-print-ir-after-all": "print the IR on stderr after each pass",
        "--mlir-timing": "print each pass's CPU time on stderr",
    }.items():
        add(flag, action="store_true", help=meaning)
    for when in ("before", "after"):
        meaning = f"print the IR on stderr {when} these passes"
        add(f"--mlir-print-ir-{when}", default="", metavar="PASS,...", help=meaning)
    add_hardware_flags(parser.add_argument_group("for passes that take an architecture or an NPU"))
    return parser


def _pass_listing(ours: dict[str, type[Pass]]) -> str:
    lines = ["passes (MLIR's own, such as --canonicalize, work too):"]
    for name, kind in sorted(ours.items()):
        options = " ".join(f"{option}=..." for option in options_of(kind))
        lines.append(f"  --{name}" + (f'="{options}"' if options else ""))
        summary = (inspect.getdoc(kind) or "").split("\n\n")[0]
        lines += textwrap.wrap(summary, 100, initial_indent=" " * 8, subsequent_indent=" " * 8)
    return "\n".join(lines).replace("%", "%%")


def _shared_options(options: argparse.Namespace) -> dict[object, object]:
    shared: dict[object, object] = {Architecture: architecture_from(options)}
    if options.npu:
        shared[Npu] = read_description(find_description(options.npu))
    return shared


def _run(options: argparse.Namespace, steps: Steps) -> int:
    name = display_name(options.file)
    data = (
        to_text(read_set(name), False, True).encode() if is_set(name) else read_bytes(options.file)
    )
    sources: Sequence[str | bytes] = [data]
    if not data.startswith(BYTECODE_MAGIC):
        sources = _pieces(decode(data, name)) if options.split_input_file else [decode(data, name)]
    outputs, failed = [], False
    for source in sources:
        output, faults = _process(source, name, options, steps)
        outputs.append(output)
        failed |= bool(faults)
        for fault in faults:
            console.print_error(fault)
    result = f"{_MARKER}\n".encode().join(outputs)
    if options.output == "-":
        sys.stdout.buffer.write(result)
    elif not failed:
        Path(options.output).write_bytes(result)
    return int(failed)


def _pieces(text: str) -> list[str]:
    """Splits the text. Each piece starts with enough empty lines to keep its line numbers true."""
    pieces, lines = [], 0
    for piece in re.split(rf"(?m)^[ \t]*{_MARKER}[ \t]*$", text):
        pieces.append("\n" * lines + piece)
        lines += piece.count("\n")
    return pieces


def _process(
    source: str | bytes, name: str, options: argparse.Namespace, steps: Steps
) -> tuple[bytes, list[CompileError]]:
    output, error = b"", None
    with _caught_warnings(options.verify_diagnostics) as warnings:
        try:
            module = (
                parse(source, name) if isinstance(source, str) else parse_bytecode(source, name)
            )
            for label, step in steps:
                _run_pass(module, label, step, options)
            output = _serialised(module, options)
        except CompileError as failure:
            error = failure
    if options.verify_diagnostics:
        return output, mismatches(source if isinstance(source, str) else "", name, error, warnings)
    return output, [error] if error else []


def _run_pass(module: ir.Module, label: str, step: Pass, options: argparse.Namespace) -> None:
    def dump(when: str, always: bool, chosen: str) -> None:
        if always or label in chosen.split(","):
            print(f"// -----// IR Dump {when} {label} //----- //", file=sys.stderr)
            print(_printed(module, options), file=sys.stderr)

    dump("Before", options.mlir_print_ir_before_all, options.mlir_print_ir_before)
    start = time.process_time()
    run_passes(module, [step])
    if options.mlir_timing:
        print(f"{time.process_time() - start:8.4f} s  {label}", file=sys.stderr)
    dump("After", options.mlir_print_ir_after_all, options.mlir_print_ir_after)


def _printed(module: ir.Module, options: argparse.Namespace) -> str:
    return to_text(module, options.mlir_print_op_generic, options.mlir_print_debuginfo)


def _serialised(module: ir.Module, options: argparse.Namespace) -> bytes:
    if not options.emit_bytecode:
        return _printed(module, options).encode()
    buffer = io.BytesIO()
    module.operation.write_bytecode(buffer)
    return buffer.getvalue()


@contextmanager
def _caught_warnings(catch: bool) -> Iterator[list[str]]:
    """Diverts warnings from the terminal into a list, which is complete when the block ends."""
    logger, caught = logging.getLogger("npu_compile"), BufferingHandler(sys.maxsize)
    shown, warnings = logger.handlers, list[str]()
    logger.handlers = [caught] if catch else shown
    try:
        yield warnings
    finally:
        logger.handlers = shown
        warnings += [r.getMessage() for r in caught.buffer if r.levelno >= logging.WARNING]
