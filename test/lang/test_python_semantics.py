"""A kernel that is called computes as the guide says. The values here are worked out by hand."""

import numpy as np
import pytest

from npu_compile import CompileError
from npu_compile.lang import f16, f32, i4, i8, i32, kernel, u8, u16, u32, u64, zeros


@pytest.mark.parametrize(
    ("got", "want"),
    [
        (u8(200) + u8(100), "i32(300)"),
        (i8(200), "i32(-56)"),
        (i4(9), "i32(-7)"),
        (i32(2**31 - 1) + 1, "i32(-2147483648)"),
        (u32(0) - 1, "u32(4294967295)"),
        (u32(1) + i32(-2), "u32(4294967295)"),
        (u64(1) << 63, "u64(9223372036854775808)"),
        (i32(3) * 2**31, "i64(6442450944)"),
        (i32(-7) // 2, "i32(-4)"),
        (i32(-7) % 2, "i32(1)"),
        (i32(7) % -2, "i32(-1)"),
        (i32(-1) < u32(1), "True"),
        (i32(-2.9), "i32(-2)"),
        (i32(1) / 4, "f32(0.25)"),
        (f32(1) + 1e-9, "f32(1.0)"),
        (f16(2048) + 1, "f16(2048.0)"),
        (f16(2048) + f32(1), "f32(2049.0)"),
        (np.float32(0.5) * i8(3), "f32(1.5)"),
    ],
    ids=repr,
)
def test_arithmetic(got, want):
    assert repr(got) == want


@kernel
def halves(a: u16[2], b: u16[2], scale: i8):
    mean = zeros(u16[2])
    total: u8 = 250
    for i in range(2):
        mean[i] = (a[i] + b[i]) // 2
        a[i] *= scale
        total += 4
    return mean, total


def test_a_call_takes_and_gives_numpys_arrays():
    a = np.array([65535, 2], np.uint16)
    mean, total = halves(a, [65535, 5], scale=-1)
    assert (mean.dtype, mean.tolist(), total) == (np.uint16, [65535, 3], 2)
    assert a.tolist() == [1, 65534]


def test_an_array_of_another_type_is_refused():
    with pytest.raises(CompileError, match=r"'a' of halves is u16\[2\], but got i64\[2\]"):
        halves(np.array([1, 2]), [1, 2], 1)
