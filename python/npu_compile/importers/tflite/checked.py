"""The quantised operators that the tests compare with TensorFlow Lite Micro, bit for bit."""

import logging
from collections.abc import Sequence

from npu_compile.importers.tflite.model import Operator

_MOVES = {
    *(
        "BATCH_TO_SPACE_ND",
        "CONCATENATION",
        "DEPTH_TO_SPACE",
        "EXPAND_DIMS",
        "GATHER",
        "MIRROR_PAD",
    ),
    *("PACK", "PAD", "PADV2", "RESHAPE", "RESIZE_NEAREST_NEIGHBOR", "SHAPE", "SLICE"),
    *("SPACE_TO_DEPTH", "SPLIT", "SPLIT_V", "SQUEEZE", "STRIDED_SLICE", "TRANSPOSE", "UNPACK"),
}
_INT16 = {
    *("ADD", "AVERAGE_POOL_2D", "CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "LEAKY_RELU"),
    *("MAX_POOL_2D", "MEAN", "QUANTIZE"),
}
_INT8 = _INT16 | {
    *("ARG_MAX", "ARG_MIN", "BATCH_MATMUL", "DEQUANTIZE", "HARD_SWISH", "LOGISTIC", "MAXIMUM"),
    *("MINIMUM", "MUL", "PRELU", "REDUCE_MAX", "REDUCE_MIN", "RELU", "RELU6", "RESIZE_BILINEAR"),
    *("RSQRT", "SOFTMAX", "SQUARED_DIFFERENCE", "SUB", "SUM", "TANH", "TRANSPOSE_CONV"),
}
CHECKED = {"int8": _INT8 | _MOVES, "int16": _INT16, "uint8": {"QUANTIZE"}}


def quantised_type(layer: Operator) -> str | None:
    return next((tensor.type for tensor in layer.inputs if tensor.scale), None)


def warn_of_unchecked(layers: Sequence[Operator], filename: str) -> None:
    unchecked = {
        f"{layer.kind} on {type_}"
        for layer in layers
        if (type_ := quantised_type(layer)) and layer.kind not in CHECKED.get(type_, ())
        if not (layer.kind in _MOVES and type_ in CHECKED)
    }
    if unchecked:
        logging.getLogger(__name__).warning(
            "%s: results may differ from TensorFlow Lite Micro's in %s",
            filename,
            ", ".join(sorted(unchecked)),
        )
