"""The `snitch` dialect of td/snitch.td, and the hardware's limits that its verifiers hold."""

from collections.abc import Callable

from torch_mlir import ir

from npu_compile.dialects._snitch_ops_gen import (
    AdvanceOp,
    FpuOp,
    LoadOp,
    LoopOp,
    PopOp,
    PushOp,
    StartOp,
    StoreOp,
    StreamingOp,
    YieldOp,
)
from npu_compile.dialects.checks import attribute, expect_counts, require, same_types, single_block

__all__ = [
    "AdvanceOp", "FpuOp", "LoadOp", "LoopOp", "PopOp", "PushOp", "StartOp", "StoreOp",
    "StreamingOp", "YieldOp",
]  # fmt: skip

MOVERS = 3
LEVELS = 4
LONGEST_REPEAT = 16
LONGEST_BODY = 32
MOST_ITERATIONS = 1 << 16  # This bounds a frep, and each level of a stream.

OPERAND_COUNTS = {
    f"{name}.d": count
    for count, names in (
        (1, "fmv"),
        (2, "fadd fsub fmul fmin fmax fsgnj fsgnjn fsgnjx"),
        (3, "fmadd fmsub fnmadd fnmsub"),
    )
    for name in names.split()
}


def body_of(op: ir.Operation) -> list[ir.Operation]:
    return [inner.operation for inner in op.regions[0].blocks[0].operations]


def _number(op: ir.Operation, name: str, low: int, high: int) -> None:
    value = attribute(op, name, ir.IntegerAttr, "an integer").value
    require(op, low <= value <= high, f"needs '{name}' from {low} to {high}, but has {value}")


def _doubles(op: ir.Operation, *values: ir.Value) -> None:
    require(op, all(isinstance(v.type, ir.F64Type) for v in values), "needs values of type f64")


def _streaming_around(op: ir.Operation) -> ir.Operation:
    parent = op.parent
    while parent.name == "snitch.loop":
        parent = parent.parent
    require(op, parent.name == "snitch.streaming", "must be in a 'snitch.streaming'")
    return parent


def _verify_body(op: ir.Operation, yielded: list[ir.Type]) -> None:
    block = single_block(op, op.regions[0], "snitch.yield")
    body = body_of(op)
    same_types(
        op, "body arguments", [a.type for a in block.arguments], [v.type for v in op.operands]
    )
    same_types(op, "yielded values", [value.type for value in body[-1].operands], yielded)
    own = all(
        inner.name.startswith("snitch.") and inner.name != "snitch.streaming" for inner in body
    )
    require(op, own, "can hold only instructions of the snitch dialect")
    popped: dict[ir.Attribute, ir.Operation] = {}
    for before, inner in zip([op, *body], body):
        if inner.name == "snitch.pop":
            _verify_pop(inner)
            require(inner, inner.attributes["mover"] not in popped, "follows a pop of its mover")
            popped[inner.attributes["mover"]] = inner
            continue
        for pop in popped.values():
            users = {use.owner.operation for use in pop.result.uses}
            alone = users == {inner} and inner.name == "snitch.fpu"
            require(pop, alone, "needs the next 'snitch.fpu' as its only user")
        popped.clear()
        if inner.name == "snitch.push":
            fresh = before.name == "snitch.fpu" and list(inner.operands) == list(before.results)
            alone = fresh and len(list(before.result.uses)) == 1
            require(inner, alone, "must be the only user of the 'snitch.fpu' before it")


def _verify_streaming(op: ir.Operation) -> None:
    expect_counts(op, results=0, regions=1)
    require(op, all(str(v.type) == "!llvm.ptr" for v in op.operands), "needs pointers")
    _verify_body(op, [])


def _verify_loop(op: ir.Operation) -> None:
    expect_counts(op, results=len(op.operands), regions=1)
    _doubles(op, *op.operands, *op.results)
    _streaming_around(op)
    _verify_body(op, [value.type for value in op.results])
    _number(op, "count", 1, MOST_ITERATIONS if "frep" in op.attributes else 2**31 - 1)
    if "frep" in op.attributes:
        names = [inner.name for inner in body_of(op)[:-1]]
        on_fpu = set(names) <= {"snitch.fpu", "snitch.pop", "snitch.push"}
        require(op, on_fpu, "can repeat only instructions of the FPU with frep")
        fits = 1 <= names.count("snitch.fpu") <= LONGEST_BODY
        require(op, fits, f"needs 1 to {LONGEST_BODY} instructions for frep")


def _verify_fpu(op: ir.Operation) -> None:
    opcode = attribute(op, "opcode", ir.StringAttr, "a string").value
    require(op, opcode in OPERAND_COUNTS, f"has no opcode '{opcode}'")
    expect_counts(op, operands=OPERAND_COUNTS[opcode], results=1, regions=0)
    _doubles(op, *op.operands, op.result)


def _verify_pop(op: ir.Operation) -> None:
    expect_counts(op, operands=0, results=1, regions=0)
    _doubles(op, op.result)
    _streaming_around(op)
    _number(op, "mover", 0, MOVERS - 1)


def _verify_push(op: ir.Operation) -> None:
    expect_counts(op, operands=1, results=0, regions=0)
    _streaming_around(op)
    _number(op, "mover", 0, MOVERS - 1)


def _at_cursor(stored: int, loaded: int) -> Callable[[ir.Operation], None]:
    def verify(op: ir.Operation) -> None:
        expect_counts(op, operands=stored + 1, results=loaded, regions=0)
        *values, cursor = op.operands
        _doubles(op, *values, *op.results)
        cursors = list(_streaming_around(op).regions[0].blocks[0].arguments)
        require(op, cursor in cursors, "needs a cursor of its 'snitch.streaming'")
        if op.name == "snitch.start":
            _number(op, "mover", 0, MOVERS - 1)
            _number(op, "levels", 1, LEVELS)
        else:
            _number(op, "offset", -(2**31), 2**31 - 1)

    return verify


def _verify_yield(op: ir.Operation) -> None:
    expect_counts(op, results=0, regions=0)
    _streaming_around(op)


VERIFIERS: dict[str, Callable[[ir.Operation], None]] = {
    "snitch.streaming": _verify_streaming,
    "snitch.fpu": _verify_fpu,
    "snitch.pop": _verify_pop,
    "snitch.push": _verify_push,
    "snitch.loop": _verify_loop,
    "snitch.yield": _verify_yield,
    "snitch.load": _at_cursor(0, 1),
    "snitch.store": _at_cursor(1, 0),
    "snitch.advance": _at_cursor(0, 0),
    "snitch.start": _at_cursor(0, 0),
}
