"""Measures area and logic depth with Yosys."""

import json
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory

from npu_compile.toolchain import cache, process
from npu_compile.toolchain.technologies import STATISTICS, Liberty, Outcome, PartSize, Technology
from npu_compile.toolchain.tools import Tool

YOSYS = Tool(
    "yosys", ("yosys",), "install Yosys 0.69 or later, from conda-forge say", (0, 69), "-V"
)


def elaborate(folder: Path, top: str) -> str:
    """The design in RTLIL, with a module for each instance."""
    script = f"read_slang -F files.f --top {top} --keep-hierarchy --no-proc; write_rtlil"
    return process.run([YOSYS.find().path, "-q", "-p", script], cwd=folder).stdout


def map_part(part: str, technology: Technology, doing: str) -> PartSize:
    """Maps the text of an `rtlil.Part` to the technology, unless the cache has the outcome."""
    yosys = YOSYS.find()

    def build(entry: Path) -> None:
        outcome = _outcome(yosys.path, part, technology)
        (entry / "outcome.json").write_text(json.dumps(asdict(outcome)), "utf-8")

    key: list[str | bytes] = [yosys.version, technology.script, *technology.files.values(), part]
    entry = cache.cached("synthesis", key, build, doing)
    return technology.figures(Outcome(**json.loads((entry / "outcome.json").read_text("utf-8"))))


def _outcome(yosys: Path, part: str, technology: Technology) -> Outcome:
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for name, data in {"part.il": part.encode(), **technology.files}.items():
            (folder / name).write_bytes(data)
        command: process.Command = [yosys, "-p", f"read_rtlil part.il; {technology.script}"]
        is_users = isinstance(technology, Liberty)
        done = process.run(command, cwd=folder, env={"TMPDIR": "."}, check=not is_users)
        if done.returncode and isinstance(technology, Liberty):
            said = done.stderr.strip().partition("\n")[0] or process.ending(done.returncode)
            raise technology.refusal(f"Yosys cannot map to this library: {said}")
        return Outcome.read((folder / STATISTICS).read_text("utf-8"), done.stdout)
