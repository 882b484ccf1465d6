"""The generations of the hardware. `npu.json` names one, and every one stays a target."""

from typing import NamedTuple

from npu_compile.target.generations import first
from npu_compile.target.registers import RegisterMap
from npu_compile.target.timing import Timing


class Generation(NamedTuple):
    registers: RegisterMap
    timing: Timing


GENERATIONS = {1: Generation(first.REGISTERS, first.TIMING)}
NEWEST = max(GENERATIONS)  # `lib/rtl` holds this one.
