"""Specimens of plain arithmetic on integers."""

from collections.abc import Callable
from itertools import permutations

import numpy as np

from npu_compile.builtin.specimens import Specimens, given, place_of_extreme
from npu_compile.importers.lower.reductions import largest, reduced, smallest
from npu_compile.importers.lower.rescale import left, right
from npu_compile.importers.lower.scalars import Scalar
from npu_compile.importers.lower.tensors import Body, Tensor, elementwise
from npu_compile.importers.tflite.operators.fixed_point import magnitude

SIGNED = tuple(map(np.dtype, ("int8", "int16", "int32")))
UNSIGNED = tuple(map(np.dtype, ("uint8", "uint16", "uint32")))
LOGIC: dict[str, Body] = {"and": Scalar.__and__, "or": Scalar.__or__, "xor": Scalar.__xor__}
_EITHER_SIGN: dict[str, Body] = {
    "add": Scalar.__add__,
    "sub": Scalar.__sub__,
    "mul": Scalar.__mul__,
    "shift_left": left,
    **LOGIC,
}
_BY_SIGN: dict[str, Body] = {"min": Scalar.min, "max": Scalar.max, "shift_right": right}


def comparison(relation: str) -> Callable[[Scalar, Scalar], Scalar]:
    return lambda a, b: a.compare(relation, b)


def specimens() -> Specimens:
    orders = {name: comparison(name) for name in ("lt", "le")}
    equalities = {name: comparison(name) for name in ("eq", "ne")}
    for dtype in (*SIGNED, *UNSIGNED):
        bodies = _BY_SIGN | orders | (_EITHER_SIGN | equalities if dtype in SIGNED else {})
        for name, body in bodies.items():
            yield f"{name}_{dtype}", elementwise(body, given(dtype), given(dtype))
    for name, body in LOGIC.items():
        yield f"{name}_bool", elementwise(body, given(bool), given(bool))
    yield "not_bool", elementwise(lambda x: x ^ True, given(bool))
    for old, new in permutations(SIGNED, 2):
        yield f"{old}_to_{new}", given(old).to(new)
    for old in (np.dtype(bool), *UNSIGNED[:2]):
        yield f"{old}_to_int32", given(old).to(SIGNED[-1])
    for dtype in SIGNED:
        yield f"abs_{dtype}", elementwise(magnitude, given(dtype))
        yield f"select_{dtype}", elementwise(Scalar.select, given(bool), given(dtype), given(dtype))
        yield f"largest_{dtype}", largest(given(dtype), [1])
        yield f"smallest_{dtype}", smallest(given(dtype), [1])
        zero = Tensor.constant(0, SIGNED[-1])
        yield f"sum_{dtype}", reduced(given(dtype), [1], zero, lambda x, sum: sum + x)
        for operator in ("ARG_MAX", "ARG_MIN"):
            yield f"{operator.lower()}_{dtype}", place_of_extreme(operator, dtype)
