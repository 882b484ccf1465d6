"""The pass that turns generics on whole buffers into tile loops, transfers and jobs."""

from collections import deque
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from torch_mlir import ir

from npu_compile.dialects import marks
from npu_compile.dialects.base import (
    entry_function,
    erase_unused,
    error_at,
    linalg_operations,
    walk,
)
from npu_compile.dialects.passes import Pass, run_upstream
from npu_compile.lowering.memrefs import PASSIVE
from npu_compile.lowering.streams import as_generics
from npu_compile.nest.sizes import remembering_maxima
from npu_compile.npu.occupancy import Occupancy
from npu_compile.npu.operands import reserved_bytes
from npu_compile.npu.plan.emit_limited import writer_of
from npu_compile.npu.plan.emit_views import Globals
from npu_compile.npu.plan.honoured import check_honoured, with_operands_found
from npu_compile.npu.plan.pins import (
    choices_of,
    describe_loops,
)
from npu_compile.npu.plan.planner import Planner
from npu_compile.npu.plan.read_tasks import TaskReader
from npu_compile.npu.plan.shared import SharedConstants
from npu_compile.npu.plan.trials import Notebook
from npu_compile.npu.schedule import Choices, Schedule, schedule_of, schedule_text
from npu_compile.support.errors import did_you_mean
from npu_compile.support.units import Unit
from npu_compile.target.description import Npu


@dataclass(frozen=True)
class PlanTiles(Pass):
    """The pass leaves its choices, as a schedule file's text, in an attribute of the module."""

    name: ClassVar[str] = "plan"
    npu: Npu
    strict: bool = False
    schedule: Path | None = None
    quick: bool = False  # A shorter search is enough to compare NPUs.

    def apply(self, module: ir.Module) -> None:
        function = entry_function(module)
        schedule = schedule_of(module, self.schedule)
        as_generics(module, function)
        with remembering_maxima():
            reader = TaskReader(module, function, self.strict)
        schedule = with_operands_found(schedule, reader.sequences)
        on_core = _left_to_the_core(module, reader, self.strict)
        start = reserved_bytes(function)
        room = self.npu.scratchpad.bytes - start
        symbols = Globals(module, self.npu.scratchpad.bytes)
        shared = SharedConstants(module, symbols)
        choices: dict[str, Choices] = {}
        notes: dict[str, str] = {}
        occupancy, notebook = Occupancy(), Notebook()
        for tasks in reader.sequences:
            planner = Planner(self.npu, schedule, room, self.quick, notebook)
            plans, offsets, loads = planner.plan(tasks, shared)
            addresses = {key: start + offset for key, offset in offsets.items()}
            occupancy.add(plans, addresses)
            writers, waiting = [writer_of(plan, addresses, symbols) for plan in plans], deque(loads)
            for number, plan in enumerate(plans):
                check_honoured(schedule, plan.layout)
                root = plan.layout.stage.root
                with root.main.location, ir.InsertionPoint(root.anchor):
                    while waiting and waiting[0].before == number:
                        writers[waiting[0].owner].write_early(waiting.popleft())
                    writers[number].write()
                choices |= dict(choices_of(plan.layout, schedule))
                notes |= {t.name: f"loops: {describe_loops(t)}" for t in plan.layout.stage.tasks}
        _check_names(schedule, choices, on_core)
        for op in reader.parts:
            op.erase()
        erase_unused(walk(function, *PASSIVE))
        run_upstream(module, "symbol-dce")
        occupancy.reserve(start)
        marks.put(module.operation, marks.OCCUPANCY, occupancy.model_dump_json())
        marks.put(module.operation, marks.SCHEDULE, schedule_text(choices, notes))


def _left_to_the_core(module: ir.Module, reader: TaskReader, strict: bool) -> list[str]:
    """The names of the operations that became no task. `strict` refuses any."""
    names = []
    for op in linalg_operations(module):
        if op in reader.parts:
            continue
        if marks.REASON not in op.attributes:
            marks.put(op, marks.UNIT, Unit.CORE)
            marks.put(op, marks.REASON, "its function calls itself")
        names.append(marks.text(op, marks.NAME) or op.name)
        if strict:
            message = f"'{names[-1]}' would run on the core: {marks.text(op, marks.REASON)}"
            raise error_at(op, message, "leave out --strict to run it there")
    return names


def _check_names(schedule: Schedule, made: dict[str, Choices], on_core: list[str]) -> None:
    for name, asked in schedule.ops.items():
        if name not in made and name not in on_core:
            remedy = (
                did_you_mean(name, made) or "schedule.toml in an output folder lists the operations"
            )
            raise schedule.refusal(
                name, "belongs to no operation that is left after fusion", remedy
            )
        unit = made[name].unit if name in made else Unit.CORE
        if asked.unit not in (None, unit):
            raise schedule.refusal(
                name, f"gives it to the {asked.unit} unit, but only the {unit} unit can run it"
            )
