"""Corrects the layers for which the converter's TOSA differs from TensorFlow Lite Micro.

A layer's operations are those whose location has its name. The tests compare every mend, and the
layers that need none, with TensorFlow Lite Micro itself.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

import numpy as np
from torch_mlir import ir
from torch_mlir.dialects import arith, tosa

from npu_compile.dialects.base import error_at, layer_name
from npu_compile.dialects.elements import Element
from npu_compile.frontend.tosa import tosa_operations
from npu_compile.importers.lower.scalars import Scalar
from npu_compile.importers.lower.tensors import Tensor, elementwise
from npu_compile.importers.tflite.model import Operator
from npu_compile.importers.tflite.resize import resize_bilinear, resize_nearest
from npu_compile.support.errors import CompileError, Location

Mend = Callable[[Operator, list[ir.Operation]], None]

_ACTIVATIONS = {1: (0.0, math.inf), 2: (-1.0, 1.0), 3: (0.0, 6.0)}  # RELU, RELU_N1_TO_1, RELU6
_DROP_ACTIVATION = ("AVERAGE_POOL_2D", "CONCATENATION", "MAX_POOL_2D")


def mend(module: ir.Module, layers: Sequence[Operator], filename: str) -> None:
    operations = defaultdict(list)
    for op in tosa_operations(module):
        if not op.name.startswith("tosa.const"):
            operations[layer_name(op.location)].append(op)
    names = Counter(layer.name for layer in layers)
    for layer in layers:
        if (correct := _mend_for(layer)) is None:
            continue
        if not layer.name or names[layer.name] > 1:
            raise CompileError(
                f"cannot import the operator {layer.kind}: its output has no name of its own",
                Location(filename),
                "export the model with its tensors' names",
            )
        if ops := operations[layer.name]:
            with ir.InsertionPoint.after(ops[-1]), ops[-1].location:
                correct(layer, ops)
        elif correct is _activate:
            raise CompileError("its activation would be lost", Location(filename, layer=layer.name))


def _mend_for(layer: Operator) -> Mend | None:
    source = layer.inputs[0].type if layer.inputs else ""
    if layer.kind in _DROP_ACTIVATION and layer.options.get("FusedActivationFunction"):
        return _activate
    if layer.kind == "QUANTIZE" and source == "float32":
        return _quantise
    if layer.kind == "SUM" and layer.inputs[0].scale:
        return _sum
    if layer.kind == "SOFTMAX" and source == "int16":
        return _refuse
    if layer.kind == "SPACE_TO_BATCH_ND" and source == "int8":
        return _pad_with_zero_point
    if layer.kind == "RESIZE_NEAREST_NEIGHBOR":
        return _rebuilt(resize_nearest)
    if layer.kind == "RESIZE_BILINEAR" and source in ("int8", "int16"):
        return _rebuilt(resize_bilinear)
    return None


def _tensor(value: ir.Value) -> Tensor:
    return Tensor.of(value, Element(str(value.type.element_type)).dtype)


def _constant(number: int, dtype: type) -> ir.Value:
    return tosa.ConstOp(ir.DenseElementsAttr.get(np.array([number], dtype))).result


def _rebuilt(build: Callable[[Tensor, Sequence[int], Operator], Tensor]) -> Mend:
    def replace(layer: Operator, ops: list[ir.Operation]) -> None:
        old, image = ops[-1].result, _tensor(ops[0].operands[0])
        old.replace_all_uses_with(build(image, old.type.shape, layer).stored())

    return replace


def _refuse(_: Operator, ops: list[ir.Operation]) -> None:
    raise error_at(ops[0], "the TOSA converter gets it wrong")


def _pad_with_zero_point(layer: Operator, ops: list[ir.Operation]) -> None:
    """The converter pads with the zero point's negative."""
    for op in ops:
        if op.name == "tosa.pad":
            with ir.InsertionPoint(op):
                op.operands[2] = _constant(layer.outputs[0].zero_point, np.int8)


def _activate(layer: Operator, ops: list[ir.Operation]) -> None:
    """The converter ignores the fused activation of these layers."""
    if layer.options["FusedActivationFunction"] not in _ACTIVATIONS:
        raise error_at(ops[-1], "its fused activation is no ReLU")
    bounds = _ACTIVATIONS[layer.options["FusedActivationFunction"]]
    value, output = ops[-1].result, layer.outputs[0]
    element = value.type.element_type
    if isinstance(element, ir.FloatType):
        limits = [ir.FloatAttr.get(element, bound) for bound in bounds]
    else:
        top = 2 ** (element.width - 1)
        zero = output.zero_point - (top if output.type.startswith("u") else 0)
        steps = np.array(bounds, np.float32) / np.float32(output.scale or 1)
        rounded = np.trunc(steps + np.copysign(0.5, steps)) + zero
        limits = [ir.IntegerAttr.get(element, int(n)) for n in np.clip(rounded, -top, top - 1)]
    clamp = tosa.ClampOp(value.type, value, *limits)
    value.replace_all_uses_except(clamp.result, clamp.operation)


def _quantise(layer: Operator, ops: list[ir.Operation]) -> None:
    """The converter wraps what should saturate, and rounds halves to even."""
    source, output = ops[0].operands[0], layer.outputs[0]
    last = next((op for op in reversed(ops) if op.name == "tosa.cast"), None)
    if last is None or not isinstance(source.type.element_type, ir.FloatType):
        return  # it was merged with the DEQUANTIZE before it
    integer = _tensor(last.result).dtype
    top = np.iinfo(integer).max + 1
    zero = output.zero_point - (top if output.type.startswith("u") else 0)

    def quantised(x: Scalar) -> Scalar:
        steps = (x / output.scale).math("round") + zero
        steps = steps.apply("arith.maxnumf", None, None, -top)
        steps = steps.apply("arith.minnumf", None, None, top - 1)
        return Scalar(arith.fptosi(last.result.type.element_type, steps.value), integer)

    with ir.InsertionPoint(last):
        last.result.replace_all_uses_with(elementwise(quantised, _tensor(source)).stored())


def _sum(layer: Operator, ops: list[ir.Operation]) -> None:
    """The converter scales before the sum and after it; TensorFlow Lite Micro only after."""
    rescales = [op for op in ops if op.name == "tosa.rescale"]
    if len(rescales) < 2:
        return
    scales = (1.0, layer.inputs[0].scale / layer.outputs[0].scale)
    for op, scale in zip((rescales[0], rescales[-1]), scales):
        fraction, exponent = math.frexp(scale)
        multiplier = min(math.floor(fraction * 2**31 + 0.5), 2**31 - 1)
        with ir.InsertionPoint(op):
            op.operands[1] = _constant(multiplier, np.int32)
            op.operands[2] = _constant(31 - exponent, np.int8)
