"""Writes QONNX's quantisers, which Brevitas exports for FINN, in ONNX's own operators.

A quantiser of up to 8 bits ends in DequantizeLinear, so that contractions sum in integers.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, helper, numpy_helper

from npu_compile.dialects.elements import Array
from npu_compile.importers.network import refusal
from npu_compile.importers.onnx.model import layer_of, replace_nodes
from npu_compile.importers.onnx.opsets import upgraded

_OPSET = 13  # The nodes that replace a quantiser need this one.
_DOMAINS = ("qonnx.custom_op.general", "finn.custom_op.general", "onnx.brevitas")
_CONVERT = "export the model in ONNX's own operators, as Brevitas does with export_onnx_qcdq"


def without_quantisers(model: ModelProto, filename: str) -> ModelProto:
    domains = {node.domain for node in model.graph.node}.intersection(_DOMAINS)
    if not domains:
        return model
    undeclared = domains - {each.domain for each in model.opset_import}
    model.opset_import.extend(helper.make_opsetid(domain, 1) for domain in sorted(undeclared))
    model = upgraded(model, _OPSET, filename)
    constants = {each.name: each for each in model.graph.initializer}
    for node in model.graph.node:
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            constants[node.output[0]] = node.attribute[0].t

    def expanded(node: NodeProto) -> list[NodeProto] | None:
        if node.domain not in _DOMAINS:
            return None
        layer = layer_of(node)
        if node.op_type not in _QUANTISERS:
            raise refusal(filename, layer, f"we read only {', '.join(_QUANTISERS)}", _CONVERT)
        if not constants.keys() >= set(node.input[1:]):
            raise refusal(filename, layer, "its scale or width is not a constant", _CONVERT)
        mode = layer.attributes.get("rounding_mode", "ROUND")
        if mode.upper() not in _ROUNDINGS:
            raise refusal(filename, layer, f"it has the rounding mode {mode}", _CONVERT)
        parameters = [numpy_helper.to_array(constants[name]) for name in node.input[1:]]
        nodes = _Nodes(node.output[0], parameters[0].dtype)
        _QUANTISERS[node.op_type](nodes, node.input[0], *parameters, **layer.attributes)
        nodes.made[-1].output[0], nodes.made[-1].name = node.output[0], node.name
        return nodes.made

    replace_nodes(model.graph, expanded)
    return model


class _Nodes:
    """A call adds a node and gives its result's name. An operand is a name or a constant."""

    def __init__(self, prefix: str, dtype: np.dtype[Any]) -> None:
        self.prefix, self.dtype = prefix, dtype
        self.made: list[NodeProto] = []

    def __call__(self, operator: str, *operands: Any, **attributes: Any) -> str:
        inputs = [x if isinstance(x, str) else self.constant(x, self.dtype) for x in operands]
        output = f"{self.prefix}/{operator}{len(self.made)}"
        self.made.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def constant(self, values: Any, dtype: Any) -> str:
        return self("Constant", value=numpy_helper.from_array(np.asarray(values, dtype)))


def _by_magnitude(operator: str, offset: float) -> Callable[[_Nodes, str], str]:
    return lambda op, x: op("Mul", op("Sign", x), op(operator, op("Add", op("Abs", x), offset)))


_ROUNDINGS: dict[str, Callable[[_Nodes, str], str]] = {
    **dict.fromkeys(("ROUND", "HALF_EVEN"), lambda op, x: op("Round", x)),
    "CEIL": lambda op, x: op("Ceil", x),
    "FLOOR": lambda op, x: op("Floor", x),
    "UP": _by_magnitude("Ceil", 0),
    "DOWN": _by_magnitude("Floor", 0),
    "HALF_UP": _by_magnitude("Floor", 0.5),
    "HALF_DOWN": _by_magnitude("Ceil", -0.5),
}


def _quant(
    op: _Nodes,
    x: str,
    scale: Array,
    zero: Array,
    bits: Array,
    *,
    signed: int = 1,
    narrow: int = 1,
    rounding_mode: str = "ROUND",
) -> None:
    steps = _in_steps(op, x, scale, zero)
    if signed and (bits == 1).all():
        whole = _sign(op, steps)
    else:
        whole = _ROUNDINGS[rounding_mode.upper()](op, _clipped(op, steps, bits, signed, narrow))
    _scale_back(
        op, whole, scale, zero, (np.int8 if signed else np.uint8) if bits.max() <= 8 else None
    )


def _bipolar_quant(op: _Nodes, x: str, scale: Array) -> None:
    _scale_back(op, _sign(op, x), scale, np.zeros(()), np.int8)


def _trunc(
    op: _Nodes,
    x: str,
    scale: Array,
    zero: Array,
    bits: Array,
    *target: Array,
    signed: int = 1,
    narrow: int = 0,
    rounding_mode: str = "FLOOR",
) -> None:
    """Its first version takes only the new width. The second takes a new scale first, and clips."""
    whole = op("Round", _in_steps(op, x, scale, zero))
    if len(target) == 1:
        steps = op("Div", whole, 2.0 ** (bits - target[0]))
    else:
        ratio = 2 ** np.round(np.log2(target[0] / scale))
        steps = _clipped(op, op("Div", whole, ratio), target[1], signed, narrow)
        scale, zero = target[0], zero / ratio
    _scale_back(op, _ROUNDINGS[rounding_mode.upper()](op, steps), scale, zero, None)


def _in_steps(op: _Nodes, x: str, scale: Array, zero: Array) -> str:
    return op("Add", op("Div", x, scale), zero)


def _sign(op: _Nodes, x: str) -> str:
    return op("Where", op("GreaterOrEqual", x, 0), 1, -1)


def _clipped(op: _Nodes, x: str, bits: Array, signed: int, narrow: int) -> str:
    """A narrow range gives up its lowest value if it is signed, and else its highest."""
    half = 2.0 ** (bits - 1)
    low, high = (narrow - half, half - 1) if signed else (0, 2 * half - 1 - narrow)
    return op("Min", op("Max", x, low), high)


def _scale_back(op: _Nodes, whole: str, scale: Array, zero: Array, integer: Any) -> None:
    """`integer` is a type that holds every value of `whole`, or None."""
    scale, zero = np.broadcast_arrays(scale, zero)
    axes = [axis - scale.ndim for axis, size in enumerate(scale.shape) if size > 1]
    if (
        not integer
        or len(axes) > 1
        or scale.dtype != np.float32
        or (zero.astype(integer) != zero).any()
    ):
        op("Mul", op("Sub", whole, zero), scale)
        return
    narrowed = op("Cast", whole, to=helper.np_dtype_to_tensor_dtype(np.dtype(integer)))
    zeros = op.constant(zero.squeeze(), integer)
    op("DequantizeLinear", narrowed, scale.squeeze(), zeros, axis=axes[0] if axes else 0)


_QUANTISERS: dict[str, Callable[..., None]] = {
    "Quant": _quant,
    "IntQuant": _quant,
    "BipolarQuant": _bipolar_quant,
    "Trunc": _trunc,
}
