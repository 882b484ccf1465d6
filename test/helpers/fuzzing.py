"""Seeded mutations of good files, and a runner that survives crashes and hangs."""

import json
import mmap
import os
import random
import re
import signal
import traceback

from npu_compile.support.errors import CompileError
from npu_compile.toolchain import process

SCALE = int(os.environ.get("NPU_FUZZ_SCALE", 1))  # scripts/fuzz raises it
HANG_SECONDS = 20  # of CPU, for one case

NUMBERS = [0, 1, 2, 3, 7, 8, 16, 31, 64, 255, 65537, -1, 2**31, 2**32, 2**63 - 1, 2**64, 10**30]
ODDITIES = [
    *"()[]{}<>\"'\\,:=%@#.-\n\0é\ufeff",
    *("->", "//", "true", "null", "nan", "1e999", "1.5", '""', "[]", "{}", "1979-05-27", "٣", "²"),
    *("9" * 5000, "[" * 5000, "x" * 5000, "a." * 5000, '"\\ud800"', '"\\FF"'),
]
_TOKEN = re.compile(r'\d+|[%@]?[A-Za-z_][\w.]*|"[^"\n]*"|\s+|.', re.DOTALL)


def mutate_text(data, rng):
    """Most changes keep the syntax, so that they reach the checks behind the parser."""
    tokens = _TOKEN.findall(data.decode())
    for _ in range(rng.choice([1, 1, 1, 2, 3])):
        at = rng.choice([n for n, token in enumerate(tokens) if token.strip()] or [0])
        old = tokens[at]
        kin = [t for t in tokens if t[:1] == old[:1] or (t[:1].isalpha() and old[:1].isalpha())]
        match rng.randrange(8):
            case 0:
                tokens[at] = ""
            case 1:
                tokens[at] = rng.choice(["", old]) + rng.choice(ODDITIES)
            case 2:
                lines = "".join(tokens).splitlines(keepends=True) or [""]
                lines[rng.randrange(len(lines))] = rng.choice(["", rng.choice(lines)])
                tokens = _TOKEN.findall("".join(lines)) or [""]
            case 3 | 4 | 5 if numbers := [n for n, t in enumerate(tokens) if re.search(r"\d", t)]:
                at = rng.choice(numbers)
                digits = rng.choice(list(re.finditer(r"\d+", tokens[at])))
                before, after = tokens[at][: digits.start()], tokens[at][digits.end() :]
                tokens[at] = f"{before}{rng.choice(NUMBERS)}{after}"
            case _:
                tokens[at] = rng.choice(kin)
    return "".join(tokens).encode()


def mutate_json(data, rng):
    """Half of the results are well-formed, with one value changed, moved or dropped."""
    if rng.random() < 0.5:
        return mutate_text(data, rng)
    record = json.loads(data)
    places = list(_places(record))
    (parent, key), (other, other_key) = rng.choice(places), rng.choice(places)
    if rng.random() < 0.2:
        del parent[key]
    else:
        moved = json.loads(json.dumps(other[other_key]))
        parent[key] = rng.choice([moved, rng.choice(NUMBERS), rng.choice([None, [], {}, "", 0.5])])
    return json.dumps(record).encode()


def _places(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from _places(node[key])


def mutate_bytes(data, rng):
    data = bytearray(data)
    if rng.random() < 0.1:
        return bytes(data[: rng.randrange(len(data))])
    for _ in range(rng.choice([1, 1, 2, 8])):
        near_an_end = rng.randrange(-min(len(data), 600), min(len(data), 100))  # headers are there
        data[rng.choice([near_an_end, rng.randrange(len(data))])] = rng.randrange(256)
    return bytes(data)


def fuzz(path, seeds, mutate, use, rounds):
    """Writes each mutant to `path` and calls `use`, which must return or raise a CompileError."""
    case, log = memoryview(mmap.mmap(-1, 16)).cast("q"), path.with_name("findings.txt")
    log.write_text("")

    def note(finding):
        kept = path.with_name(f"case{case[0]}-{path.name}")
        kept.write_bytes(path.read_bytes())
        with log.open("a", errors="replace") as stream:
            stream.write(f"{kept}: {finding[:300]}\n")

    def work():
        signal.signal(signal.SIGPROF, signal.SIG_DFL)
        while case[0] < rounds * SCALE:
            rng = random.Random(case[0])
            path.write_bytes(mutate(rng.choice(seeds), rng))
            signal.setitimer(signal.ITIMER_PROF, HANG_SECONDS)
            try:
                use()
            except CompileError:
                case[1] += 1
            except Exception as error:
                frame = traceback.extract_tb(error.__traceback__)[-1]
                note(f"{frame.filename.rpartition('/')[2]}:{frame.lineno}: {error!r}")
            case[0] += 1

    while status := process.isolated(work, quiet=True):
        note(f"it {process.ending(status)}")
        case[0] += 1
    assert not log.read_text(), log.read_text()
    return case[1] / case[0]  # the share that was refused
