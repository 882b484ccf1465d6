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
from torch_mlir.dialects import math as math_ops

from npu_compile.dialects.base import error_at, layer_name
from npu_compile.frontend.tosa import tosa_operations
from npu_compile.importers.tflite.build import constant, elementwise, tosa_constant
from npu_compile.importers.tflite.model import Layer
from npu_compile.importers.tflite.resize import resize_bilinear, resize_nearest
from npu_compile.support.errors import CompileError, Location

Mend = Callable[[Layer, list[ir.Operation]], None]

_ACTIVATIONS = {1: (0.0, math.inf), 2: (-1.0, 1.0), 3: (0.0, 6.0)}  # RELU, RELU_N1_TO_1, RELU6
_DROP_ACTIVATION = ("AVERAGE_POOL_2D", "CONCATENATION", "MAX_POOL_2D")


def mend(module: ir.Module, layers: Sequence[Layer], filename: str) -> None:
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


def _mend_for(layer: Layer) -> Mend | None:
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


def _rebuilt(build: Callable[[ir.Value, ir.Type, Layer], ir.Value]) -> Mend:
    def replace(layer: Layer, ops: list[ir.Operation]) -> None:
        old = ops[-1].result
        old.replace_all_uses_with(build(ops[0].operands[0], old.type, layer))

    return replace


def _refuse(_: Layer, ops: list[ir.Operation]) -> None:
    raise error_at(ops[0], "the TOSA converter gets it wrong")


def _pad_with_zero_point(layer: Layer, ops: list[ir.Operation]) -> None:
    """The converter pads with the zero point's negative."""
    for op in ops:
        if op.name == "tosa.pad":
            with ir.InsertionPoint(op):
                op.operands[2] = tosa_constant(np.array([layer.outputs[0].zero_point], np.int8))


def _activate(layer: Layer, ops: list[ir.Operation]) -> None:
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


def _quantise(layer: Layer, ops: list[ir.Operation]) -> None:
    """The converter wraps what should saturate, and rounds halves to even."""
    source, output = ops[0].operands[0], layer.outputs[0]
    last = next((op for op in reversed(ops) if op.name == "tosa.cast"), None)
    if last is None or not isinstance(source.type.element_type, ir.FloatType):
        return  # it was merged with the DEQUANTIZE before it
    real, integer = source.type.element_type, last.result.type.element_type
    top = 2 ** (integer.width - 1)
    zero = output.zero_point - (top if output.type.startswith("u") else 0)

    def quantised(x: ir.Value) -> ir.Value:
        steps = math_ops.round(arith.divf(x, constant(real, output.scale)))
        steps = arith.maxnumf(arith.addf(steps, constant(real, zero)), constant(real, -top))
        return arith.fptosi(integer, arith.minnumf(steps, constant(real, top - 1)))

    with ir.InsertionPoint(last):
        last.result.replace_all_uses_with(elementwise(source, integer, quantised))


def _sum(layer: Layer, ops: list[ir.Operation]) -> None:
    """The converter scales before the sum and after it; TensorFlow Lite Micro only after."""
    rescales = [op for op in ops if op.name == "tosa.rescale"]
    if len(rescales) < 2:
        return
    scales = (1.0, layer.inputs[0].scale / layer.outputs[0].scale)
    for op, scale in zip((rescales[0], rescales[-1]), scales):
        fraction, exponent = math.frexp(scale)
        multiplier = min(math.floor(fraction * 2**31 + 0.5), 2**31 - 1)
        with ir.InsertionPoint(op):
            op.operands[1] = tosa_constant(np.array([multiplier], np.int32))
            op.operands[2] = tosa_constant(np.array([31 - exponent], np.int8))
