"""`npu-compile`: makes an NPU for a workload, and compiles the workload for it."""

import argparse
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from npu_compile.cli import console
from npu_compile.cli.flags import (
    add_hardware_flags,
    add_program_flags,
    architecture_from,
    check_shapes,
)
from npu_compile.support.errors import CompileError, Location, counted
from npu_compile.toolchain.technologies import FAMILIES, chosen

_HARDWARE_FLAGS = ("ops", "also", "arch", "set", "lanes", "matrix", "firtool")
_AREA_FLAGS = ("area", "timing", "liberty", "fpga")


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    options = console.parse(parser, argv, _advice)
    _check_usage(parser, options)
    return console.run_command(lambda: _compile(options))


def _parser() -> argparse.ArgumentParser:
    parser = console.parser(
        "npu-compile",
        "Makes a programmable NPU for SOURCE as SystemVerilog, and the rv32imc firmware that runs "
        "SOURCE on it.",
    )
    parser.usage = "%(prog)s [SOURCE] [-o DIR] [options]"
    add = parser.add_argument
    add(
        "source",
        nargs="?",
        type=Path,
        metavar="SOURCE",
        help=".mlir, .py, .tflite, .onnx, .pt2 or -",
    )
    add("-o", "--output", type=Path, metavar="DIR", help="the folder (default: build/<stem>)")
    add("--run", action="store_true", help="simulate the result and compare it with the host's")
    add("--simulator", choices=("rtl", "model", "soc"), help="for --run (default: rtl)")

    group = parser.add_argument_group("hardware")
    add = group.add_argument
    add(
        "--target",
        choices=("npu", "cpu", "snitch"),
        default="npu",
        help="cpu: the same core with no NPU; snitch: a library for a Snitch core",
    )
    add(
        "--extensions",
        choices=("none", "ssr", "frep"),
        help="for snitch: plain RISC-V, stream registers, or those and frep (default)",
    )
    add(
        "--ops",
        action="append",
        type=Path,
        metavar="FILE",
        help="make the NPU for this file's operations, not SOURCE's (repeatable); "
        "builtin:int8 and builtin:f32 stand for all networks of that type",
    )
    add(
        "--also",
        action="append",
        type=Path,
        metavar="FILE",
        help="make the NPU for this program too, as if it were SOURCE (repeatable)",
    )
    add_hardware_flags(group)
    add("--prove", action="store_true", help="prove that the PEs compute each integer kernel")
    add("--strict-proof", action="store_true", help="prove, and fail unless every kernel is proved")
    add("--firtool", type=Path, metavar="PATH", help="export with this firtool or circt-opt")

    group = parser.add_argument_group("timing and area")
    group.add_argument(
        "--timing",
        action="store_true",
        help="synthesise flat and time it, in --liberty's cells or an open library; takes minutes",
    )
    group.add_argument("--area", action="store_true", help="synthesise with Yosys, in transistors")
    add = group.add_mutually_exclusive_group().add_argument
    add("--liberty", type=Path, metavar="FILE", help="--area or --timing in this library's cells")
    add("--fpga", choices=FAMILIES, help="--area in this family's LUTs, DSPs and block RAMs")

    add = parser.add_argument_group("boards").add_argument
    add(
        "--board",
        metavar="NAME",
        help="also make a whole system and its bitstream, for a board such as ulx3s-85f or a "
        ".toml file; sizes that are left open are chosen to fit",
    )
    add("--no-bitstream", action="store_true", help="only write that system, which takes seconds")

    group = parser.add_argument_group("software")
    add_program_flags(group)
    add = group.add_argument
    add("--quantize", choices=("int8",), help="quantise a float ONNX or PyTorch model")
    add(
        "--calibration",
        action="append",
        type=Path,
        metavar="X.npy",
        help="for --quantize: samples of an input, along the first axis (one for each input)",
    )
    add("--weights", choices=("int8", "int4"), help="quantise only such a model's weights")
    add("--no-fuse", action="store_true", help="keep every linalg operation a body of its own")
    add("--schedule", type=Path, metavar="FILE", help="use these choices, not the planner's")
    add(
        "--compile-to",
        metavar="PHASE",
        help="stop after this phase, and print the IR (-o saves it too)",
    )
    return parser


def _advice(word: str) -> str:
    from npu_compile.cli.run import flags_of_a_run

    if not word.startswith("-"):
        return "give one SOURCE; --also FILE makes the NPU for another program too"
    return f"{word} is a flag of npu-run" if word in flags_of_a_run() else ""


def _check_usage(parser: argparse.ArgumentParser, options: argparse.Namespace) -> None:
    if options.source is None:
        if not options.ops:
            parser.error("give a SOURCE to compile, or --ops FILE to make only hardware")
        of_a_source = ("run", "entry", "state", "shape", "schedule", "quantize", "weights")
        if needing := _given(options, *of_a_source):
            parser.error(f"{needing} needs a SOURCE; with --ops alone, only hardware is made")
    if options.compile_to is not None and (flag := _given(options, "run", *_AREA_FLAGS)):
        parser.error(f"{flag} needs the whole flow, so it cannot go with --compile-to")
    if options.no_bitstream and not options.board:
        parser.error("--no-bitstream needs --board")
    if options.simulator and not options.run:
        parser.error("--simulator needs --run; npu-run takes it too")
    if options.simulator == "soc" and not (options.board or options.npu):
        parser.error("--simulator soc runs a board's system, so it needs --board")
    if options.quantize and not options.calibration:
        parser.error("--quantize needs --calibration X.npy, with samples of each input")
    if options.quantize and options.weights:
        parser.error("--quantize quantises the weights too, so it cannot go with --weights")
    if options.calibration and not options.quantize:
        parser.error("--calibration needs --quantize int8")
    check_shapes(parser, options)


def _check_hardware_flags(options: argparse.Namespace) -> None:
    if options.npu and (changing := _given(options, *_HARDWARE_FLAGS)):
        raise CompileError(
            f"{changing} would change the hardware, but --npu names an NPU that exists already",
            remedy=f"drop {changing} to compile for that NPU, or --npu to make a new one",
        )
    if options.npu and (proving := _given(options, "prove", "strict_proof")):
        raise CompileError(
            f"{proving} checks hardware as it is made, but --npu names an NPU that exists already",
            remedy=f"give {proving} to the command that makes the NPU",
        )
    npu_only = ("npu", "ops", "also", "firtool", "prove", "strict_proof", "schedule", *_AREA_FLAGS)
    refused = {
        "cpu": (*npu_only, "board", "strict"),
        "snitch": (*npu_only, "board", *_HARDWARE_FLAGS),
    }
    if flag := _given(options, *refused.get(options.target, ())):
        message = f"{flag} needs an NPU, but --target {options.target} has none"
        raise CompileError(message, remedy="drop one")
    if options.target != "snitch" and options.extensions:
        raise CompileError("--extensions chooses among Snitch's", remedy="add --target snitch")


def _given(options: argparse.Namespace, *names: str) -> str | None:
    """The first of these flags that is on the command line."""
    values = {name: getattr(options, name) for name in names}
    given = (name for name, value in values.items() if value is not None and value is not False)
    return next((f"--{name.replace('_', '-')}" for name in given), None)


def _compile(options: argparse.Namespace) -> int:
    if options.source and options.source.is_dir():
        where, remedy = Location(str(options.source)), "name a file in it, or run it with npu-run"
        raise CompileError("this is a folder, not a file", where, remedy)
    _check_hardware_flags(options)
    architecture = architecture_from(options)
    on_board = options.board is not None
    area, timing = chosen(options.area, options.timing, options.liberty, options.fpga, on_board)

    # These load MLIR, which --help and a mistyped flag need not wait for.
    from npu_compile import driver
    from npu_compile.cli.area_table import area_table
    from npu_compile.cli.board_table import board_table
    from npu_compile.cli.error_table import error_table
    from npu_compile.cli.layer_table import estimate_line
    from npu_compile.cli.timing_table import timing_table
    from npu_compile.driver.folders import default_output, output_folder
    from npu_compile.soc.board import board_file

    ops = tuple(options.ops or ())
    output = options.output or default_output(
        options.source, ops, options.target, bool(options.npu)
    )
    request = driver.Request(
        source=options.source,
        ops=ops,
        also=tuple(options.also or ()),
        npu=options.npu,
        target=options.target,
        architecture=architecture,
        output=output,
        fuse=not options.no_fuse,
        strict=options.strict,
        operands=options.operands,
        extensions=options.extensions or "frep",
        entries=tuple(options.entry or ()),
        state=tuple(options.state or ()),
        shapes=dict(options.shape or ()),
        quantize=options.quantize,
        calibration=tuple(options.calibration or ()),
        weights=options.weights,
        fast_math=options.fast_math,
        prove=options.prove or options.strict_proof,
        strict_proof=options.strict_proof,
        firtool=options.firtool,
        schedule=options.schedule,
        area=area,
        timing=timing,
        board=board_file(options.board) if on_board else None,
        bitstream=not options.no_bitstream,
    )
    if options.compile_to is not None:
        text = driver.compile_to(request, options.compile_to)
        if options.output:
            with output_folder(output, request.inputs, add=True) as folder:
                (folder / f"{options.compile_to}.mlir").write_text(text, "utf-8")
        print(text, end="")
        return 0
    with ExitStack() as hold:  # The run must find its own program in the folder.
        report = driver.compile(request, hold)
        print(f"wrote {output}: {_contents(options, bool(report.board))}", file=sys.stderr)
        if request.prove:
            proved = sum(each.status == "proved" for each in report.proofs)
            print(f"proved: {proved} of {counted(len(report.proofs), 'kernel')}", file=sys.stderr)
        for entry in list(report.entries) or [""]:
            if expected := report.of(entry).estimate:
                print(f"{entry}: " * bool(entry) + estimate_line(expected), file=sys.stderr)
        if report.quantisation:
            print(error_table(report.quantisation), end="\n\n")
        if report.area:
            print(area_table(report.area))
        if report.board:
            print(board_table(report.board, output), end="\n\n" if options.run else "\n")
        if report.timing:
            print(f"\n{timing_table(report.timing)}", end="\n\n" if options.run else "\n")
        if options.run:
            from npu_compile.cli.run import run_and_print

            return run_and_print(output, options.simulator or "rtl")
    return 0


def _contents(options: argparse.Namespace, has_system: bool) -> str:
    hardware = ["the NPU in hw/"] if options.target == "npu" else []
    software = ["firmware in sw/"] if options.source else []
    return ", ".join([*hardware, *software, *["a system in soc/"] * has_system, "report.html"])
