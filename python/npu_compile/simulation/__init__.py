"""Runs firmware on the RTL and checks it against the host."""

from npu_compile.simulation.running import Run, run

__all__ = ["Run", "run"]
