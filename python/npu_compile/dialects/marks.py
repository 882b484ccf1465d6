"""The attributes with which our passes annotate upstream's operations."""

from torch_mlir import ir

from npu_compile.support.units import Unit

NAME = "npu.name"  # what reports and schedules call the operation
FUSED = "npu.fused"  # the names of the operations fused into it
UNIT = "npu.unit"  # the `Unit` that runs it
REASON = "npu.reason"  # why it runs there
WORK = "npu.work"  # its iterations, before the planner adds any that change nothing
SETTINGS = "npu.settings"  # how the PE computes its body
ARRAY = "npu.array"  # which of its loops are spread over the array
QUEUE = "npu.queue"  # on a job: the number of the queue that takes it
CYCLES = "npu.cycles"  # on a job: how long the planner expects it to take
RETRIES = "npu.retries"  # on a transfer: the cycles that it takes more beside a running engine
URGENT = "npu.urgent"  # on a transfer: it goes before the engines at the banks
HANDOVER = "npu.handover"  # on a memref.alloca: a queue between the engines stands for it
AFTER = "npu.after"  # on a job: the flags that it waits for
WAIT = "npu.wait"  # on the core's operations: the flags that the core waits for first
SCRATCHPAD_OFFSET = "npu.scratchpad_offset"  # on an argument in the scratchpad: its byte offset
SCHEDULE = "npu.schedule"  # on the module: the planner's choices, as the text of a schedule file
OCCUPANCY = "npu.occupancy"  # on the module: the scratchpad's buffers, as JSON for the report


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


def all_of(op: ir.Operation) -> dict[str, ir.Attribute]:
    return {key: op.attributes[key] for key in op.attributes if key.startswith("npu.")}
