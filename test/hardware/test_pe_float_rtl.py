"""The quick form of scripts/check-floats: the exported units on Verilator, against the host."""

import numpy as np
import pytest

from float_checks.check import BATCH, Tally, check_evaluate, check_rtl, families, kernel_of
from npu_compile.kernel.formats import F32, FORMATS
from npu_compile.kernel.operations import spelled


@pytest.mark.parametrize("form", FORMATS.values(), ids=FORMATS)
def test_the_rtl_agrees_with_the_host(tmp_path, form):
    chosen = [groups for name, groups in families(form).items() if name != "functions"]
    everything = [each for groups in chosen for group in groups for each in group]
    tally = check_rtl(form, [everything], range(2), tmp_path)
    assert tally.faults == []
    assert len(tally.compared) == len(everything)
    assert tally.compared[f"math.sqrt on {form.name}"] == 2 * BATCH


@pytest.mark.parametrize("form", FORMATS.values(), ids=FORMATS)
def test_constants_fold_as_on_the_host(tmp_path, form):
    tally = check_evaluate(form, 4096, tmp_path)
    assert tally.faults == []
    assert tally.compared[f"math.fma on {form.name}"] == 2 * 4096


@pytest.mark.parametrize(
    ("got", "expected", "wrong"),
    [
        (0x3F80_0001, 0x3F80_0000, True),
        (0x8000_0000, 0, True),
        (0x7F80_0000, 0x7FC0_0000, True),
        (0x7FC0_0000, 0xFFC0_0001, False),
    ],
)
def test_the_check_sees_one_bit_but_not_a_payload(got, expected, wrong):
    kernel, tally = kernel_of(F32, [spelled("arith.addf", (0, 1), "f32")]), Tally()
    host = np.uint64([expected]), np.array([True])
    tally.compare(kernel, kernel.results[0], [np.uint64([0])] * 2, np.uint64([got]), host)
    assert bool(tally.faults) == wrong
