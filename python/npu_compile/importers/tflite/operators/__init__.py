"""The lowerings of TFLite's operators. Integers are computed as TensorFlow Lite Micro does.

A lowering takes the `Operator` and a `Value` for each operand. It returns its results, and behind
them the new values of its variable operands.
"""

from collections.abc import Sequence

from npu_compile.importers.lower.scalars import UnsupportedError
from npu_compile.importers.lower.tensors import Tensor
from npu_compile.importers.tflite.model import Operator
from npu_compile.importers.tflite.operators import (
    activations,
    arithmetic,
    contractions,
    conversions,
    lookups,
    moves,
    pools,
    recurrent,
    reductions,
    resize,
    softmax,
)
from npu_compile.importers.tflite.operators.values import Value

OPERATORS = {
    **activations.OPERATORS,
    **arithmetic.OPERATORS,
    **contractions.OPERATORS,
    **conversions.OPERATORS,
    **lookups.OPERATORS,
    **moves.OPERATORS,
    **pools.OPERATORS,
    **recurrent.OPERATORS,
    **reductions.OPERATORS,
    **resize.OPERATORS,
    **softmax.OPERATORS,
}


def lower_operator(op: Operator, operands: Sequence[Value | None]) -> list[Tensor]:
    if op.is_custom or op.kind not in OPERATORS:
        raise UnsupportedError("it is not supported")
    made = OPERATORS[op.kind](op, *operands)
    return [x.laid_out() for x in ([made] if isinstance(made, Tensor) else made)]
