import numpy as np
import pytest
from torch_mlir import ir

from npu_compile.dialects.base import context
from npu_compile.dialects.constants import constant_array, constant_attribute
from npu_compile.support.errors import CompileError


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("dense<[true, false, true]> : tensor<3xi1>", [True, False, True]),
        ("dense<true> : tensor<2xi1>", [True, True]),
        ("dense<[1, -2]> : tensor<2xi4>", [1, -2]),
        ("dense<[[1], [-70000]]> : tensor<2x1xi24>", [[1], [-70000]]),
        ("dense<[200, 1]> : tensor<2xui8>", [200, 1]),
        ("dense<[1, -2]> : tensor<2xindex>", [1, -2]),
        ("dense<[1.5, -2.0]> : tensor<2xbf16>", [1.5, -2]),
        ("dense<0.5> : tensor<f64>", 0.5),
        ("dense<[(1.0, 2.0), (3.0, 4.0)]> : tensor<2xcomplex<f32>>", [1 + 2j, 3 + 4j]),
        ("dense<> : tensor<0xi8>", []),
    ],
)
def test_round_trip(text, values):
    with context():
        attribute = ir.Attribute.parse(text)
        array = constant_array(attribute)
        assert array.tolist() == values
        assert constant_attribute(array, attribute.type.element_type) == attribute


def test_large_resource():
    values = np.arange(100_000, dtype=np.float32).reshape(100, 1000)
    with context():
        kind = ir.RankedTensorType.get(values.shape, ir.F32Type.get())
        attribute = ir.DenseResourceElementsAttr.get_from_buffer(values, "w", kind, alignment=64)
        np.testing.assert_array_equal(constant_array(attribute), values)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "dense_resource<__elided__> : tensor<4xi8>",
            "data of a dense_resource constant is missing",
        ),
        ("sparse<[[0]], [1]> : tensor<4xi128>", "constants of i128 are not supported"),
        ("dense<1> : tensor<4xi128>", "constants of i128 are not supported"),
    ],
)
def test_refusals(text, message):
    with context(), pytest.raises(CompileError, match=message):
        constant_array(ir.Attribute.parse(text))
