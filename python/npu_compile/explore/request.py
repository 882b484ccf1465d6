"""The flags of `npu-explore`, and the flags of `npu-compile` that make one of its designs."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from npu_compile.explore.points import Candidate
from npu_compile.explore.space import Axes
from npu_compile.support.files import display_name
from npu_compile.target.architecture import Architecture


@dataclass(frozen=True, kw_only=True)
class ExploreRequest:
    sources: tuple[Path, ...]
    output: Path
    estimates: int  # At most so many designs are estimated.
    measurements: int
    ops: tuple[str, ...] = ()  # If these built-in sets are given, the NPU is made for them alone.
    base: Architecture = field(default_factory=Architecture)
    base_file: Path | None = None
    axes: Axes = field(default_factory=Axes)
    budget: int | None = None  # It is counted in transistors.
    timing: bool = False  # Each measured design is timed in the open library.
    jobs: int = 1
    dask: str | None = None
    entry: str | None = None  # This, `state` and `shapes` apply to the first source.
    state: tuple[tuple[int | str, int | str], ...] = ()
    shapes: Mapping[int | str, tuple[int, ...]] = field(default_factory=dict)
    strict: bool = False
    fast_math: bool = False
    operands: Literal["main", "scratchpad"] = "main"

    def commands(self, design: Candidate) -> list[str]:
        """One command makes the NPU for the first source, and one more compiles each other."""
        first, *others = map(_word, self.sources)
        npu = _word(self.output / design.name)
        shared = [
            *["--no-fuse"] * (not design.fuse),
            *["--strict"] * self.strict,
            *["--fast-math"] * self.fast_math,
            *["--operands", self.operands] * (self.operands != "main"),
        ]
        flag, named = ("--ops", self.ops) if self.ops else ("--also", others)
        own = [word for each in named for word in (flag, each)]
        own += [f"--entry={self.entry}"] if self.entry else []
        own += [f"--state={result}={argument}" for result, argument in self.state]
        own += [f"--shape={arg}={'x'.join(map(str, dims))}" for arg, dims in self.shapes.items()]
        lines = [[first, *own, "--arch", f"{npu}.toml", *shared, "-o", npu]]
        for number, other in enumerate(others, 2):
            lines.append([other, "--npu", npu, *shared, "-o", f"{npu}-source{number}"])
        return [shlex.join(["npu-compile", *line]) for line in lines]


def _word(path: Path) -> str:
    """Spells a path so that no command takes it for a flag."""
    return "./" * str(path).startswith("-") + display_name(path)
