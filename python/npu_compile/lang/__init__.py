"""Kernels as Python loops over typed arrays, with a schedule beside them.

    @kernel
    def matvec(a: f32[64, 32], x: f32[32]):
        y = zeros(f32[64])
        for i, k in grid(64, 32):
            y[i] += a[i, k] * x[k]
        return y

Calling a `Kernel` (kernel.py) runs it as Python, on the `Number`s and `Array`s of plain.py. To
compile it, `read/` makes `Assignment`s of its source, `loops/` finds the loops that must run in
order, and `write/` builds one generic for each assignment. A `Schedule` (schedule.py) records keys.
"""

from npu_compile.lang.functions import (
    ceil,
    cos,
    erf,
    exp,
    exp2,
    floor,
    full,
    grid,
    log,
    log2,
    rsqrt,
    sin,
    sqrt,
    tanh,
    zeros,
)
from npu_compile.lang.kernel import kernel
from npu_compile.lang.schedule import Schedule
from npu_compile.lang.types import (
    bf16,
    boolean,
    f16,
    f32,
    f64,
    i4,
    i8,
    i16,
    i32,
    i64,
    signed,
    u4,
    u8,
    u16,
    u32,
    u64,
    unsigned,
)

__all__ = [
    "Schedule", "bf16", "boolean", "ceil", "cos", "erf", "exp", "exp2", "f16", "f32", "f64",
    "floor", "full", "grid", "i4", "i8", "i16", "i32", "i64", "kernel", "log", "log2", "rsqrt",
    "signed", "sin", "sqrt", "tanh", "u4", "u8", "u16", "u32", "u64", "unsigned", "zeros",
]  # fmt: skip
