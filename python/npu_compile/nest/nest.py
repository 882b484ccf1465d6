"""A linalg.generic as plain data: loops, accesses and a scalar body."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Generic, TypeVar

from npu_compile.kernel.kernel import Constant, Input, Kernel, KernelBuilder
from npu_compile.nest.access import Access

Source = TypeVar("Source")  # Operands refer to IR values at first, and in the planner to buffers.


@dataclass(frozen=True)
class Operand(Generic[Source]):
    source: Source
    access: Access


@dataclass(frozen=True)
class Nest(Generic[Source]):
    """
    `inputs` match the kernel's inputs, and `outputs` its results.

    In a reduction, `accumulators` gives for each output the input that carries it from step to
    step. That input's operand is read only for the first value.
    """

    bounds: tuple[int, ...]
    reduced: frozenset[int]
    inputs: tuple[Operand[Source], ...]
    outputs: tuple[Operand[Source], ...]
    accumulators: tuple[int | None, ...]
    kernel: Kernel

    @property
    def size(self) -> int:
        return prod(self.bounds)

    @property
    def parallel(self) -> list[int]:
        return [loop for loop in range(len(self.bounds)) if loop not in self.reduced]

    @property
    def result_bounds(self) -> tuple[int, ...]:
        """These bounds visit each result once: every reduced loop has one step."""
        return tuple(1 if loop in self.reduced else n for loop, n in enumerate(self.bounds))

    @property
    def reduction_bounds(self) -> tuple[int, ...]:
        """These bounds visit the terms of one result: every parallel loop has one step."""
        return tuple(n if loop in self.reduced else 1 for loop, n in enumerate(self.bounds))

    @property
    def streamed(self) -> list[int]:
        """These inputs change with the loops, and are no accumulators."""
        kinds = enumerate(self.kernel.inputs)
        return [n for n, kind in kinds if not kind.uniform and n not in self.accumulators]

    @property
    def is_copy(self) -> bool:
        """A copy only moves data, or fills with one value."""
        return not self.reduced and not self.kernel.operations and len(self.outputs) == 1

    def with_input(self, number: int, operand: Operand[Source]) -> "Nest[Source]":
        return replace(self, inputs=(*self.inputs[:number], operand, *self.inputs[number + 1 :]))

    def with_accesses(self, change: Callable[[Access], Access]) -> "Nest[Source]":
        def changed(operands: Sequence[Operand[Source]]) -> tuple[Operand[Source], ...]:
            return tuple(replace(o, access=change(o.access)) for o in operands)

        return replace(self, inputs=changed(self.inputs), outputs=changed(self.outputs))

    def advanced(self, loop: int, steps: int) -> "Nest[Source]":
        """Starts every access so many steps further along `loop`. The bounds stay."""
        return self.with_accesses(lambda a: Access(a.offset + steps * a.strides[loop], a.strides))

    def split_loop(self, loop: int, inner: int) -> "Nest[Source]":
        """Splits `loop` as `Access.split` does. Steps that do not fill a last group are dropped."""
        bounds = [*self.bounds, inner]
        bounds[loop] //= inner
        reduced = self.reduced | {len(self.bounds)} if loop in self.reduced else self.reduced
        split = self.with_accesses(lambda access: access.split(loop, inner))
        return replace(split, bounds=tuple(bounds), reduced=reduced)

    def with_loops(self, loops: Sequence[int]) -> "Nest[Source]":
        """Keeps only `loops`, in that order."""
        return replace(
            self.with_accesses(lambda a: Access(a.offset, tuple(a.strides[n] for n in loops))),
            bounds=tuple(self.bounds[loop] for loop in loops),
            reduced=frozenset(n for n, loop in enumerate(loops) if loop in self.reduced),
        )

    def simplified(self, constants: Mapping[int, int] | None = None) -> "Nest[Source]":
        """Drops unused and repeated inputs. `constants` gives bits to put in place of inputs."""
        constants = constants or {}
        used = self.kernel.cone(self.kernel.results)
        builder = KernelBuilder()
        kept: dict[tuple[Operand[Source], int | None], int] = {}
        places: dict[int, int] = {}
        arguments = []
        for number, (operand, kind) in enumerate(zip(self.inputs, self.kernel.inputs, strict=True)):
            if number in constants or number not in used:
                arguments.append(builder.add(Constant(kind.type, constants.get(number, 0))))
                continue
            operand = replace(operand, access=operand.access.within(self.bounds))
            key = (operand, number if number in self.accumulators else None)
            if key not in kept:
                places[number] = len(kept)
                kept[key] = builder.add(kind)
            arguments.append(kept[key])
        return replace(
            self,
            inputs=tuple(operand for operand, _ in kept),
            accumulators=tuple(None if n is None else places.get(n) for n in self.accumulators),
            kernel=builder.finish(builder.inline(self.kernel, arguments)),
        )


def elementwise_nest(
    bounds: Sequence[int],
    inputs: Sequence[Operand[Source]],
    outputs: Sequence[Operand[Source]],
    kernel: Kernel,
) -> Nest[Source]:
    accumulators = (None,) * len(outputs)
    return Nest(tuple(bounds), frozenset(), tuple(inputs), tuple(outputs), accumulators, kernel)


def copy_nest(
    bounds: Sequence[int], element: Input, source: Operand[Source], target: Operand[Source]
) -> Nest[Source]:
    return elementwise_nest(bounds, [source], [target], Kernel((element,), (0,)))


def fill_nest(bounds: Sequence[int], value: Constant, target: Operand[Source]) -> Nest[Source]:
    return elementwise_nest(bounds, [], [target], Kernel((value,), (0,)))
