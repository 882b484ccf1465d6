"""Real language models continue a prompt through examples/generate.py, beside `transformers`."""

import json
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

from benchmarks.decode import stored_bytes
from benchmarks.measure import EXAMPLES, Bench, BenchError, Finished, Row, execute, table

MODELS = ("HuggingFaceTB/SmolLM2-135M-Instruct", "distilbert/distilgpt2")
WEIGHTS = ("f32", "int8", "int4")
PROMPT, TOKENS = "The capital of France is", 16
# Without -P, this folder's kernels.py would hide a package that transformers imports.
_PEER = (sys.executable, "-P", Path(__file__).with_name("text_peer.py"))


@dataclass(frozen=True)
class _Written:
    weights: str
    folder: Path
    cost: Finished
    tokens: list[int]
    cycles: list[int]  # The first are the prompt's.


def measure(bench: Bench) -> Iterator[str]:
    texts, speeds, costs, checks = list[Row](), list[Row](), list[Row](), list[Row]()
    for model in bench.language_models or MODELS:
        runs = [_written(bench, model, weights) for weights in bench.weights or WEIGHTS]
        asked = json.dumps([run.tokens for run in runs])
        peer = json.loads(execute(*_PEER, "judge", model, PROMPT, asked).stdout)
        for run, choices in zip(runs, peer["choices"], strict=True):
            names = model.rpartition("/")[2], run.weights
            texts.append((*names, *_agreement(run, peer["greedy"], choices)))
            speeds.append((*names, *_speed(run, peer)))
            costs.append((*names, *_cost(run, peer)))
            if bench.rtl:
                checks.append((*names, run.cycles[1], _on_rtl(run, peer["prompt"])))
    yield table(("Model", "Weights", "Continuation", "As greedy search", "First choices"), texts, 3)
    last, prompt = (f"{what}'s cycles (modelled)" for what in ("Last token", "Prompt"))
    headings = last, "The bus's bound", "Share", prompt, "The array's bound", "Share"
    yield table(("Model", "Weights", *headings), speeds, 2)
    sizes = "Weights' MiB", "Firmware's MiB"
    yield table(("Model", "Weights", *sizes, "Seconds", "CPU seconds", "Peak MiB"), costs, 2)
    if checks:
        yield table(("Model", "Weights", "Token 2's cycles (modelled)", "Cycles (RTL)"), checks, 2)


def _written(bench: Bench, model: str, weights: str) -> _Written:
    folder = bench.folder()
    flags = "--tokens", str(TOKENS), "--weights", weights, "-o", str(folder)
    done = execute(sys.executable, EXAMPLES / "generate.py", model, PROMPT, *flags, together=True)
    lines = re.findall(r"^token .*?: ([\d,]+) cycles \(\w+\), id (\d+)", done.stderr, re.MULTILINE)
    cycles = [int(each.replace(",", "")) for each, _ in lines]
    return _Written(weights, folder, done, [int(token) for _, token in lines], cycles)


def _agreement(run: _Written, greedy: list[int], choices: list[int]) -> Row:
    """`choices` has the float model's next token after each start of the NPU's own text."""
    if run.weights == "f32" and run.tokens != greedy:
        raise BenchError(f"with f32 weights the tokens are {run.tokens}, and not {greedy}")
    same = len(list(takewhile(lambda both: both[0] == both[1], zip(run.tokens, greedy))))
    chosen = sum(ours == theirs for ours, theirs in zip(run.tokens, choices, strict=True))
    text = json.dumps(run.cost.stdout.removeprefix(PROMPT).removesuffix("\n"))[1:-1]
    counts = f"{same} of {len(greedy)}", f"{chosen} of {len(run.tokens)}"
    return f"`{text.replace('|', ' ').strip()}`", *counts


def _speed(run: _Written, peer: dict[str, Any]) -> Row:
    """The prompt's tokens go through every matrix but the last, which only its last token needs."""
    npu = json.loads((run.folder / "hw/npu.json").read_bytes())
    rows, columns, depth = next(e["shape"] for e in npu["engines"] if e["kind"] == "matrix")
    *layers, head = (inputs * outputs for inputs, outputs in peer["matrices"])
    bus = _bytes(run, peer) * 8 // npu["memory"]["bus_bits"]
    array = (len(peer["prompt"]) * sum(layers) + head) // (rows * columns * depth)
    token, prompt = run.cycles[-1], run.cycles[0]
    return token, bus, f"{bus / token:.2f}", prompt, array, f"{array / prompt:.2f}"


def _cost(run: _Written, peer: dict[str, Any]) -> Row:
    (firmware,), cost = run.folder.glob("sw/*.elf"), run.cost
    sizes = (round(size / 2**20) for size in (_bytes(run, peer), firmware.stat().st_size))
    return *sizes, round(cost.seconds), round(cost.cpu_seconds), cost.peak_mib


def _bytes(run: _Written, peer: dict[str, Any]) -> int:
    return sum(stored_bytes(shape, run.weights) for shape in peer["matrices"])


def _on_rtl(run: _Written, prompt: list[int]) -> int:
    token, cycles = json.loads(execute(*_PEER, "on_rtl", run.folder, json.dumps(prompt)).stdout)
    if token != run.tokens[1]:
        raise BenchError(f"the second token is {token} on the RTL, but was {run.tokens[1]}")
    return int(cycles)
