"""A math function as integer operations and tables."""

from dataclasses import dataclass
from decimal import Context, localcontext
from functools import cache

from npu_compile.functions.fixed import Builder, Fixed
from npu_compile.functions.formulas import FORMULAS
from npu_compile.functions.parts import FORMATS, Parts
from npu_compile.phs.kernel import Input, Kernel

DIGITS = 50


@dataclass(frozen=True)
class Recipe:
    """
    The kernel's first input and result are the bits of the argument and of the function.

    Input `n + 1` is the entry of table `n` that result `n + 1` numbers. That result depends only
    on the inputs before it.
    """

    kernel: Kernel
    tables: tuple[tuple[int, ...], ...]


def has_recipe(name: str, element: str) -> bool:
    return name in FORMULAS and element in FORMATS


@cache
def recipe(name: str, element: str) -> Recipe:
    builder, width = Builder(), sum(FORMATS[element])
    x = Parts(Fixed.unsigned(builder, builder.add(Input(f"i{width}")), width), element)
    with localcontext(Context(DIGITS)):
        result = FORMULAS[name](x).typed(width)
    return Recipe(builder.finish([result, *builder.indices]), tuple(builder.tables))
