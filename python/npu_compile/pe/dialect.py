"""`phs.pe` operations as kernels and datapaths, and back."""

from collections.abc import Iterator
from dataclasses import replace

from torch_mlir import ir

from npu_compile.dialects import phs
from npu_compile.dialects.base import error_at, walk
from npu_compile.kernel.bodies import BodyReader, build_constant, build_operation, constant_of
from npu_compile.kernel.kernel import Constant, Input, Kernel, Operation
from npu_compile.kernel.operations import bit_width
from npu_compile.pe.datapath import Datapath
from npu_compile.pe.merge.merger import merge
from npu_compile.pe.merged_pe import KERNELS, read_merged, write_pe

__all__ = ["engine_of", "read_engines", "read_kernels", "read_pe", "write_kernel", "write_pe"]

ENGINES = ("vector", "combine", "reduce")
ENGINE = "phs.engine"  # A PE without this attribute belongs to the vector engine.
UNIFORM = "phs.uniform"  # This lists a PE's inputs that have one value for a whole job.
LEARNED = "phs.learned"  # This marks a constant that retraining would change.
MOST_SETTINGS = 1024  # A handwritten PE may be set in at most so many ways.

Settings = dict[ir.Value, int]


def write_kernel(kernel: Kernel, name: str, engine: str) -> ir.Operation:
    """A PE that does only this kernel: each operation is a choice of one."""
    inputs = [ir.Type.parse(each.type if bit_width(each.type) else "i1") for each in kernel.inputs]
    results = [ir.Type.parse(kernel.nodes[result].type) for result in kernel.results]
    pe = phs.pe(name, inputs, results, len(kernel.operations))
    pe.attributes[ENGINE] = ir.StringAttr.get(engine)
    if uniform := [number for number, each in enumerate(kernel.inputs) if each.uniform]:
        pe.attributes[UNIFORM] = ir.DenseI64ArrayAttr.get(uniform)
    arguments = list(pe.body.blocks[0].arguments)
    values, switches = arguments[: len(inputs)], iter(arguments[len(inputs) :])
    with ir.InsertionPoint(pe.body.blocks[0]):
        for number, node in enumerate(kernel.nodes):
            if isinstance(node, Constant):
                values.append(build_constant(node))
                if node.learned:
                    values[-1].owner.attributes[LEARNED] = ir.UnitAttr.get()
            elif isinstance(node, Operation):
                operands = [values[operand] for operand in node.operands]
                values.append(_choice_of_one(node, number, operands, next(switches)))
        phs.yield_([values[result] for result in kernel.results])
    return pe.operation


def _choice_of_one(
    node: Operation, number: int, operands: list[ir.Value], switch: ir.Value
) -> ir.Value:
    name = f"{node.name.partition('.')[2]}_{number}"
    choice = phs.choose(name, [ir.Type.parse(node.type)], operands, switch, 1)
    case = choice.regions[0].blocks[0]
    with ir.InsertionPoint(case):
        phs.yield_([build_operation(node, list(case.arguments))])
    return choice.results[0]


def engine_of(pe: ir.Operation) -> str:
    if ENGINE not in pe.attributes:
        return ENGINES[0]
    engine = pe.attributes[ENGINE]
    if not isinstance(engine, ir.StringAttr) or engine.value not in ENGINES:
        raise error_at(pe, f"there is no engine {engine}", f"use one of {', '.join(ENGINES)}")
    return str(engine.value)


def read_engines(module: ir.Module) -> dict[str, Datapath]:
    """Each engine's PE, in a module that `phs-aggregate` has been through."""
    return {engine_of(pe): read_pe(pe) for pe in walk(module, "phs.pe")}


def read_pe(pe: ir.Operation) -> Datapath:
    """Reads a merged PE as it stands. Any other is merged from all that it can be set to."""
    fixed_streams = engine_of(pe) != "vector"
    if KERNELS in pe.attributes:
        return read_merged(pe, fixed_streams)
    return merge(read_kernels(pe), fixed_streams=fixed_streams)


def read_kernels(pe: ir.Operation) -> list[tuple[str, Kernel]]:
    """Gives a PE's kernels by name. A handwritten PE has one for each setting."""
    if KERNELS in pe.attributes:
        return [(each.name, each.kernel) for each in read_pe(pe).kernels]
    name = pe.attributes["sym_name"].value
    operations = [op.operation for op in pe.regions[0].blocks[0].operations]
    kernels: list[tuple[str, Kernel]] = []
    for settings, live in _settings(operations, {}):
        if len(kernels) == MOST_SETTINGS:
            raise error_at(
                pe,
                f"@{name} can be set in more than {MOST_SETTINGS} ways",
                "write a PE for each kernel that it must do; phs-aggregate merges them",
            )
        picks = sorted((ir.BlockArgument(s).arg_number, case) for s, case in settings.items())
        label = ".".join([name, *(str(case) for _, case in picks)])
        kernels.append((label, _kernel(pe, live, settings)))
    return kernels


def _settings(
    operations: list[ir.Operation], settings: Settings
) -> Iterator[tuple[Settings, list[ir.Operation]]]:
    """Each setting of the switches that matter, with the operations that then count."""
    live, wanted = [operations[-1]], set(operations[-1].operands)
    for op in reversed(operations[:-1]):
        if len(op.results) and wanted.isdisjoint(op.results):
            continue
        operands = list(op.operands)
        cases = 2 if op.name == "phs.mux" else len(op.regions)
        if cases > 1 and operands[-1] not in settings:
            for case in range(cases):
                yield from _settings(operations, settings | {operands[-1]: case})
            return
        if cases > 1 and settings[operands[-1]] >= cases:
            return
        live.append(op)
        wanted.update([operands[settings[operands[-1]]]] if op.name == "phs.mux" else operands)
    yield settings, live[::-1]


def _kernel(pe: ir.Operation, live: list[ir.Operation], settings: Settings) -> Kernel:
    reader = BodyReader()
    arguments = list(pe.regions[0].blocks[0].arguments)
    marked = pe.attributes[UNIFORM] if UNIFORM in pe.attributes else ir.DenseI64ArrayAttr.get([])
    if not isinstance(marked, ir.DenseI64ArrayAttr):
        raise error_at(pe, f"'{UNIFORM}' must be an array<i64> of input numbers")
    for number in range(len(arguments) - pe.attributes["switch_no"].value):
        node = Input(str(arguments[number].type), number in list(marked))
        reader.numbers[arguments[number]] = reader.builder.add(node)
    return reader.builder.finish(_read_block(reader, live, settings))


def _read_block(
    reader: BodyReader, operations: list[ir.Operation], settings: Settings
) -> list[int]:
    numbers = reader.numbers
    for op in operations[:-1]:
        if op.name == "phs.mux":
            numbers[op.result] = numbers[op.operands[settings[op.operands[2]]]]
        elif op.name == "phs.choose":
            *data, switch = op.operands
            case = op.regions[settings[switch] if len(op.regions) > 1 else 0].blocks[0]
            numbers.update(zip(case.arguments, [numbers[value] for value in data], strict=False))
            inner = [each.operation for each in case.operations]
            numbers.update(zip(op.results, _read_block(reader, inner, settings), strict=True))
        elif LEARNED in op.attributes and (constant := constant_of(op)):
            numbers[op.result] = reader.builder.add(replace(constant, learned=True))
        elif not reader.read(op):
            raise error_at(
                op, f"a PE has no unit for {op.name}", "leave this operation to the core"
            )
    return [numbers[value] for value in operations[-1].operands]
