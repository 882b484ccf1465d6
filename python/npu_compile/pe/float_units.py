"""The float units: one kind for each job and format, and the modes of each.

A mode is written with its format, as in "f32.add". Signs are wiring: there is no mode that
subtracts, and an unordered comparison is the inverse of an ordered one.
"""

from typing import NamedTuple

from npu_compile.kernel.bits import WIDEST
from npu_compile.kernel.formats import FORMATS, Format
from npu_compile.kernel.operations import FUNCTIONS, RELATIONS

ROUNDINGS = ("roundeven", "round", "floor", "ceil", "trunc")
EXTREMES = ("minimum", "maximum", "minnum", "maxnum")

_JOBS = {
    "adder": ("add",),
    "multiplier": ("mul",),
    "fma": ("fma",),
    "divider": ("div",),
    "root": ("sqrt",),
    "comparator": tuple(RELATIONS),
    "minmax": EXTREMES,
    "rounder": ROUNDINGS,
    "to_int": ("to_int",),
    "from_int": ("from_int",),
    **{function: (function,) for function in FUNCTIONS},
}


class FloatMode(NamedTuple):
    job: str  # This is the kind of unit, whatever its format.
    action: str
    form: Format  # The operands have this format, or with "from_int" the result.
    target: Format  # It differs from `form` only in a converter.

    @property
    def name(self) -> str:
        action = f"to_{self.target.name}" if self.job == "converter" else self.action
        return f"{self.form.name}.{action}"

    @property
    def kind(self) -> str:
        target = f"_{self.target.name}" * (self.job == "converter")
        return f"{self.form.name}{target}_{self.job}"

    @property
    def types(self) -> tuple[str, str]:
        """The types of the operands and the result. An integer type is as wide as it can need."""
        if self.job == "from_int":
            return f"i{WIDEST}", self.form.name
        whole = f"i{min(self.form.integer_bits, WIDEST)}"
        return self.form.name, {"to_int": whole, "comparator": "i1"}.get(self.job, self.target.name)


def _modes(form: Format) -> list[FloatMode]:
    own = [FloatMode(job, action, form, form) for job, each in _JOBS.items() for action in each]
    others = (target for target in FORMATS.values() if target != form)
    return own + [FloatMode("converter", "convert", form, target) for target in others]


FLOAT_MODES = {mode.name: mode for form in FORMATS.values() for mode in _modes(form)}
FLOAT_KINDS = {mode.kind: mode for mode in FLOAT_MODES.values()}  # One mode stands for a kind.


def neutral(mode: FloatMode) -> tuple[tuple[int, dict[int, int]], ...]:
    """How a mode passes one operand through, every bit of a NaN too: which operand, and the
    constant on each other one."""
    form = mode.form
    zero, one = form.sign, form.one
    either = {"add": zero, "mul": one, "minimum": form.infinity, "maximum": zero | form.infinity}
    if mode.action in either:
        return (0, {1: either[mode.action]}), (1, {0: either[mode.action]})
    if mode.action == "fma":
        return (0, {1: one, 2: zero}), (1, {0: one, 2: zero})
    if mode.action in ("minnum", "maxnum"):
        return ((1, {0: form.nan}),)  # Of two NaNs, the unit gives the second.
    return ((0, {1: one}),) if mode.action == "div" else ()
