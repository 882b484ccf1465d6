"""Runs firmware on the RTL or a model, and checks it against the host.

A `Machine` is a platform that runs an executable. A `Session` calls a compiled program on one, with
the host's reference in step, and each call gives a `Run`.
"""

from npu_compile.simulation.results import Run
from npu_compile.simulation.running import run
from npu_compile.simulation.session import Session, Simulator

__all__ = ["Run", "Session", "Simulator", "run"]
