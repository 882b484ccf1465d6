"""Gathers what the report says from the IR."""

from collections import Counter
from collections.abc import Sequence

from torch_mlir import ir

from npu_compile.dialects import marks
from npu_compile.dialects.base import defining_op, element_bytes, layer_name, source_location, walk
from npu_compile.nest.limits import as_first_part
from npu_compile.npu import estimate
from npu_compile.npu.occupancy import Occupancy
from npu_compile.npu.pe_settings import Settings
from npu_compile.report.layers import by_layer, units_of
from npu_compile.report.model import PredictedLayer, Prediction, Report, ReportedOp, Setting
from npu_compile.support.errors import counted
from npu_compile.support.units import Unit

MOST_REASONS = 3  # The warning gives this many, and the report has them all.
NEGLIGIBLE = 0.02  # There is no warning if the core computes for less than this share of the run.
UNNAMED = "(outside any layer)"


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
    makers = filter(None, (defining_op(as_first_part(value)[0]) for value in op.operands))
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


def prediction(expected: estimate.RunEstimate, ops: Sequence[ReportedOp]) -> Prediction:
    layers = _predicted_layers(expected, ops)
    return Prediction(
        cycles=expected.cycles,
        core_cycles=sum(layer.core_cycles for layer in layers),
        guessed=expected.guessed,
        at_most=expected.at_most,
        layers=layers,
        iterations=expected.work,
        dma_bytes=expected.moved,
        queues={queue.name.lower(): jobs for queue, jobs in expected.order.items()},
        from_size={queue.name.lower(): sizes for queue, sizes in expected.from_size.items()},
        sized=list(expected.sized),
    )


def _predicted_layers(
    expected: estimate.RunEstimate, ops: Sequence[ReportedOp]
) -> list[PredictedLayer]:
    own = by_layer(ops)
    names = {layer: [op.name for op in its] for layer, its in own.items()}
    known = {op.name for op in ops}
    if rest := [name for name, n in expected.spent.items() if n and name not in known]:
        names.setdefault(UNNAMED, []).extend(rest)
    layers, total = [], 0.0
    for layer, its in names.items():
        before, total = total, total + sum(expected.spent.get(name, 0) for name in its)
        cycles = round(total) - round(before)
        on_core = min(cycles, round(sum(expected.on_core.get(name, 0) for name in its)))
        units = units_of(own[layer]) if layer in own else (Unit.CORE,)
        layers.append(
            PredictedLayer(name=layer, units=list(units), cycles=cycles, core_cycles=on_core)
        )
    return layers


def core_summary(report: Report) -> str | None:
    """The warning about the core, with the costliest layers' reasons first."""
    ops, expected, share = [op for op in report.ops if op.unit == Unit.CORE], report.estimate, ""
    if expected and expected.cycles and not expected.guessed:
        if expected.core_cycles < NEGLIGIBLE * expected.cycles:
            return None
        share = f", in an estimated {expected.core_cycles / expected.cycles:.0%} of the cycles"
    if not ops:
        return None
    cost = {layer.name: layer.core_cycles for layer in expected.layers} if expected else {}
    ops.sort(key=lambda op: (-cost.get(op.layer, 0), -(op.work or 0)))
    first = {op.reason: op.name for op in reversed(ops)}
    lines = [
        f"\n  '{first[reason]}'{f' and {count - 1} more' * (count > 1)}: {reason}"
        for reason, count in Counter(op.reason for op in ops).items()
    ]
    total = counted(len(report.ops), "operation")
    heading = f"the core runs {len(ops)} of {total}{share}; report.json lists them all"
    return "".join([heading, *lines[:MOST_REASONS]])
