"""Runs all of ONNX's node tests through the importer, and counts the right, refused and wrong ones.

scripts/in-env python scripts/onnx_node_tests.py [-k REGEX] [--record FILE] [--opset N] [--rtl] [-v]
"""

import argparse
import json
import logging
import re
import sys
import warnings
from collections import Counter
from collections.abc import Sequence
from importlib import import_module
from logging.handlers import BufferingHandler
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper, version_converter
from onnx.backend.test.case.node import collect_testcases

import npu_compile
from npu_compile.dialects.base import context
from npu_compile.dialects.elements import BY_DTYPE, Array
from npu_compile.importers.read import read_source
from npu_compile.lowering.signature import read_signature
from npu_compile.reference.host import Reference

Case = Any  # onnx.backend.test.case.test_case.TestCase
VERDICTS = ("right", "refused", "wrong")
FAMILIES = {
    "elementwise": """Abs A?(Cos|Sin|Tan|cos|sin|tan)h? Add And Bit.* Cast CastLike Ceil Celu Clip
        Div Elu Equal Erf Exp Expm1 Floor Gelu .*GLU (Greater|Less)(OrEqual)? HardSigmoid HardSwish
        IsInf IsNaN LeakyRelu Log Log1p Max Mean Min Mish Mod Mul Neg Not Or Pow PRelu Reciprocal
        Relu Round Selu Shrink Sigmoid Sign Softplus Softsign Sqrt Sub Sum Swish ThresholdedRelu
        Where Xor""",
    "reductions and losses": "Reduce.* Arg.* .*Cum.* Hardmax (Log)?Softmax TopK .*Loss",
    "normalisations": ".*Normalization LRN",
    "products and convolutions": "Einsum Gemm (Grouped)?MatMul .*Conv(Transpose|WithState)?",
    "attention and recurrence": ".*Attention RotaryEmbedding GRU LSTM RNN",
    "pools and resampling": ".*Pool MaxUnpool Resize Upsample GridSample AffineGrid RoiAlign",
    "quantised": ".*uantize.* QLinear.* .*Integer Pack Unpack",
    "moves": """CenterCropPad Col2Im Concat DepthToSpace Expand Flatten Identity Pad Reshape Slice
        SpaceToDepth Split Squeeze Tile Transpose Trilu Unsqueeze""",
    "gathers and scatters": "Gather.* .*Scatter.* OneHot ReverseSequence",
    "others": ".*",
}
OTHER_TYPES, DYNAMIC = "other types", "shapes that depend on the data"
SIZED_BY_DATA = ("Compress", "ImageDecoder", "NonMaxSuppression", "NonZero", "Unique")
# A test passes these as inputs. A model has them as constants, and shapes depend on them.
SETTINGS = """axes axis block_shape constant_value count delta depth dft_length ends frame_length
    frame_step image_shape K limit output_shape pads repeats roi scales shape size sizes split start
    starts steps training_mode ConstantOfShape.input MelWeightMatrix.*"""
NOT_SETTINGS = r".*Attention\.K"
# Each import has a process of its own, which would load these again.
for module in ("importers.child", "importers.onnx.network"):
    import_module(f"npu_compile.{module}")
for module in ("numpy.ma", "numpy.random", "onnx.reference.ops"):
    import_module(module)


class Verdict(NamedTuple):
    kind: str  # one of VERDICTS
    why: str  # For a right test, these are the importer's warnings.


def cases() -> list[Case]:
    """ONNX also lists copies of some tests with the operator expanded, which are left out."""
    with warnings.catch_warnings(action="ignore"):
        return [case for case in collect_testcases() if "_expanded" not in case.name]


def group(case: Case) -> str:
    """A test with ordinary types and static shapes counts in its operator's family."""
    graph = case.model.graph
    operator = graph.node[0].op_type
    if not all(_is_ordinary(port.type) for port in (*graph.input, *graph.output)):
        return OTHER_TYPES
    if operator in SIZED_BY_DATA:
        return DYNAMIC
    return next(family for family, members in FAMILIES.items() if _is_among(operator, members))


def judge(case: Case, rtl: bool = False) -> Verdict:
    """The test's own outputs and tolerance decide."""
    inputs, expected = ([_array(value) for value in values] for values in case.data_sets[0])
    model, inputs = _with_constant_settings(case.model, inputs)
    with TemporaryDirectory() as folder:
        source = Path(folder, "test.onnx")
        onnx.save(model, source)
        try:
            compiled = npu_compile.compile(source, lanes=1, matrix="2x2x1") if rtl else None
            reference = None if rtl else _on_host(source)
        except npu_compile.CompileError as error:
            return Verdict("refused", error.message)
        try:
            outputs = compiled.run(*inputs).outputs if rtl else reference.run(inputs)
        except npu_compile.CompileError as error:
            return Verdict("wrong", error.message)
    for got, want in zip(outputs, expected, strict=True):
        if not _agrees(got, want, case):
            return Verdict("wrong", f"{got.reshape(-1)[:8]} should be {want.reshape(-1)[:8]}")
    return Verdict("right", "")


def _is_among(name: str, patterns: str) -> bool:
    return bool(re.fullmatch("|".join(patterns.split()), name))


def _is_ordinary(kind: onnx.TypeProto) -> bool:
    """A tensor of booleans, of integers of 8 to 64 bits, or of f16, bf16, f32 or f64."""
    if not kind.HasField("tensor_type"):
        return False
    dtype = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(kind.tensor_type.elem_type))
    return dtype.kind != "c" and dtype.name in BY_DTYPE


def _array(value: Any) -> Any:
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    return np.asarray(value) if isinstance(value, np.generic | int | float) else value


def _with_constant_settings(
    original: onnx.ModelProto, arrays: Sequence[Array]
) -> tuple[onnx.ModelProto, list[Array]]:
    model = onnx.ModelProto()
    model.CopyFrom(original)
    node = model.graph.node[-1]
    version = next(each.version for each in model.opset_import if each.domain == node.domain)
    formal = onnx.defs.get_schema(node.op_type, version, node.domain).inputs
    given = {each.name: array for each, array in zip(model.graph.input, arrays, strict=True)}
    for name, parameter in zip(node.input, formal):
        full = f"{node.op_type}.{parameter.name}"
        is_setting = _is_among(parameter.name, SETTINGS) or _is_among(full, SETTINGS)
        if name in given and is_setting and not _is_among(full, NOT_SETTINGS):
            model.graph.initializer.append(numpy_helper.from_array(given.pop(name), name))
    return model, list(given.values())


def _converted(case: Case, opset: int) -> bool:
    """Takes a test back to an older opset, if ONNX Runtime then still passes it.

    ONNX's converter changes the meaning of some, such as a Softmax along an inner axis.
    """
    inputs, expected = ([_array(value) for value in values] for values in case.data_sets[0])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # Threads would not survive the forks that follow.
    try:
        case.model = version_converter.convert_version(case.model, opset)
        session = onnxruntime.InferenceSession(case.model.SerializeToString(), options)
        outputs = session.run(None, {x.name: y for x, y in zip(case.model.graph.input, inputs)})
        return all(_agrees(got, want, case) for got, want in zip(outputs, expected, strict=True))
    except Exception:  # Each of these steps has exceptions of its own.
        return False


def _on_host(source: Path) -> Reference:
    with context():
        module = read_source(source)
        with source.with_suffix(".mlirbc").open("wb") as stream:
            module.operation.write_bytecode(stream)
        return Reference(source.with_suffix(".mlirbc"), read_signature(module))


def _agrees(got: Array, want: Array, case: Case) -> bool:
    if (got.shape, got.dtype) != (want.shape, want.dtype):
        return False
    if want.dtype.kind in "biu":
        return bool(np.array_equal(got, want))
    rtol = max(case.rtol, 2**-6) if want.dtype.name == "bfloat16" else case.rtol  # as ONNX's runner
    return bool(np.allclose(got.astype(float), want.astype(float), rtol, case.atol, equal_nan=True))


def _judge_all(chosen: Sequence[Case], options: argparse.Namespace) -> dict[str, Verdict]:
    """Each verdict goes into the record at once, so that an interrupted run loses nothing."""
    heard, log = BufferingHandler(capacity=2**31), logging.getLogger("npu_compile")
    log.handlers, log.propagate = [heard], False
    with options.record.open("a+") as record:
        record.seek(0)
        verdicts = {name: Verdict(*rest) for name, *rest in map(json.loads, record)}
        for case in chosen:
            if case.name not in verdicts or (
                options.again and verdicts[case.name] != ("right", "")
            ):
                heard.flush()
                kind, why = judge(case, options.rtl)
                why = why or "; ".join(warning.getMessage() for warning in heard.buffer)
                verdicts[case.name] = Verdict(kind, why)
                print(json.dumps([case.name, kind, why]), file=record, flush=True)
            kind, why = verdicts[case.name]
            if kind == "wrong" or (why and options.v):
                print(f"{kind}: {case.name}: {why}", flush=True)
    return verdicts


def _report(chosen: Sequence[Case], verdicts: dict[str, Verdict]) -> None:
    def row(title: str, members: Sequence[Case]) -> None:
        counts = Counter(verdicts[case.name].kind for case in members)
        print(f"| {title} | {len(members)} |", " | ".join(str(counts[v]) for v in VERDICTS), "|")

    ordinary = [case for case in chosen if group(case) in FAMILIES]
    print("| Tests | All | Right | Refused | Wrong |\n| --- | ---: | ---: | ---: | ---: |")
    for family in FAMILIES:
        row(family, [case for case in ordinary if group(case) == family])
    row("ordinary types and static shapes", ordinary)
    for apart in (OTHER_TYPES, DYNAMIC):
        row(apart, [case for case in chosen if group(case) == apart])
    row("all", chosen)
    print("\nRefused, with ordinary types and static shapes:")
    reasons = Counter(
        (case.model.graph.node[-1].op_type, _reason(verdicts[case.name].why))
        for case in ordinary
        if verdicts[case.name].kind == "refused"
    )
    for (operator, reason), count in sorted(reasons.items()):
        print(f"{count:4} {operator}: {reason}")


def _reason(message: str) -> str:
    """The message without its layer and its numbers, so that equal causes count together."""
    return re.sub(r"^.*? in the layer '.*?': | in [\d,]+ of .*", "", message)[:100]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("-k", default="", metavar="REGEX", help="only tests, operators or groups so named")
    add("--every", type=int, default=1, metavar="N", help="only every Nth test")
    add("--opset", type=int, metavar="N", help="only tests that convert to this opset, converted")
    add("--rtl", action="store_true", help="make an NPU for each test, and run on that")
    add("--record", type=Path, metavar="FILE", help="keep the verdicts here, and resume from them")
    add("--again", action="store_true", help="repeat the recorded tests that were not right")
    add("-v", action="store_true", help="name each refusal and each warning")
    options = parser.parse_args()
    onnxruntime.set_default_logger_severity(4)
    chosen = [
        case
        for case in cases()
        if re.search(options.k, f"{group(case)} {case.model.graph.node[0].op_type} {case.name}")
        and (not options.opset or _converted(case, options.opset))
    ][:: options.every]
    with TemporaryDirectory() as folder:
        options.record = options.record or Path(folder, "record")
        verdicts = _judge_all(chosen, options)
    print(f"onnx {onnx.__version__}, on {'the RTL' if options.rtl else 'the host'}\n")
    _report(chosen, verdicts)
    return int(any(verdicts[case.name].kind == "wrong" for case in chosen))


if __name__ == "__main__":
    sys.exit(main())
