"""Only results that may be reordered get a tolerance, and it comes from their own types."""

import json

import numpy as np
import pytest

from helpers.core import compile_for_core, elementwise
from helpers.host import on_the_host, reference_of
from npu_compile.reference.compare import compare
from npu_compile.simulation import run

F32, F16 = 2**-11.5, 2**-5
ONES = np.ones(4, np.float32)
LOOSE = "%s = arith.addf %a, %a fastmath<reassoc> : T"


@pytest.mark.parametrize(
    ("body", "tolerance"),
    [
        ("%y = arith.addf %a, %a : T", 0),
        ("%y = arith.addf %a, %a fastmath<nnan,ninf,nsz> : T", 0),
        ("%y = arith.addf %a, %a fastmath<nnan,contract> : T", F32),
        ("%y = arith.divf %a, %a fastmath<arcp> : T", F32),
        ("%y = arith.mulf %a, %a fastmath<fast> : T", F32),
        (f"{LOOSE}; %y = arith.negf %a : T", 0),
        (f"{LOOSE}; %unused = arith.truncf %s : T to bf16; %y = math.exp %s : T", F32),
        (f"{LOOSE}; %h = arith.truncf %s : T to f16; %y = arith.extf %h : f16 to T", F16),
        ("%h = arith.truncf %a : T to f16; %w = arith.extf %h : f16 to T;"
         "%y = arith.addf %w, %a fastmath<reassoc> : T", F32),
        (f"{LOOSE}; %no = arith.cmpf olt, %a, %a : T; %y = arith.select %no, %s, %a : T", 0),
    ],
)  # fmt: skip
def test_a_result_is_as_loose_as_what_it_came_from(body, tolerance):
    (got,) = on_the_host(elementwise("f32", 1, 4, [body]), ONES).tolerances
    assert got.tolist() == pytest.approx([tolerance] * 4)


TWO_RESULTS = elementwise("f32", 1, 4, ["%y = arith.addf %a, %a : T", "%y = math.sqrt %a : T"])


def test_one_wrong_bit_counts_beside_a_loose_result():
    reference = reference_of(TWO_RESULTS, fast_math=True)
    expected = reference.evaluate([ONES])
    off = [np.nextafter(each, np.float32(9)) for each in expected.outputs]
    assert [each.output for each in compare(reference.signature, off, expected)] == ["result 1"]
    off[0] *= np.float32(1.001)
    assert len(compare(reference.signature, off, expected)) == 2


def test_the_verdict_and_folders_of_the_first_release(tmp_path):
    folder = compile_for_core(TWO_RESULTS, tmp_path, reordered=True)
    verdict = "within 3.5e-04, relative, in 1 of 2 outputs, and bit for bit in the rest"
    assert run(folder).agreement == verdict
    record = json.loads((file := folder / "run/program.json").read_text())
    del record["fast_math"]
    for tolerance, agreement in ((0.088, verdict), (0.0, "bit for bit")):
        file.write_text(json.dumps(record | {"tolerance": tolerance}))
        assert run(folder).agreement == agreement
