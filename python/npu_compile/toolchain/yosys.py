"""Measures area and logic depth with Yosys."""

import json
import re
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from npu_compile.support.errors import CompileError
from npu_compile.toolchain import cache, process
from npu_compile.toolchain.technologies import (
    OPTIMISE,
    STATISTICS,
    Figures,
    Liberty,
    Outcome,
    Technology,
)
from npu_compile.toolchain.tools import Tool

YOSYS = Tool(
    "yosys", ("yosys",), "install Yosys 0.69 or later, from conda-forge say", (0, 69), "-V"
)

RECIPE = (
    "read_slang -F files.f --top {top}; synth -flatten -noabc -noshare -top {top}; check -assert; "
    f"abc -g cmos2 -script {OPTIMISE}; opt_clean; stat -tech cmos; ltp -noff"
)


@dataclass(frozen=True)
class Synthesis:
    transistors: int  # of NAND, NOR and NOT gates; Yosys does not count flip-flops with an enable
    depth: int  # gates on the longest path, after mapping for area alone


def synthesise(folder: Path, top: str) -> Synthesis:
    """A whole combinational design. `folder` holds `files.f`, the list of its files."""
    script = RECIPE.format(top=top)
    log = process.run([YOSYS.find().path, "-p", script], cwd=folder).stdout
    areas = re.findall(r"Estimated number of transistors:\s+(\d+)", log)
    depths = re.findall(r"Longest topological path .*\(length=(-?\d+)\)", log)
    if not areas or not depths:
        raise CompileError(f"Yosys gave no figures for {top}")
    return Synthesis(int(areas[-1]), max(int(depths[-1]), 0))


def elaborate(folder: Path, top: str) -> str:
    """The design in RTLIL, with a module for each instance."""
    script = f"read_slang -F files.f --top {top} --keep-hierarchy --no-proc; write_rtlil"
    return process.run([YOSYS.find().path, "-q", "-p", script], cwd=folder).stdout


def map_part(part: str, technology: Technology, doing: str) -> Figures:
    """`part` is the text of an `rtlil.Part`."""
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
