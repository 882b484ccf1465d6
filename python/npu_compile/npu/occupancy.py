"""What the planner put where in the scratchpad, stage by stage, as the report shows it."""

from collections.abc import Iterator, Sequence
from typing import Literal

from pydantic import BaseModel

from npu_compile.npu.plan.memory import Addresses, lifetimes, padded_bytes
from npu_compile.npu.plan.stages import Stage
from npu_compile.npu.plan.tasks import Buffer
from npu_compile.npu.plan.tile_search import StagePlan


class Occupant(BaseModel):
    name: str  # This is an operation and its operand, as a schedule names them.
    # The first four kinds are rings of tiles, and "whole" is a resident.
    kind: Literal["in", "constants", "out", "local", "whole", "operands"]
    address: int
    bytes: int
    tiles: int = 1
    first: int  # It lives from this stage to the `last`.
    last: int


class Occupancy(BaseModel):
    stages: list[str] = []  # A stage has the name of its last operation.
    buffers: list[Occupant] = []

    def add(self, plans: Sequence[StagePlan], addresses: Addresses) -> None:
        """Adds a sequence of stages, which has the scratchpad to itself."""
        self.buffers += _occupants(plans, addresses, len(self.stages))
        self.stages += [plan.layout.stage.root.name for plan in plans]

    def reserve(self, size: int) -> None:
        """Adds the caller's own operands, which lie at the start through every stage."""
        if size and self.stages:
            last, name = len(self.stages) - 1, "arguments and results"
            self.buffers.append(
                Occupant(name=name, kind="operands", address=0, bytes=size, first=0, last=last)
            )


def _occupants(plans: Sequence[StagePlan], addresses: Addresses, start: int) -> Iterator[Occupant]:
    stages, residents = [plan.layout.stage for plan in plans], plans[0].layout.residents
    for buffer, life in lifetimes(stages).items():
        if buffer in residents:
            yield Occupant(
                name=_label(buffer, stages[life.start : life.stop]),
                kind="whole",
                address=addresses[buffer],
                bytes=padded_bytes(buffer, residents[buffer]),
                first=start + life[0],
                last=start + life[-1],
            )
    for number, plan in enumerate(plans, start):
        for ring in plan.layout.rings:
            yield Occupant(
                name=" ".join(ring.label),
                kind="constants" if ring.buffer.is_constant else ring.role,
                address=addresses[ring],
                bytes=ring.bytes,
                tiles=ring.held,
                first=number,
                last=number,
            )


def _label(buffer: Buffer, stages: Sequence[Stage]) -> str:
    """Names a buffer after its last writer, since a fill or a copy only prepares it."""
    uses = [(task, use) for stage in stages for task in stage.tasks for use in task.uses]
    own = [(task, use) for task, use in uses if use.buffer is buffer]
    task, use = max(reversed(own), key=lambda pair: pair[1].role == "out")
    return " ".join(task.label(use))
