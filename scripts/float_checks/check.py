"""Which operations are checked, on which PEs, and what counts as wrong."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.random import Generator

from float_checks import cases
from float_checks.host import Host
from float_checks.rtl import Bench
from npu_compile.dialects.elements import Array
from npu_compile.kernel.evaluate import evaluate
from npu_compile.kernel.formats import FORMATS, Format
from npu_compile.kernel.kernel import Input, Kernel, KernelBuilder, Operation
from npu_compile.kernel.operations import (
    FLOAT_OPERATIONS,
    FUNCTIONS,
    SIGNS,
    bit_width,
    spelled,
    spelling,
)
from npu_compile.kernel.queries import describe
from npu_compile.pe.float_units import EXTREMES, ROUNDINGS
from npu_compile.pe.merge.merger import merge

BATCH = 1 << 16  # every value of a 16-bit type
STAGES = 3
INTEGERS = ("i1", "i8", "i13", "i32", "i64")
# Every kernel takes three floats, and an integer of each type.
A, B, C, FIRST_INTEGER = range(4)


def operations(form: Format) -> Iterator[Operation]:
    """Every float operation that reads this format, and those that make it from integers."""
    for key, scalar in FLOAT_OPERATIONS.items():
        if scalar.mode == "from_int":
            for number in range(len(INTEGERS)):
                yield spelled(key, (FIRST_INTEGER + number,), form.name)
        else:
            for result in _result_types(key, form):
                yield spelled(key, (A, B, C)[: scalar.arity], result)


def _result_types(key: str, form: Format) -> Sequence[str]:
    mode = FLOAT_OPERATIONS[key].mode
    if mode == "convert":
        order = {"arith.extf": 1, "arith.truncf": -1, "arith.convertf": 0}[key]
        others = (each for each in FORMATS.values() if each != form)
        return [each.name for each in others if np.sign(each.width - form.width) == order]
    if mode == "to_int":
        return INTEGERS
    return ["i1" if "cmpf" in key or mode.startswith("is") else form.name]


def families(form: Format) -> dict[str, list[list[Operation]]]:
    """Operations by PE and by kernel. Those that differ in a mode or a sign have a kernel each,
    so that they are checked on one unit, through its switches."""
    found: dict[str, list[list[Operation]]] = {"arithmetic": [[]], "switched": [], "others": [[]]}
    found["functions"] = [[]]
    for each in operations(form):
        mode = FLOAT_OPERATIONS[spelling(each)].mode
        if mode in ("add", "sub", *ROUNDINGS, *EXTREMES) or each.name == "arith.cmpf":
            found["switched"].append([each])
        elif mode in ("mul", "div", "fma", "sqrt"):
            found["arithmetic"][0].append(each)
        else:
            found["functions" if mode in FUNCTIONS else "others"][0].append(each)
    return found


def kernel_of(form: Format, chosen: Sequence[Operation]) -> Kernel:
    builder = KernelBuilder()
    for each in (*[form.name] * FIRST_INTEGER, *INTEGERS):
        builder.add(Input(each))
    return builder.finish([builder.add(each) for each in chosen])


def batch(rng: Generator, form: Format, number: int) -> list[Array]:
    """The first has every triple of special values; the second, every 16-bit operand."""
    floats = cases.triples(rng, form, BATCH)
    integers = [cases.integers(rng, bit_width(each), BATCH) for each in INTEGERS]
    if number == 0:
        for column, special in zip(floats, cases.special_triples(form), strict=True):
            column[: len(special)] = special
    if number == 1:
        every = np.arange(BATCH, dtype=np.uint64)
        floats[A] = every if form.width == 16 else floats[A]
        integers = [every % 2 ** bit_width(t) if bit_width(t) <= 16 else drawn
                    for t, drawn in zip(INTEGERS, integers, strict=True)]  # fmt: skip
    return [*floats, *integers]


@dataclass
class Tally:
    compared: Counter[str] = field(default_factory=Counter)  # results, by operation
    faults: list[str] = field(default_factory=list)

    def compare(
        self, kernel: Kernel, node: int, inputs: list[Array], got: Array, host: tuple[Array, Array]
    ) -> None:
        operation, (expected, defined) = kernel.nodes[node], host
        assert isinstance(operation, Operation)
        wrong = (got != expected) & defined
        form = FORMATS.get(operation.type)
        if form and FLOAT_OPERATIONS[spelling(operation)].mode not in SIGNS:
            wrong &= ~(is_nan(got, form) & is_nan(expected, form))
        name = describe(operation, kernel)
        self.compared[name] += int(defined.sum())
        if wrong.any():
            at = int(np.argmax(wrong))
            operands = ", ".join(f"{inputs[number][at]:#x}" for number in operation.operands)
            self.faults.append(
                f"{name} is wrong {wrong.sum()} times:"
                f" ({operands}) gives {got[at]:#x}, not {expected[at]:#x}"
            )


def is_nan(bits: Array, form: Format) -> Array:
    return np.asarray(bits & form.sign - 1 > form.infinity)


def check_rtl(
    form: Format, groups: Sequence[Sequence[Operation]], batches: range, folder: Path
) -> Tally:
    """On one pipelined PE, which has a kernel for each group of operations."""
    kernels = [kernel_of(form, group) for group in groups]
    datapath = merge([(str(number), each) for number, each in enumerate(kernels)])
    bench = Bench(datapath, folder, STAGES)
    host = Host(kernel_of(form, [each for group in groups for each in group]), BATCH, folder)
    rng, tally = np.random.default_rng(form.fraction), Tally()
    for number in batches:
        inputs = batch(rng, form, number)
        expected = iter(host.run(inputs))
        for kernel, supported in zip(kernels, datapath.kernels, strict=True):
            for node, got in zip(kernel.results, bench.run(supported.mapping, inputs), strict=True):
                stored = got & 2 ** max(8, bit_width(kernel.nodes[node].type)) - 1
                tally.compare(kernel, node, inputs, stored, next(expected))
    return tally


def check_evaluate(form: Format, count: int, folder: Path) -> Tally:
    """The compiler folds constants with `evaluate`, so it must agree with the host too."""
    chosen = [each for each in operations(form) if each.name.removeprefix("math.") not in FUNCTIONS]
    kernel, rng, tally = kernel_of(form, chosen), np.random.default_rng(0), Tally()
    pairs = zip(batch(rng, form, 0), batch(rng, form, 2), strict=True)
    inputs = [np.concatenate([rng.choice(column, count) for column in pair]) for pair in pairs]
    expected, results = Host(kernel, 2 * count, folder).run(inputs), evaluate(kernel, inputs) or ()
    for node, got, host in zip(kernel.results, results, expected, strict=True):
        tally.compare(kernel, node, inputs, got.astype(np.uint64), host)
    return tally
