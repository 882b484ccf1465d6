"""The second generation. It keeps every register of the first, so older firmware still fits."""

from dataclasses import replace

from npu_compile.target.generations import first

REGISTERS = first.REGISTERS

TIMING = replace(first.TIMING)
