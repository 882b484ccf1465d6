"""Finds which elements of a tensor of indices are surely equal, and which are constants.

Exporters spell `cache[:, :, position] = keys` as one index for each row, or even each element. They
broadcast the position, and join it with the counts 0, 1, 2 ... of the other axes.
"""

from dataclasses import dataclass

import numpy as np
from torch_mlir import ir

from npu_compile.dialects.base import defining_op
from npu_compile.dialects.constants import constant_array
from npu_compile.dialects.elements import Array
from npu_compile.importers.lower.tensors import Tensor
from npu_compile.nest.elements import RESHAPES
from npu_compile.nest.read import UnreadableError, is_shaped, read_nest
from npu_compile.nest.tables import gather

UNKNOWN = 1 << 62  # Labels from here on stand for values that only the run knows.
_MOST_STEPS = 32


def labels_of(x: Tensor) -> Array:
    """Equal labels are equal elements. A label from 0 up to UNKNOWN is the element's own value."""
    if x.is_constant:
        return _known(x.array)
    return _Labeller().of(x.data).transpose(np.argsort(x.order))


def _known(values: Array) -> Array:
    return np.clip(values.astype(np.int64), -UNKNOWN, UNKNOWN - 1)


@dataclass
class _Labeller:
    used: int = UNKNOWN
    steps: int = 0

    def of(self, value: ir.Value) -> Array:
        op, shape = defining_op(value), value.type.shape
        self.steps += 1
        found = None if op is None or self.steps > _MOST_STEPS else self._through(op)
        if found is None:
            return self._new(np.arange(np.prod(shape, dtype=np.int64)).reshape(shape))
        return found.reshape(shape)

    def _new(self, numbers: Array) -> Array:
        first, self.used = self.used, self.used + numbers.size
        return np.asarray(first + numbers)

    def _through(self, op: ir.Operation) -> Array | None:
        if not isinstance(op.results[0].type.element_type, ir.IntegerType):
            return None
        if op.name == "arith.constant":
            return _known(constant_array(op.attributes["value"]))
        if op.name in RESHAPES:
            return self.of(op.operands[0])
        if op.name == "tensor.concat":
            return np.concatenate(list(map(self.of, op.operands)), op.attributes["dim"].value)
        if op.name == "tensor.extract_slice" and len(op.operands) == 1:
            parts = zip(*(op.attributes[f"static_{k}"] for k in ("offsets", "sizes", "strides")))
            return self.of(op.operands[0])[tuple(slice(a, a + n * s, s) for a, n, s in parts)]
        return self._elementwise(op) if op.name == "linalg.generic" else None

    def _elementwise(self, op: ir.Operation) -> Array | None:
        """Equal operands give equal results."""
        try:
            nest = read_nest(op).simplified()
        except UnreadableError:
            return None
        sources = [nest.inputs[number] for number in nest.streamed]
        in_order = op.opview.indexing_maps[len(op.operands) - 1].value == ir.AffineMap.get_identity(
            len(nest.bounds)
        )
        plain = all(isinstance(o.source, ir.Value) and is_shaped(o.source) for o in sources)
        if not (in_order and plain and len(op.results) == 1):
            return None
        operands = [
            np.broadcast_to(gather(self.of(o.source).copy(), o.access, nest.bounds), nest.bounds)
            for o in sources
        ]
        if nest.is_copy and operands:
            return operands[0]
        rows = np.stack([*operands, np.zeros(nest.bounds, np.int64)], -1).reshape(nest.size, -1)
        return self._new(np.unique(rows, axis=0, return_inverse=True)[1])
