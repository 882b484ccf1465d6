"""Runs a kernel's code, xDSL's or ours, on the Snitch model inside one and the same program."""

import io
import math
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.measure import BenchError
from benchmarks.snitch_kernels import Kernel
from npu_compile import driver
from npu_compile.simulation import snitch
from npu_compile.simulation.platform import Conditions
from npu_compile.snitch.scratchpad import SCRATCHPAD_BYTES
from npu_compile.support import memory_map
from npu_compile.target.architecture import Extensions
from npu_compile.toolchain import zig

TARGET = ("--target=riscv32-unknown-unknown-elf", "-march=rv32imafd", "-mabi=ilp32d")

# Snitch's instructions, for an assembler that does not know them.
MACROS = r"""
.macro scfgwi value, address
  .insn i 0x2b, 2, zero, \value, \address
.endm
.macro frep.o last, length, stagger, mask
  .insn i 0x0b, \stagger, x1, \last, \length - 1
.endm
"""


def xdsl_assembly(kernel: Kernel) -> str:
    from xdsl.context import Context
    from xdsl.dialects import get_all_dialects
    from xdsl.dialects.riscv import print_assembly
    from xdsl.parser import Parser
    from xdsl.transforms.test_lower_linalg_to_snitch import TestLowerLinalgToSnitchPass

    context, text = Context(), io.StringIO()
    for name, dialect in get_all_dialects().items():
        context.register_dialect(name, dialect)
    module = Parser(context, kernel.text).parse_module()
    TestLowerLinalgToSnitchPass().apply(context, module)
    print_assembly(module, text)
    return re.sub(r"(?m)^kernel:", "kernel_start:", text.getvalue())


def our_library(kernel: Kernel, folder: Path, extensions: Extensions = "frep") -> Path:
    (folder / "kernel.mlir").write_text(kernel.text)
    request = driver.Request(
        source=folder / "kernel.mlir",
        output=folder / "ours",
        target="snitch",
        strict=extensions != "none",
        extensions=extensions,
    )
    driver.compile(request)
    return request.output / "sw" / "libkernel.a"


def link(kernel: Kernel, folder: Path, assembly: str = "", objects: Sequence[Path] = ()) -> Path:
    """A program that calls `kernel_start` on operands that follow each other in the scratchpad."""
    lines, address, pointers = [], memory_map.SCRATCHPAD, 0
    for n, shape in enumerate(kernel.shapes):
        lines += [f".globl operand{n}", f".set operand{n}, {address}"]
        if shape:
            lines.append(f"li a{pointers}, {address}")
        else:
            lines += [f"li t0, {address}", "fld fa0, 0(t0)"]
        address, pointers = address + 8 * math.prod(shape), pointers + bool(shape)
    program = f"""{MACROS}
    .globl _start
    _start:
      li sp, {memory_map.SCRATCHPAD + SCRATCHPAD_BYTES}
      li s0, {memory_map.SIMULATOR}
      {"; ".join(lines)}
      .balign 16
      sw zero, 0(s0)
      jal kernel_start
      sw s0, 4(s0)  # The model waits for the streams, which xDSL's code leaves running.
      sw zero, 16(s0)
    .balign 256
    {assembly}
    """
    (folder / "program.s").write_text(program)
    zig.clang("-c", "program.s", cwd=folder, target=TARGET)
    place = (f"--image-base={memory_map.MAIN_MEMORY:#x}", "--nmagic", "--gc-sections")
    zig.link(*place, "program.o", *objects, "-o", "program.elf", cwd=folder)
    return folder / "program.elf"


def cycles(kernel: Kernel, executable: Path, delays: snitch.Delays | None = None) -> int:
    """Modelled cycles of a run whose result is right."""
    random = np.random.default_rng(0)
    operands = [random.uniform(-1, 1, shape) for shape in kernel.shapes]
    loads = {f"operand{n}": values.tobytes() for n, values in enumerate(operands)}
    result = next(reversed(loads))
    ran = snitch.simulate(executable, loads, {result: len(loads[result])}, Conditions(), delays)
    got = np.frombuffer(ran.dumps[result]).reshape(kernel.shapes[-1])
    if not np.allclose(got, kernel.oracle(*operands[:-1]), rtol=1e-12, atol=1e-12):
        raise BenchError(f"the code for this kernel gives a wrong result:\n{kernel.text}")
    return ran.cycles
