"""npu-run: simulates an output folder and compares it with the source, run on the host."""

import argparse
import json
import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from npu_compile.cli.console import flags_of, parse, parser, positive, print_error, run_command
from npu_compile.cli.energy_table import energy_table, estimate_rows
from npu_compile.cli.layer_table import layer_table
from npu_compile.support.errors import CompileError, Location

if TYPE_CHECKING:
    from npu_compile.report.layers import Layer
    from npu_compile.report.model import Report
    from npu_compile.simulation import Run

_LOG = logging.getLogger("npu_compile.run")
_SYSTEMS = {"soc": "the board's whole system (RTL, Verilator)", "board": "the board"}


def main(argv: Sequence[str] | None = None) -> int:
    options = parse(made := _parser(), argv, _advice)
    if options.calls and len(options.calls) != len(options.entry or [None]):
        made.error(
            "give one --calls for each --entry" if options.entry else "give --calls only once"
        )
    return run_command(lambda: _run(options))


def run_and_print(folder: Path, simulator: str = "rtl") -> int:
    """Runs a folder with the default flags, for `npu-compile --run`."""
    from npu_compile.simulation.program import load_program

    entries = load_program(folder).entries  # Each of several is called once.
    flags = ["--simulator", simulator, *(f"--entry={entry}" for entry in entries)]
    return _run(_parser().parse_args([*flags, "--", str(folder)]))


def flags_of_a_run() -> list[str]:
    return flags_of(_parser())


def _advice(word: str) -> str:
    return (
        "" if word.startswith("-") else "give one DIR, and repeat --input or --output for each file"
    )


def _parser() -> argparse.ArgumentParser:
    made = parser("npu-run", "Simulates a compiled program, and compares it with the host.")
    add = made.add_argument
    add("folder", metavar="DIR", type=Path, help="an output folder of npu-compile")
    where = made.add_mutually_exclusive_group().add_argument
    where(
        "--simulator",
        choices=("rtl", "model", "soc"),
        help="model is far faster and needs no Verilator, but its cycles are modelled; soc is a "
        "board's whole system (default: rtl)",
    )
    where("--port", metavar="DEVICE", help="run on a board, through this serial port")
    add(
        "--input",
        metavar="X.npy",
        type=Path,
        action="append",
        help="one for each argument, in order (default: random, from --seed)",
    )
    add(
        "--output",
        metavar="Y.npy",
        type=Path,
        action="append",
        default=[],
        help="the results in order, then each memref argument that the function writes",
    )
    add(
        "--calls",
        metavar="N",
        type=positive,
        action="append",
        help="call N times, keeping state; each --input and --output has a first axis of N",
    )
    add(
        "--entry",
        metavar="NAME",
        action="append",
        help="the entry point to call (default: the first); several are called in turn, "
        "each with its own --calls, --input and --output",
    )
    add("--seed", metavar="N", type=int, default=0, help="of random inputs and stalls (default: 0)")
    add("--stress", action="store_true", help="stall at random; memories start as random bytes")
    add("--json", action="store_true", help="print the figures as one JSON object")
    add("--trace", metavar="FILE.json", type=Path, help="write a timeline for Perfetto")
    add("--waves", metavar="FILE", type=Path, help="write every signal, as VCD")
    add("--max-cycles", metavar="N", type=positive, help="give up after so many cycles")
    add(
        "--period",
        metavar="NS",
        type=float,
        help="estimate time and energy at this clock period (default: that of --timing, if any)",
    )
    add("--no-energy", action="store_true", help="estimate only the time, which needs no synthesis")
    return made


def _run(options: argparse.Namespace) -> int:
    # These load MLIR, which --help need not wait for.
    from npu_compile.report.layers import layers
    from npu_compile.report.page import update_page
    from npu_compile.report.timeline import read_report
    from npu_compile.report.trace import trace
    from npu_compile.simulation import Session
    from npu_compile.simulation.results import total
    from npu_compile.simulation.series import plan_series
    from npu_compile.simulation.session import ON_BOARD

    session = Session(options.folder, options.simulator or "rtl", options.port)
    series = plan_series(
        session.program, options.entry, options.calls, options.input, options.output
    )
    _check_destinations([*options.output, options.trace, options.waves])
    if options.waves and options.waves.suffix == ".fst":
        raise CompileError(
            "waves are written as VCD, not FST",
            remedy="name a .vcd file; GTKWave's vcd2fst converts it",
        )
    if options.trace and session.simulator in ON_BOARD:
        raise CompileError("a board's system records no timeline", remedy="use --simulator rtl")
    runs: list[Run] = []
    count = sum(each.count for each in series)
    with session:
        for each in series:
            for step in range(each.count):
                with _naming_the_call(len(runs), count):
                    run = session.call(
                        each.inputs_of(step),
                        each.entry,
                        seed=options.seed + len(runs),
                        stress=options.stress,
                        max_cycles=options.max_cycles,
                        waves=options.waves if len(runs) == count - 1 else None,
                        period_ns=options.period,
                        energy=not options.no_energy,
                    )
                runs.append(run)
            each.write_outputs(runs[-each.count :])
    last = runs[-1]  # The timeline and the table by layer show this call.
    report = read_report(options.folder).of(last.entry)
    if options.trace:
        options.trace.write_text(json.dumps(trace(report, last)))
    by_layer = layers(options.folder, report, last)
    update_page(options.folder, last, by_layer, options.stress)
    calls = runs if options.calls or count > 1 else []
    return _show(total(runs) if count > 1 else last, calls, report, by_layer, options.json)


@contextmanager
def _naming_the_call(number: int, count: int) -> Iterator[None]:
    try:
        yield
    except CompileError as error:
        if count == 1:
            raise
        raise CompileError(
            f"in call {number + 1} of {count}, {error.message}", error.location, error.remedy
        ) from None


def _check_destinations(paths: Sequence[Path | None]) -> None:
    """Refuses an output that cannot be written, before a long simulation is spent on it."""
    seen = set()
    for path in filter(None, paths):
        where = Location(str(path))
        if path.is_dir():
            raise CompileError("this is a folder, not a file", where, "name a file in it")
        if not path.parent.is_dir():
            raise CompileError(f"there is no folder '{path.parent}'", where, "make it first")
        if not os.access(path if path.exists() else path.parent, os.W_OK):
            raise CompileError("this file cannot be written", where, "choose another place")
        if path.resolve() in seen and not path.is_char_device():
            raise CompileError("two outputs would go to this file", where, "give each its own")
        seen.add(path.resolve())


def _show(
    result: "Run",
    calls: Sequence["Run"],
    report: "Report",
    layers: Sequence["Layer"],
    as_json: bool,
) -> int:
    if result.undefined:
        _LOG.warning(result.notes[-1])
    if as_json:
        figures = _figures(result) | {"layers": list(map(asdict, layers))}
        text = json.dumps(figures | ({"calls": list(map(_of_a_call, calls))} if calls else {}))
    else:
        text = _table(result, calls)
        if result.has_npu and len(report.ops) > 1 and result.simulator not in _SYSTEMS:
            text += "\n\nthe layers are those of the last call" * (len(calls) > 1 and bool(layers))
            text += "\n\nthe cycles by layer are modelled too" * (result.modelled and bool(layers))
            text += f"\n\n{layer_table(layers)}"
        if result.estimates and result.estimates.energy:
            text += f"\n\n{energy_table(result.estimates)}"
    print(text, flush=True)
    for mismatch in result.mismatches:
        print_error(CompileError(str(mismatch)))
    return 0 if result.match else 1


def _figures(result: "Run") -> dict[str, object]:
    names: tuple[str, ...] = ("match", "cycles", "jobs", "dma_bytes", "counters", "notes")
    names += ("tolerance", "tolerances", "compared", "undefined")
    figures = {name: getattr(result, name) for name in names}
    figures["cycles_from"] = result.cycles_from
    figures["estimates"] = result.estimates.as_json() if result.estimates else None
    return figures | {"mismatches": [asdict(mismatch) for mismatch in result.mismatches]}


def _of_a_call(run: "Run") -> dict[str, object]:
    names = ("entry",) * bool(run.entry) + ("cycles", "jobs", "dma_bytes")
    return {name: getattr(run, name) for name in names}


def _table(result: "Run", calls: Sequence["Run"] = ()) -> str:
    snitch = "fpu_operations" in result.counters
    parts = "Snitch" if snitch else f"Ibex{' and the NPU' * result.has_npu}"
    where = f"a model of {parts} (not RTL)" if result.modelled else f"{parts} (RTL, Verilator)"
    rows = [
        ("ran", f"{result.name} on {_SYSTEMS.get(result.simulator, where)}"),
        ("match", f"yes, with the host {result.agreement}" if result.match else "NO"),
        ("cycles", f"{result.cycles:,}{' (modelled)' * result.modelled}"),
    ]
    if len(calls) > 1:
        ends = f"{calls[0].cycles:,} cycles in the first and {calls[-1].cycles:,} in the last"
        rows.insert(1, ("calls", f"{len(calls):,}, with {ends}"))
    if result.has_npu:
        rows += [("jobs", f"{result.jobs:,}"), ("DMA bytes", f"{result.dma_bytes:,}")]
    rows += estimate_rows(result.estimates) if result.estimates else ()
    rows += [("note", note) for note in result.notes[: -1 if result.undefined else None]]
    return "\n".join(f"{label:<11}{text}" for label, text in rows)


if __name__ == "__main__":
    raise SystemExit(main())
