"""The generations of the hardware. `npu.json` names one, and every one stays a target."""

from typing import NamedTuple

from npu_compile.target.generations import first, second
from npu_compile.target.registers import RegisterMap
from npu_compile.target.timing import Timing


class Generation(NamedTuple):
    registers: RegisterMap
    timing: Timing


GENERATIONS = {
    1: Generation(first.REGISTERS, first.TIMING),
    2: Generation(second.REGISTERS, second.TIMING),
}
NEWEST = max(GENERATIONS)  # `lib/rtl` holds this one.
