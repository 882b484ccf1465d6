"""A math function as integer operations and tables."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Context, localcontext
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from npu_compile.kernel.bits import ones
from npu_compile.kernel.formats import Format
from npu_compile.kernel.kernel import Constant, Input, Kernel, Operation
from npu_compile.kernel.math.fixed import EQUAL, GREATER, LESS, Builder, Fixed
from npu_compile.kernel.math.formulas import FORMULAS
from npu_compile.kernel.math.parts import Parts

DIGITS = 50

Array = NDArray[Any]

# On signed numbers, by name or by predicate. The PE's table of operations builds on this file.
_COMPUTE: dict[str, Callable[..., Any]] = {
    "arith.addi": operator.add, "arith.subi": operator.sub, "arith.muli": operator.mul,
    "arith.andi": operator.and_, "arith.ori": operator.or_, "arith.xori": operator.xor,
    "arith.shli": operator.lshift, "arith.shrsi": operator.rshift,
    "arith.minsi": np.minimum, "arith.maxsi": np.maximum, "arith.select": np.where,
    "arith.extsi": operator.pos, "arith.trunci": operator.pos,
    EQUAL: operator.eq, LESS: operator.lt, GREATER: operator.gt,
}  # fmt: skip


@dataclass(frozen=True)
class Recipe:
    """
    The kernel's first input and result are the bits of the argument and of the function.

    Input `n + 1` is the entry of table `n` that result `n + 1` numbers. That result depends only
    on the inputs before it.
    """

    kernel: Kernel
    tables: tuple[tuple[int, ...], ...]

    def compute(self, bits: Array) -> Array:
        """From bits to bits."""
        nodes, (result, *indices) = self.kernel.nodes, self.kernel.results

        def unsigned(number: int) -> Array:
            return signed(number) & ones(int(nodes[number].type[1:]))

        @cache
        def signed(number: int) -> Array:
            node = nodes[number]
            sign = 1 << int(node.type[1:]) - 1
            if isinstance(node, Constant):
                value = np.array([node.bits], object)
            elif not isinstance(node, Operation):
                value = look_up(number - 1) if number else bits
            elif node.name == "arith.extui":
                value = unsigned(*node.operands)
            elif node.name == "math.ctlz":
                lengths = np.frompyfunc(int.bit_length, 1, 1)(unsigned(*node.operands))
                value = np.subtract(sign.bit_length(), lengths)
            else:
                key = node.attributes[0][1] if node.attributes else node.name
                value = _COMPUTE[key](*map(signed, node.operands))
            return np.asarray((value.astype(object) + sign) % (2 * sign) - sign)

        def look_up(table: int) -> Array:
            return np.array(self.tables[table], object).take(unsigned(indices[table]).astype(int))

        return unsigned(result).astype(np.uint64)


@cache
def recipe(name: str, form: Format) -> Recipe:
    builder = Builder()
    bits = Fixed.unsigned(builder, builder.add(Input(f"i{form.width}")), form.width)
    with localcontext(Context(DIGITS)):
        result = FORMULAS[name](Parts(bits, form)).typed(form.width)
    return Recipe(builder.finish([result, *builder.indices]), tuple(builder.tables))


def computed(name: str, bits: Array, form: Format) -> Array:
    """Python's integers take much room, so it goes through a large array in parts."""
    parts = np.array_split(bits.reshape(-1), 1 + bits.size // 4096)
    return np.concatenate([recipe(name, form).compute(part) for part in parts]).reshape(bits.shape)
