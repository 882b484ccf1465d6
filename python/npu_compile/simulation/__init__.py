"""Runs firmware on the RTL or a model, and checks it against the host."""

from npu_compile.simulation.running import Run, Simulator, run

__all__ = ["Run", "Simulator", "run"]
