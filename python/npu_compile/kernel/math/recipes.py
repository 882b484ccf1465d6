"""A math function as integer operations and tables."""

from dataclasses import dataclass
from decimal import Context, localcontext
from functools import cache

from npu_compile.kernel.formats import Format
from npu_compile.kernel.kernel import Input, Kernel
from npu_compile.kernel.math.fixed import Builder, Fixed
from npu_compile.kernel.math.formulas import FORMULAS
from npu_compile.kernel.math.parts import Parts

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


@cache
def recipe(name: str, form: Format) -> Recipe:
    builder = Builder()
    bits = Fixed.unsigned(builder, builder.add(Input(f"i{form.width}")), form.width)
    with localcontext(Context(DIGITS)):
        result = FORMULAS[name](Parts(bits, form)).typed(form.width)
    return Recipe(builder.finish([result, *builder.indices]), tuple(builder.tables))
