"""What a body gives in the masked tail of a cache, where `masks.py` knows some of its inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from enum import Enum

import numpy as np

from npu_compile.dialects.elements import Element
from npu_compile.importers.network import float_limits
from npu_compile.kernel.evaluate import evaluate
from npu_compile.kernel.formats import FORMATS
from npu_compile.kernel.kernel import Constant, Input, Kernel, Operation
from npu_compile.nest.nest import Nest
from npu_compile.nest.tables import Tensor

MASKED = -1e8  # Adding this or less hides a score, as does adding the format's least number.


class _Kept(Enum):
    KEPT = "the accumulator, unchanged"


KEPT = _Kept.KEPT
Known = int | _Kept | None  # A number is the bits of a value.

_MAXIMA = ("arith.maximumf", "arith.maxnumf")


def results_in_tail(nest: Nest[Tensor], given: Mapping[int, int]) -> list[Known]:
    values: list[Known] = []
    for number, node in enumerate(nest.kernel.nodes):
        if isinstance(node, Operation):
            types = [nest.kernel.nodes[n].type for n in node.operands]
            values.append(_applied(node, [values[n] for n in node.operands], types))
        elif isinstance(node, Constant):
            values.append(node.bits)
        else:
            values.append(KEPT if nest.accumulators == (number,) else given.get(number))
    return [values[number] for number in nest.kernel.results]


def is_finite_mask(bits: int, element: str) -> bool:
    """Unlike -inf, such a number hides only scores that are far smaller."""
    return element in FORMATS and -np.inf < _number(bits, element) <= _highest_mask(element)


def _number(bits: int, element: str) -> float:
    dtype = Element(element).dtype
    return float(np.array(bits, f"u{dtype.itemsize}").view(dtype))


def _highest_mask(element: str) -> float:
    return max(MASKED, float(float_limits(Element(element).dtype).min))


def _applied(op: Operation, operands: Sequence[Known], types: Sequence[str]) -> Known:
    if all(isinstance(each, int) for each in operands):
        alone = replace(op, operands=tuple(range(len(operands))))
        kernel = Kernel((*map(Input, types), alone), (len(operands),))
        results = evaluate(kernel, [np.array([each], np.uint64) for each in operands])
        return None if results is None else int(results[0].item())
    if op.name == "arith.select":
        test, yes, no = operands
        return (yes if test else no) if isinstance(test, int) else yes if yes == no else None
    for place, bits in enumerate(operands if len(operands) == 2 else ()):
        if isinstance(bits, int):
            return _with_one_known(op, bits, operands[1 - place], is_first=place == 0)
    return None


def _with_one_known(op: Operation, bits: int, other: Known, is_first: bool) -> Known:
    name, is_zero, is_masked = op.name, bits == 0, False
    if op.type in FORMATS:
        number = _number(bits, op.type)
        is_zero, is_masked = number == 0, number <= _highest_mask(op.type)
    is_true = op.type == "i1" and bits == 1
    if is_zero and name in ("arith.addf", "arith.addi", "arith.ori"):
        return other
    if (is_masked and name in _MAXIMA) or (is_true and name == "arith.andi"):
        return other if other is KEPT else None
    absorbs = {
        "arith.mulf": is_zero,
        "arith.muli": is_zero,
        "arith.andi": is_zero,
        "arith.ori": is_true,
        "arith.divf": is_zero and is_first,
        "arith.addf": is_masked,
        "arith.subf": is_masked and is_first,
    }
    return bits if absorbs.get(name) and other is None else None
