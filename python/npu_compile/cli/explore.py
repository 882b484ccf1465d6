"""`npu-explore`: searches architectures for the best trades of area against time."""

import argparse
import os
import re
import sys
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path

from npu_compile.cli import console
from npu_compile.cli.console import positive
from npu_compile.cli.flags import add_program_flags, check_shapes

ESTIMATES, MEASUREMENTS = 40, 5
_AXES = {
    "lanes": "vector.lanes",
    "matrix": "matrix.shape",
    "dataflow": "matrix.dataflow",
    "scratchpad": "scratchpad.kib",
    "bus": "memory.bus_bits",
    "depth": "pipeline.depth",
}
_SUFFIXES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9}


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_intermixed_args(argv)
    check_shapes(parser, options)
    if len(options.entry or ()) > 1:
        parser.error("a search weighs one entry point; give --entry once")
    if Path("-") in options.sources:
        parser.error("each SOURCE must be a file, since the commands that rebuild a design name it")
    return console.run_command(lambda: _explore(options))


def _parser() -> argparse.ArgumentParser:
    parser = console.parser(
        "npu-explore",
        "Searches for one NPU that serves every SOURCE. Ranks designs with the cost models, "
        "measures the best on RTL and with Yosys, and gives the Pareto front of time and area.",
    )
    parser.usage = "%(prog)s SOURCE... [-o DIR] [options]"
    add = parser.add_argument
    add("sources", nargs="+", type=Path, metavar="SOURCE", help="a program, as for npu-compile")
    add("-o", "--output", type=Path, metavar="DIR", help="default: build/<stem>-explore")
    meaning = "make the NPU for builtin:int8 or builtin:f32, and only run each SOURCE on it"
    add("--ops", action="append", metavar="SET", help=meaning)
    add("--budget", type=_area, metavar="AREA", help="the most transistors, as in 2.5M or 800k")

    add = parser.add_argument_group(
        "axes", "One value fixes an axis, as does its key."
    ).add_argument
    for flag, metavar, meaning in (
        ("--lanes", "N,...", "PEs in the vector engine"),
        ("--matrix", "MxNxK,...", "shapes of the matrix engine"),
        ("--dataflow", "NAME,...", "broadcast, output-stationary or weight-stationary"),
        ("--scratchpad", "KIB,...", "sizes of the scratchpad"),
        ("--bus", "BITS,...", "widths of the bus to main memory"),
        ("--depth", "LEVELS,...", "delay targets, as pipeline.depth (default: not searched)"),
    ):
        add(flag, action="extend", type=_values, metavar=metavar, help=meaning)
    add("--fuse", action=argparse.BooleanOptionalAction, help="only fused, or only unfused designs")
    add("--arch", type=Path, metavar="FILE.toml", help="keys that every design shares")
    add("--set", action="append", metavar="KEY=VALUE", help="one such key (repeatable)")

    group = parser.add_argument_group("effort")
    for flag, default, meaning in (
        ("--estimate", ESTIMATES, "the most designs to rank with the cost models"),
        ("--measure", MEASUREMENTS, "the most designs to measure"),
    ):
        meaning += " (default: %(default)s)"
        group.add_argument(flag, type=positive, default=default, metavar="N", help=meaning)
    group.add_argument(
        "--timing", action="store_true", help="time each measured design, which takes minutes"
    )
    add = group.add_mutually_exclusive_group().add_argument
    add("-j", "--jobs", type=positive, metavar="N", help="designs at once (default: one a core)")
    add("--dask", metavar="ADDRESS", help="run on the Dask cluster that has this scheduler")

    note = "As for npu-compile. --entry, --state and --shape are for the first SOURCE."
    add_program_flags(parser.add_argument_group("software", note))
    return parser


def _values(text: str) -> list[str]:
    values = [value.strip().lower() for value in text.split(",")]
    if not all(re.fullmatch(r"[\w.+-]+", value) for value in values):
        raise argparse.ArgumentTypeError(f"'{text}' is not a list of values, with commas between")
    return values


def _area(text: str) -> int:
    found = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?(?:e[0-9])?) ?([kmg]?)", text.lower())
    if not found or (area := int(Decimal(found[1]) * _SUFFIXES[found[2]])) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a number of transistors, such as 2.5M")
    return area


def _explore(options: argparse.Namespace) -> int:
    # These load MLIR, which --help and a mistyped flag need not wait for.
    from npu_compile.cli.front_table import check_results, front_table
    from npu_compile.explore.exploration import explore
    from npu_compile.explore.request import ExploreRequest
    from npu_compile.explore.space import read_axes
    from npu_compile.target.architecture_file import load_architecture

    base = load_architecture(options.arch, options.set or ())
    listed = {key: getattr(options, flag) or () for flag, key in _AXES.items()}
    request = ExploreRequest(
        sources=tuple(dict.fromkeys(options.sources)),
        output=options.output or Path("build", f"{options.sources[0].stem}-explore"),
        ops=tuple(options.ops or ()),
        estimates=options.estimate,
        measurements=options.measure,
        base=base,
        base_file=options.arch,
        axes=read_axes(base, listed, options.fuse),
        budget=options.budget,
        timing=options.timing,
        jobs=options.jobs or len(os.sched_getaffinity(0)),
        dask=options.dask,
        entry=options.entry[0] if options.entry else None,
        state=tuple(options.state or ()),
        shapes=dict(options.shape or ()),
        strict=options.strict,
        fast_math=options.fast_math,
        operands=options.operands,
    )
    results = explore(request)
    files = "pareto.svg, front.csv, points.csv, results.json"
    print(f"wrote {request.output}: {files}", file=sys.stderr)
    if results.measured:
        print(front_table(results), flush=True)
    check_results(results)
    return 0
