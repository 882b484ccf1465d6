"""The attributes with which our passes annotate upstream's operations."""

from collections.abc import Iterable

from torch_mlir import ir

from npu_compile.support.units import Unit

# On the module:
SCHEDULE = "npu.schedule"  # It has the planner's choices, as the text of a schedule file.
OCCUPANCY = "npu.occupancy"  # It has the scratchpad's buffers, as JSON for the report.
SPLITTING = "npu.splitting"  # It says which bodies were left in several jobs, as JSON.
MOVES = "npu.moves"  # An NPU with these PEs needs these keys of `dma` and `loops`, as words.
GENERAL = "npu.general"  # Its operations stand for their kinds, in lanes of so many multipliers.
SCRATCH_BYTES = "npu.scratch_bytes"  # A Snitch library takes a scratch buffer of this size.
STATE = "npu.state"  # The globals with these names last from call to call.
SHARES_CONSTANTS = "npu.shares_constants"  # Other entry points read its constants too.

# On a function or its arguments:
RESULT_NAMES = "npu.result_names"  # --state may name the results by these strings.
ENTRY = "npu.entry"  # Firmware calls this function.
AS_WRITTEN = "npu.as_written"  # Its operations keep their loops and operands, for a schedule.
GIVEN = "npu.given"  # A schedule in Python recorded these keys, as JSON.
NAMES = "npu.names"  # --shape may name the argument by these strings.
SCRATCHPAD_OFFSET = "npu.scratchpad_offset"  # The argument starts at this byte of the scratchpad.

# On a linalg operation:
NAME = "npu.name"  # Reports and schedules call the operation this.
FUSED = "npu.fused"  # The operations with these names are fused into it.
APART = "npu.apart"  # It is not fused into its readers.
UNIT = "npu.unit"  # This `Unit` runs it.
REASON = "npu.reason"  # It says why it runs there. A kernel's scalar loop has one too.
WORK = "npu.work"  # It has so many iterations in the source, without the planner's padding.
SETTINGS = "npu.settings"  # The PE computes its body with these.
ARRAY = "npu.array"  # These of its loops are spread over the array.

# On a job, which is an engine's operation or a transfer:
QUEUE = "npu.queue"  # The queue with this number takes it.
CYCLES = "npu.cycles"  # The planner expects it to take so long.
AFTER = "npu.after"  # It waits for these flags.
STARTING = "npu.starting"  # In the first step of so many of its innermost loops,
AFTER_AT_START = "npu.after_at_start"  # it waits for these instead.
RETRIES = "npu.retries"  # A transfer takes so many more cycles while an engine runs.
URGENT = "npu.urgent"  # The transfer gets the banks before the engines.
SHUFFLED = "npu.shuffled"  # So many of the copy's last dimensions are read by a pattern.

# On other operations:
CHECKS_POSITION = "npu.checks_position"  # The cf.assert compares a position with a limit.
HANDOVER = "npu.handover"  # The memref.alloca is really the queue between the engines.
WAIT = "npu.wait"  # The core waits for these flags before it runs the operation.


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
