"""Runs ONNX's node tests through the importer, and counts the right, refused and wrong ones.

scripts/in-env python scripts/onnx_node_tests.py [-k TEXT] [--every N] [--rtl] [-v]
"""

import argparse
import logging
import re
import sys
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases

import npu_compile
import npu_compile.importers.child  # loaded once, and not by each import's process
import npu_compile.importers.onnx.network
from npu_compile.dialects.base import context
from npu_compile.dialects.elements import Array
from npu_compile.importers.read import read_source
from npu_compile.lowering.signature import read_signature
from npu_compile.reference.host import Reference

Case = Any  # onnx.backend.test.case.test_case.TestCase
VERDICTS = ("right", "refused", "wrong")
FAMILIES = {
    "elementwise": """Abs Acos Acosh Add And Asin Asinh Atan Atanh BitShift BitwiseAnd BitwiseNot
        BitwiseOr BitwiseXor Cast Ceil Celu Clip Cos Cosh Div Elu Equal Erf Exp Floor Gelu Greater
        GreaterOrEqual HardSigmoid HardSwish IsInf IsNaN LeakyRelu Less LessOrEqual Log Max Mean
        Min Mish Mod Mul Neg Not Or Pow PRelu Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin
        Sinh Softplus Softsign Sqrt Sub Sum Swish Tan Tanh ThresholdedRelu Where Xor""",
    "reduction": "Reduce.* ArgMax ArgMin CumSum Hardmax LogSoftmax Softmax",
    "normalisation": "(Batch|Group|Instance|Layer|Lp|MeanVariance|RMS)Normalization LRN",
    "matmul": "Einsum Gemm MatMul",
    "convolution": "Conv ConvTranspose",
    "pooling": "(Global)?(Average|Lp|Max)Pool",
    "quantised": ".*uantizeLinear QLinear.* ConvInteger MatMulInteger",
    "moves": """Concat DepthToSpace Expand Flatten Gather Identity Pad Reshape Resize Slice
        SpaceToDepth Split Squeeze Tile Transpose Unsqueeze""",
}
# A test passes these as inputs. A model has them as constants, and shapes depend on them.
SETTINGS = ("axes", "axis", "ends", "pads", "repeats", "roi", "scales", "shape", "sizes", "split")
SETTINGS += ("starts", "steps", "constant_value")


def cases() -> Iterator[tuple[str, Case]]:
    """The tests of one operator each, and not their copies in which it is expanded."""
    with warnings.catch_warnings(action="ignore"):
        every = collect_testcases()
    for case in every:
        nodes = case.model.graph.node
        for family, operators in FAMILIES.items():
            is_member = re.fullmatch("|".join(operators.split()), nodes[0].op_type)
            if is_member and len(nodes) == 1 and "_expanded" not in case.name:
                yield family, case


def judge(case: Case, rtl: bool = False) -> tuple[str, str]:
    """The verdict, by the test's own outputs and tolerance, and the reason."""
    inputs, expected = ([_array(value) for value in values] for values in case.data_sets[0])
    model, inputs = _with_constant_settings(case.model, inputs)
    with TemporaryDirectory() as folder:
        source = Path(folder, "test.onnx")
        onnx.save(model, source)
        try:
            run = npu_compile.compile(source, lanes=1, matrix="2x2x1").run if rtl else None
            reference = None if rtl else _on_host(source)
        except npu_compile.CompileError as error:
            return "refused", error.message
        try:
            outputs = run(*inputs).outputs if run else reference.run(inputs)
        except npu_compile.CompileError as error:
            return "wrong", error.message
    for got, want in zip(outputs, expected, strict=True):
        if not _agrees(got, want, case):
            return "wrong", f"{got.reshape(-1)[:8]} should be {want.reshape(-1)[:8]}"
    return "right", ""


def _array(value: Any) -> Any:
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.generic) else value


def _with_constant_settings(
    original: onnx.ModelProto, arrays: Sequence[Array]
) -> tuple[onnx.ModelProto, list[Array]]:
    model = onnx.ModelProto()
    model.CopyFrom(original)
    (node,) = model.graph.node
    formal = onnx.defs.get_schema(node.op_type, model.opset_import[0].version).inputs
    settings = {name for name, each in zip(node.input, formal) if each.name in SETTINGS}
    given = {each.name: array for each, array in zip(model.graph.input, arrays, strict=True)}
    model.graph.initializer.extend(
        numpy_helper.from_array(given[n], n) for n in sorted(settings - {""})
    )
    return model, [array for name, array in given.items() if name not in settings]


def _on_host(source: Path) -> Reference:
    with context():
        module = read_source(source)
        with source.with_suffix(".mlirbc").open("wb") as stream:
            module.operation.write_bytecode(stream)
        return Reference(source.with_suffix(".mlirbc"), read_signature(module), optimised=False)


def _agrees(got: Array, want: Array, case: Case) -> bool:
    if (got.shape, got.dtype) != (want.shape, want.dtype):
        return False
    if want.dtype.kind in "biu":
        return bool(np.array_equal(got, want))
    rtol = max(case.rtol, 2**-6) if want.dtype.name == "bfloat16" else case.rtol  # as ONNX's runner
    return bool(np.allclose(got.astype(float), want.astype(float), rtol, case.atol, equal_nan=True))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("-k", default="", metavar="REGEX", help="only tests or families so named")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="only every Nth test")
    parser.add_argument("--rtl", action="store_true", help="make an NPU for each, and run on that")
    parser.add_argument("-v", action="store_true", help="say why each refusal is one")
    options = parser.parse_args()
    logging.getLogger("npu_compile").setLevel(logging.ERROR)
    chosen = [(f, case) for f, case in cases() if re.search(options.k, f"{f} {case.name}")]
    counts: Counter[tuple[str, str]] = Counter()
    for family, case in chosen[:: options.every]:
        verdict, why = judge(case, options.rtl)
        counts.update([(family, verdict), ("all", verdict)])
        if verdict == "wrong" or (why and options.v):
            print(f"{verdict}: {case.name}: {why}", flush=True)
    print(f"onnx {onnx.__version__}, on {'the RTL' if options.rtl else 'the host'}")
    print("| Family | Right | Refused | Wrong |\n| --- | --- | --- | --- |")
    for family in (*FAMILIES, "all"):
        print("|", " | ".join([family, *(str(counts[family, v]) for v in VERDICTS)]), "|")
    return int(counts["all", "wrong"] > 0)


if __name__ == "__main__":
    sys.exit(main())
