"""Measures the compiler and its NPUs, and prints Markdown. Every run must match the host."""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import (
    decode,
    encoders,
    explore,
    floats,
    flow,
    general,
    kernels,
    limits,
    loops,
    machine,
    models,
    networks,
    pe,
    scaling,
    silicon,
    simulators,
    snitch,
    text,
    triton_examples,
)
from benchmarks.measure import Bench, BenchError

SECTIONS = {
    "flow": flow,
    "pe": pe,
    "kernels": kernels,
    "loops": loops,
    "floats": floats,
    "triton": triton_examples,
    "scaling": scaling,
    "limits": limits,
    "models": models,
    "general": general,
    "networks": networks,
    "encoders": encoders,
    "decode": decode,
    "text": text,
    "simulators": simulators,
    "snitch": snitch,
    "explore": explore,
    "silicon": silicon,
}
READ_MODELS = {"models", "general", "simulators", "explore", "silicon"}


def main() -> int:
    options, start = _options(), time.monotonic()
    try:
        print(machine.describe(), flush=True)
        for name in dict.fromkeys(options.sections or SECTIONS):
            print(f"\n## {name}", flush=True)
            with tempfile.TemporaryDirectory(prefix="npu-bench-") as scratch:
                given = options.design, options.network, options.photos, options.rtl
                language = options.language_model, options.weights
                bench = Bench(Path(scratch), options.models, *given, *language)
                for part in SECTIONS[name].measure(bench):
                    print(f"\n{part}", flush=True)
    except BenchError as failure:
        print(f"error: {failure}", file=sys.stderr)
        return 1
    print(f"the benchmarks took {time.monotonic() - start:.0f} s", file=sys.stderr)
    return 0


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("scripts/bench", description=__doc__)
    add = parser.add_argument
    add("sections", nargs="*", metavar="SECTION", help=f"{', '.join(SECTIONS)} (default: all)")
    add(
        "--models",
        metavar="DIR",
        type=Path,
        default=os.environ.get(models.VARIABLE) or None,
        help=f"the folder of the MLPerf Tiny models (default: ${models.VARIABLE})",
    )
    add(
        "--design",
        action="append",
        default=[],
        choices=silicon.DESIGNS,
        help="the design that the section silicon measures (repeatable; default: all)",
    )
    add(
        "--network",
        action="append",
        default=[],
        metavar="NAME",
        help="what the section networks measures: a .tflite file, or a Hugging Face model's name or"
        f" folder (repeatable; default: {networks.TFLITE} in the folder of --models,"
        f" {', '.join(networks.FROM_THE_HUB)})",
    )
    add("--photos", metavar="DIR", type=Path, help="photographs for the image classifiers")
    add(
        "--language-model",
        action="append",
        default=[],
        metavar="NAME",
        help=f"what the section text runs (repeatable; default: {', '.join(text.MODELS)})",
    )
    add(
        "--weights",
        action="append",
        default=[],
        choices=text.WEIGHTS,
        help="the weights with which it runs them (repeatable; default: all)",
    )
    add("--rtl", action="store_true", help="confirm networks and text on the RTL, slowly")
    options = parser.parse_args()
    if options.photos and not options.photos.is_dir():
        parser.error(f"there is no folder '{options.photos}'")
    if unknown := [name for name in options.sections if name not in SECTIONS]:
        parser.error(f"there is no section '{unknown[0]}'; choose from {', '.join(SECTIONS)}")
    if options.models and READ_MODELS & set(options.sections or SECTIONS):
        for file in models.files(options.models).values():
            if not file.is_file():
                parser.error(f"'{file}' is missing; docs/benchmarks.md says where to get it")
    return options


if __name__ == "__main__":
    sys.exit(main())
