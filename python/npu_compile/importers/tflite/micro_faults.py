"""Where TensorFlow Lite Micro runs a layer, but its result means nothing.

In each of these places it reads memory that nothing wrote, or does what C leaves undefined. We
compute what the operator means, so the check must not hold Micro's result against us.
"""

import math
from dataclasses import replace

import numpy as np

from npu_compile.dialects.elements import Array
from npu_compile.importers.tflite.graphs import Call
from npu_compile.importers.tflite.operators.values import I16, I32, I64, Value


def is_defined(call: Call) -> bool:
    op, operands = call.operator, [x for x in call.operands if x]
    match op.kind:
        case "SPACE_TO_BATCH_ND":  # It never sets the value that it pads with.
            return not operands[2].array.any()
        case "GREATER":  # It never sets the multipliers for int16.
            return operands[0].dtype != I16
        case "STRIDED_SLICE":  # It takes the entries for one slice of each axis, whatever they are.
            is_plain = not any(op.options[key] for key in ("EllipsisMask", "NewAxisMask", "Offset"))
            return is_plain and operands[1].size == operands[0].rank
    return True


def for_micro(call: Call) -> Call:
    """Two convolutions crash on a bias that is left out, or read one of 32 bits as 64."""
    if call.operator.kind not in ("DEPTHWISE_CONV_2D", "TRANSPOSE_CONV"):
        return call
    *operands, last = filter(None, call.operands)
    if call.results[0].dtype == I16 and last.dtype == I32 and last.is_constant:
        last = Value.declared(last.to(I64), last.operand)
    return replace(call, operands=[*operands, last])


def mended(call: Call, varying: list[Array], results: list[Array]) -> list[Array]:
    """A quantised DIV shifts by 32 bits or more where the quotient rounds to zero."""
    if call.operator.kind != "DIV" or not call.operator.output.is_quantised:
        return results
    given, (a, b), y = iter(varying), filter(None, call.operands), call.operator.output
    above, below = (
        (x.array if x.is_constant else next(given)).astype(int) - x.zero for x in (a, b)
    )
    above = above * np.sign(below)
    bits_above, bits_below = (np.frexp(n)[1] for n in (np.maximum(above, ~above), below))
    shift = 30 - bits_above + bits_below - math.frexp(a.scale / (b.scale * y.scale))[1]
    return [np.where((shift > 31) | (above == 0), y.zero, results[0]).astype(y.dtype)]
