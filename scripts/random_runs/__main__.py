"""Checks a range of seeds, and keeps each outcome in a folder, so that a later run can go on."""

import argparse
import json
import logging
import multiprocessing
import re
import signal
import sys
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

from helpers.any_programs import AnyProgram, Recipe
from helpers.flow import drawn_settings, make_npu
from helpers.linalg_text import Function
from helpers.random_programs import supported_operations
from random_runs.tiers import TIERS, Outcome, check

# A tier takes one seed in so many. The numbers are primes, so that the tiers meet different seeds.
EVERY = {"reference": 1, "dispatch": 1, "cpu": 5, "plan": 7, "audit": 23, "rtl": 101}
EVERY |= {"model": 11, "both": 103}
VERDICTS = ("right", "refused", "wrong", "crashed")
MOST_SECONDS = 600  # The first run on RTL builds the simulator.


class Worker:
    """Checks programs in a child process, since a wrong one can crash or hang it."""

    def __init__(self, npu):
        self.npu, self.pool = npu, None

    def check(self, tier, recipe):
        self.pool = self.pool or ProcessPoolExecutor(1, multiprocessing.get_context("fork"))
        try:
            return self.pool.submit(_check_in_time, tier, recipe, self.npu).result()
        except BrokenProcessPool:
            self.pool = None
            return Outcome("crashed", "the process died or ran out of time")

    def close(self):
        if self.pool:
            self.pool.shutdown()

    def shrunk(self, tier, recipe, outcome):
        """The simplest recipe that can be reached with the same verdict."""
        same = (r for r in recipe.simpler() if self.check(tier, r).verdict == outcome.verdict)
        simpler = next(same, None)
        return self.shrunk(tier, simpler, outcome) if simpler else recipe


def _check_in_time(tier, recipe, npu):
    signal.alarm(MOST_SECONDS)
    try:
        return check(tier, AnyProgram(recipe), npu)
    finally:
        signal.alarm(0)


def npu_in(folder):
    """It has few lanes and little memory, so that even small programs are tiled."""
    if not (folder / "npu").exists():
        f = Function()
        x = f.argument((8, 8), "f32")
        results = [
            f.map([x, x], f"%y0 = arith.{op} %a, %b : T") for op in ("addf", "mulf", "maximumf")
        ]
        ops = [supported_operations(), f.returning(*results)]
        make_npu(folder, ops, drawn_settings(1, scratchpad_kib=2, vector_lanes=2))
    return folder / "npu"


def cause(row):
    """Messages are grouped without their types and numbers, and wrong results by their steps."""
    if row["verdict"] == "wrong" and row["tier"] != "audit":
        return row["tier"], "wrong", row["steps"]
    return row["tier"], row["verdict"], re.sub(r"<.*>|\d[\d,]*", "#", row["detail"])[:150]


def examine(worker, tier, seed, folder, causes):
    """Returns a row of the log. The first failure with each cause is saved in its shrunk form."""
    outcome = worker.check(tier, recipe := Recipe.drawn(seed))
    row = {"seed": seed, "tier": tier, **outcome._asdict(), "steps": ""}
    if outcome.verdict != "right" and cause(row) not in causes:
        recipe = worker.shrunk(tier, recipe, outcome)
        row["steps"] = ", ".join(move for move, _ in recipe.steps)
        if cause(row) not in causes:
            causes.add(cause(row))
            text = f"// {recipe}\n// {outcome}\n{AnyProgram(recipe).text}"
            (folder / f"{outcome.verdict}-{tier}-{seed}.mlir").write_text(text)
    return row


def summary(rows):
    counts = Counter((row["tier"], row["verdict"]) for row in rows)
    lines = [f"{len({row['seed'] for row in rows}):,} programs"]
    lines.append(f"{'tier':10}" + "".join(f"{verdict:>9}" for verdict in VERDICTS))
    lines += [f"{t:10}" + "".join(f"{counts[t, v]:9,}" for v in VERDICTS) for t in TIERS]
    causes = defaultdict(list)
    for row in rows:
        if row["verdict"] != "right":
            causes[cause(row)].append(row["seed"])
    for (tier, verdict, detail), seeds in sorted(causes.items()):
        lines.append(
            f"{tier}, {verdict} {len(seeds)} times (seeds {str(seeds[:5])[1:-1]}): {detail}"
        )
    return "\n".join(lines)


def _seeds(text):
    first, end = text.split(":")
    return range(int(first), int(end))


def _share(text):
    tier, every = text.split("=")
    if tier not in TIERS:
        raise argparse.ArgumentTypeError(f"the tiers are {', '.join(TIERS)}")
    return tier, int(every)


def main(arguments=None):
    parser = argparse.ArgumentParser("scripts/random-programs", description=__doc__)
    parser.add_argument("folder", type=Path, help="gets outcomes.jsonl, and shrunk failures")
    parser.add_argument("--seeds", type=_seeds, default="0:10000", metavar="FIRST:END")
    parser.add_argument(
        "--every", type=_share, action="append", default=[], metavar="TIER=N",
        help=f"give a tier one seed in N, or with 0 none; the defaults are {EVERY}",
    )  # fmt: skip
    options = parser.parse_args(arguments)
    options.folder.mkdir(parents=True, exist_ok=True)
    worker, every = Worker(npu_in(options.folder)), EVERY | dict(options.every)
    with (options.folder / "outcomes.jsonl").open("a+", buffering=1) as log:
        log.seek(0)
        rows = [row for row in map(json.loads, log) if row["seed"] in options.seeds]
        done, causes = {(row["seed"], row["tier"]) for row in rows}, set(map(cause, rows))
        work = ((seed, t) for seed in options.seeds for t, n in every.items() if n and not seed % n)
        try:
            for seed, tier in (each for each in work if each not in done):
                rows.append(examine(worker, tier, seed, options.folder, causes))
                log.write(json.dumps(rows[-1]) + "\n")
        except KeyboardInterrupt:
            print("interrupted; the same command goes on from here")
    worker.close()
    print(summary(rows))
    return any(row["verdict"] in ("wrong", "crashed") and row["tier"] != "audit" for row in rows)


if __name__ == "__main__":
    logging.disable(logging.WARNING)  # Most programs leave some work to the core.
    sys.exit(main())
