"""Gathers what the report says from the IR."""

from collections import Counter
from collections.abc import Sequence

from torch_mlir import ir

from npu_compile.dialects import marks
from npu_compile.dialects.base import defining_op, element_bytes, layer_name, source_location, walk
from npu_compile.npu import estimate
from npu_compile.npu.occupancy import Occupancy
from npu_compile.npu.pe_settings import Settings
from npu_compile.report.model import Prediction, ReportedOp, Setting
from npu_compile.support.errors import counted
from npu_compile.support.units import Unit

MOST_REASONS = 3  # The warning gives this many, and the report has them all.


def operations(module: ir.Module, on_core: str | None = None) -> list[ReportedOp]:
    """With `on_core`, every named operation runs there, for that reason."""
    found: dict[str, ReportedOp] = {}
    for op in walk(module):
        if (marks.NAME if on_core else marks.UNIT) in op.attributes:
            location = source_location(op.location)
            name = marks.text(op, marks.NAME) or f"{op.name.removeprefix('linalg.')} at {location}"
            fused = op.attributes[marks.FUSED] if marks.FUSED in op.attributes else ()  # noqa: SIM401
            found[name] = ReportedOp(
                name=name,
                location=str(location or ""),
                unit=Unit.CORE if on_core else Unit(op.attributes[marks.UNIT].value),
                reason=on_core or op.attributes[marks.REASON].value,
                fused=[each.value for each in fused],
                layer=layer_name(op.location) or name,
                work=marks.number(op, marks.WORK),
                takes_handover=_takes_handover(op),
                setting=None if on_core else _setting(op),
            )
    return list(found.values())


def _takes_handover(op: ir.Operation) -> bool:
    makers = filter(None, map(defining_op, op.operands))
    handed = any(marks.HANDOVER in maker.attributes for maker in makers)
    return handed and marks.unit(op) == Unit.VECTOR


def _setting(op: ir.Operation) -> Setting | None:
    if marks.SETTINGS not in op.attributes:
        return None
    settings = Settings.read(op.attributes[marks.SETTINGS])
    bits = [8 * element_bytes(out.type.element_type) for out in op.opview.outputs]
    return Setting(switches=list(settings.switches), results=dict(zip(settings.results, bits)))


def occupancy(module: ir.Module) -> Occupancy:
    return Occupancy.model_validate_json(marks.text(module.operation, marks.OCCUPANCY) or "{}")


def work_of(expected: estimate.RunEstimate | None) -> Prediction | None:
    if expected is None:
        return None
    return Prediction(
        cycles=expected.cycles,
        iterations=expected.work,
        dma_bytes=expected.moved,
        queues={queue.name.lower(): jobs for queue, jobs in expected.order.items()},
    )


def core_summary(ops: Sequence[ReportedOp]) -> str | None:
    reasons = Counter(op.reason for op in ops if op.unit == Unit.CORE)
    if not reasons:
        return None
    first = {op.reason: op.name for op in reversed(ops)}
    lines = [
        f"\n  '{first[reason]}'{f' and {count - 1} more' * (count > 1)}: {reason}"
        for reason, count in reasons.most_common(MOST_REASONS)
    ]
    total = counted(len(ops), "operation")
    heading = f"the core runs {reasons.total()} of {total}; report.json lists them all"
    return "".join([heading, *lines])
