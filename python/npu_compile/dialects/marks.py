"""The attributes with which our passes annotate upstream's operations."""

from collections.abc import Iterable

from torch_mlir import ir

from npu_compile.support.units import Unit

# On the module:
SCHEDULE = "npu.schedule"  # the planner's choices, as the text of a schedule file
OCCUPANCY = "npu.occupancy"  # the scratchpad's buffers, as JSON for the report
SCRATCH_BYTES = "npu.scratch_bytes"  # the size of the scratch buffer that a Snitch library takes

# On a function or its arguments:
ENTRY = "npu.entry"  # a unit attribute of the function that firmware calls
NAMES = "npu.names"  # the strings by which --shape may name the argument
SCRATCHPAD_OFFSET = "npu.scratchpad_offset"  # the byte offset of an argument in the scratchpad

# On a linalg operation:
NAME = "npu.name"  # what reports and schedules call the operation
FUSED = "npu.fused"  # the names of the operations fused into it
UNIT = "npu.unit"  # the `Unit` that runs it
REASON = "npu.reason"  # why it runs there
WORK = "npu.work"  # the count of its iterations in the source, without the planner's padding
SETTINGS = "npu.settings"  # how the PE computes its body
ARRAY = "npu.array"  # which of its loops are spread over the array

# On a job, which is an engine's operation or a transfer:
QUEUE = "npu.queue"  # the number of the queue that takes it
CYCLES = "npu.cycles"  # how long the planner expects it to take
AFTER = "npu.after"  # the flags that it waits for
RETRIES = "npu.retries"  # the extra cycles that a transfer takes while an engine runs
URGENT = "npu.urgent"  # a unit attribute of a transfer that gets the banks before the engines

# On other operations:
HANDOVER = "npu.handover"  # marks a memref.alloca that is really the queue between the engines
WAIT = "npu.wait"  # the flags that the core waits for before it runs this operation


def text(op: ir.Operation, key: str) -> str | None:
    return str(op.attributes[key].value) if key in op.attributes else None


def unit(op: ir.Operation) -> Unit | None:
    name = text(op, UNIT)
    return Unit(name) if name else None


def number(op: ir.Operation, key: str) -> int | None:
    return int(op.attributes[key].value) if key in op.attributes else None


def put(op: ir.Operation, key: str, value: str | int | ir.Attribute) -> None:
    if isinstance(value, str):
        value = ir.StringAttr.get(value)
    elif isinstance(value, int):
        value = ir.IntegerAttr.get(ir.IntegerType.get_signless(64), value)
    op.attributes[key] = value


def assign(op: ir.Operation, unit: Unit, reason: str) -> None:
    put(op, UNIT, unit)
    put(op, REASON, reason)


def add_fused(op: ir.Operation, fused: Iterable[str]) -> None:
    """Adds to the names of the operations that are fused into `op`."""
    names = list(op.attributes[FUSED]) if FUSED in op.attributes else []
    if names := names + [ir.StringAttr.get(name) for name in fused]:
        put(op, FUSED, ir.ArrayAttr.get(names))


def all_of(op: ir.Operation) -> dict[str, ir.Attribute]:
    return {key: op.attributes[key] for key in op.attributes if key.startswith("npu.")}
