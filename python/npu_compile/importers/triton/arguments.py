"""The arguments of a launch, as Triton's front end and the trace need them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from npu_compile.dialects.elements import BY_DTYPE, Array
from npu_compile.importers.objects import as_array
from npu_compile.importers.triton.graph.effects import Buffer
from npu_compile.nest.access import Access
from npu_compile.support.errors import CompileError


@dataclass(frozen=True, eq=False)
class Argument:
    """An array. The kernel sees it as memory, with the strides of the example."""

    name: str
    example: Array

    def __post_init__(self) -> None:
        array, problem = self.example, None
        if array.dtype.name not in BY_DTYPE or array.dtype.kind == "c" or not array.dtype.isnative:
            problem = f"has elements of {array.dtype}"
        elif not array.size:
            problem = "is empty"
        elif any(
            n < 0 or n % array.itemsize for n, size in zip(array.strides, array.shape) if size > 1
        ):
            problem = "has strides that are negative or not whole elements"
        elif not Access(0, self.strides).is_injective(array.shape):
            problem = "has rows that overlap"
        if problem:
            remedy = "pass a plain array of integers, booleans or floats of 16 to 64 bits"
            raise CompileError(f"the array '{self.name}' {problem}", remedy=remedy)

    @property
    def element(self) -> str:
        return BY_DTYPE[self.example.dtype.name].name

    @property
    def strides(self) -> tuple[int, ...]:
        array = self.example
        return tuple(
            n // array.itemsize * (size > 1) for n, size in zip(array.strides, array.shape)
        )

    @cached_property
    def buffer(self) -> Buffer:
        """Triton keeps a boolean in a byte."""
        kind = "i8" if self.element == "i1" else self.element.removeprefix("u")
        return Buffer(self.name, kind, Access(0, self.strides).span(self.example.shape)[1] + 1)

    @property
    def triton_type(self) -> str:
        name = self.element
        return "u1" if name == "i1" else name.replace("ui", "u") if "i" in name else _FLOATS[name]


_FLOATS = {"f16": "fp16", "bf16": "bf16", "f32": "fp32", "f64": "fp64"}


@dataclass(frozen=True)
class Number:
    value: Any
    triton_type: str


@dataclass(frozen=True)
class Descriptor:
    """A `TensorDescriptor` that the host made."""

    array: Argument
    given: Any


@dataclass(frozen=True)
class Fixed:
    value: Any  # It is a constexpr.


Bound = Argument | Number | Descriptor | Fixed | tuple[Any, ...]


def bound(name: str, value: Any, annotation: str = "") -> Bound:
    """Reads one of a kernel's arguments, as a launch on a GPU would."""
    if (array := as_array(value)) is not None:
        return Argument(name, array)
    if isinstance(value, tuple):
        return _like(value, [bound(f"{name}[{n}]", each) for n, each in enumerate(value)])
    if type(value).__name__ == "TensorDescriptor" and (array := as_array(value.base)) is not None:
        return Descriptor(Argument(name, array), value)
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, bool | int | float):
        return Number(value, annotation or _type_of(name, value))
    if value is None or isinstance(value, str) or type(value).__module__.startswith("triton."):
        return Fixed(value)
    remedy = "pass an array, a number, a string, a tuple of those, or None"
    raise CompileError(f"the argument '{name}' is a {type(value).__name__}", remedy=remedy)


def _type_of(name: str, value: float) -> str:
    if isinstance(value, bool | float):
        return "u1" if isinstance(value, bool) else "fp32"
    for kind, low, high in (("i32", -(2**31), 2**31), ("i64", -(2**63), 2**63), ("u64", 0, 2**64)):
        if low <= value < high:
            return kind
    raise CompileError(f"the argument '{name}' does not fit in 64 bits")


@dataclass(frozen=True)
class Call:
    """A launch with all of its choices made."""

    kernel: Any  # It is a JITFunction.
    grid: tuple[int, ...]  # It has three axes.
    arguments: Mapping[str, Bound] = field(default_factory=dict)

    def leaves(self) -> Iterator[tuple[tuple[int, ...], Bound]]:
        """The arguments and the items of tuples, in order, each with its path."""

        def visit(path: tuple[int, ...], each: Bound) -> Iterator[tuple[tuple[int, ...], Bound]]:
            if isinstance(each, tuple):
                for number, item in enumerate(each):
                    yield from visit((*path, number), item)
            else:
                yield path, each

        return visit((), tuple(self.arguments.values()))

    @property
    def arrays(self) -> list[Argument]:
        found = (x.array if isinstance(x, Descriptor) else x for _, x in self.leaves())
        return [each for each in found if isinstance(each, Argument)]


def converted(each: Bound, convert: Any) -> Any:
    """Converts an argument, or the items of a tuple."""
    if not isinstance(each, tuple):
        return convert(each)
    return _like(each, [converted(item, convert) for item in each])


def _like(model: Any, items: list[Any]) -> tuple[Any, ...]:
    """A named tuple stays one."""
    return getattr(model, "_make", tuple)(items)
