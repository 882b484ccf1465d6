"""Replays the queues with the planner's durations: an estimate of the cycles, and the job order."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from math import prod

from torch_mlir import ir

from npu_compile.dialects import marks
from npu_compile.dialects.base import defining_op, element_bytes, entry_function, walk
from npu_compile.fusion.lookups import CORE_PER_WORD
from npu_compile.nest.limits import as_first_part
from npu_compile.nest.read import shape_of
from npu_compile.npu.core_cost import CoreModel
from npu_compile.npu.execution import Border, Site, Steps, Unknown, executed, read_block
from npu_compile.npu.pe_settings import table_of
from npu_compile.npu.skipped import Thresholds
from npu_compile.target.description import Npu
from npu_compile.target.registers import Queue


@dataclass(frozen=True)
class RunEstimate:
    cycles: int
    guessed: bool  # The data steer the run, and each loop or branch that they steer counts once.
    # A pair is an operation and its jobs in a row. This is empty if the data decide the jobs.
    order: dict[Queue, list[tuple[str, int]]]
    moved: dict[str, int]  # Each operation moves this many bytes over the bus.
    work: dict[str, int]  # Each operation has this many iterations on an engine.
    spent: dict[str, float]  # Each operation makes the run so much longer. "" is no operation.
    on_core: dict[str, float]  # So much of that passes while the core computes.
    at_most: bool = False  # Sizes that the data decide count as their maxima.
    # Each pair of `order` runs from this size on, or with None always. It needs one size for all.
    from_size: dict[Queue, list[int | None]] = field(default_factory=dict)
    sized: Collection[str] = ()  # The data decide the sizes of these operations.


@dataclass
class _QueueState:
    ends: list[float] = field(default_factory=list)  # Each job so far sets its flag at this time.
    jobs: list[tuple[str, int | None]] = field(default_factory=list)  # Each runs from a size on.
    free: float = 0  # It can take the next job's first beat at this time.


def estimate(module: ir.Module, npu: Npu) -> RunEstimate:
    """The module must have its flags."""
    replay = _Replay(npu)
    replay.at_most = any(as_first_part(op.result)[1] for op in walk(module, "memref.subview"))
    replay.follow(entry_function(module).regions[0].blocks)
    return replay.finish()


def estimate_without_npu(module: ir.Module) -> RunEstimate:
    """The module must be bufferized."""
    model, blocks = CoreModel(), entry_function(module).regions[0].blocks
    spent: defaultdict[str, float] = defaultdict(float)
    for op in (each.operation for block in blocks for each in block.operations):
        spent[_name(op)] += model.cycles(op)
    return RunEstimate(round(sum(spent.values())), model.guessed, {}, {}, {}, spent, spent)


def _name(op: ir.Operation) -> str:
    """A loop of the core goes by the first operation in it."""
    return next(filter(None, (marks.text(inner, marks.NAME) for inner in walk(op))), "")


class _Replay:
    def __init__(self, npu: Npu) -> None:
        self.npu, self.queues = npu, {queue: _QueueState() for queue in Queue}
        self.core: float = npu.timing.call  # The core gets to its next site at this time.
        self.end = 0.0  # Everything so far is over at this time.
        self.last = ""  # This operation ends then.
        self.retries = 0  # The latest store takes so much longer beside a busy engine.
        self.in_order = True
        self.at_most = False
        self.thresholds, self.sized = Thresholds(), dict[str, None]()
        self.model = CoreModel()
        self.table: tuple[int, ...] = ()
        self.jobs: dict[Site, _JobFacts] = {}
        self.computing: dict[Site, tuple[str, float]] = {}
        self.steered: dict[ir.Operation, tuple[str, float]] = {}
        self.moved: Counter[str] = Counter()
        self.work: Counter[str] = Counter()
        self.spent: defaultdict[str, float] = defaultdict(float)
        self.on_core: defaultdict[str, float] = defaultdict(float)

    def follow(self, blocks: Sequence[ir.Block]) -> None:
        self.in_order &= len(blocks) == 1
        for block in blocks:
            steps: Steps = {}
            for item in executed(read_block(block), steps):
                if isinstance(item, Border):
                    self.at_most, loops = True, self.thresholds.open
                    (loops.append if item.is_start else loops.remove)(item.variable)
                elif isinstance(item, Unknown):
                    self._once_through(item)
                elif item.queue is None:
                    self._compute(item)
                else:
                    self._queue(item, item.queue, steps)

    def finish(self) -> RunEstimate:
        if stores := self.queues[Queue.DMA_OUT].ends:  # The last store has the banks to itself.
            stores[-1] -= self.retries
        end = max([self.core, *(queue.ends[-1] for queue in self.queues.values() if queue.ends)])
        end += self.npu.timing.call
        self.spent[self.last] += end - self.end
        runs = {
            queue: [(*both, len(list(jobs))) for both, jobs in groupby(state.jobs)]
            for queue, state in self.queues.items()
            if self.in_order
        }
        order = {queue: [(name, count) for name, _, count in own] for queue, own in runs.items()}
        from_size = {queue: [size for _, size, _ in own] for queue, own in runs.items()}
        guessed = self.model.guessed or not self.in_order
        return RunEstimate(
            round(end),
            guessed,
            order,
            self.moved,
            self.work,
            self.spent,
            self.on_core,
            self.at_most,
            from_size if self.thresholds.hold else {},
            self.sized,
        )

    def _once_through(self, item: Unknown) -> None:
        """The queues are empty before and after, so it takes as long each time that it is met."""
        self.in_order = False
        start = self.core = max(self.core, self.end)
        if item.op not in self.steered:
            self.follow(item.blocks)
            self.steered[item.op] = _name(item.op), max(self.core, self.end) - start
        name, cycles = self.steered[item.op]
        self.core = start + cycles
        self._lasts_until(name, self.core)

    def _flags(self, lags: Sequence[int]) -> list[float]:
        awaited = zip(self.queues.values(), lags, strict=True)
        return [queue.ends[-lag] for queue, lag in awaited if 0 < lag <= len(queue.ends)]

    def _lasts_until(self, name: str, end: float) -> None:
        if end > self.end:
            self.spent[name] += end - self.end
            self.end, self.last = end, name

    def _compute(self, site: Site) -> None:
        if site not in self.computing:
            self.computing[site] = _name(site.op), self.model.cycles(site.op)
        name, cycles = self.computing[site]
        self.core = max([self.core, *self._flags(_lags(site.op, marks.WAIT))]) + cycles
        self.on_core[name] += min(cycles, max(0, self.core - self.end))
        self._lasts_until(name, self.core)

    def _queue(self, site: Site, which: Queue, steps: Steps) -> None:
        npu, queues, queue = self.npu, self.queues, self.queues[which]
        first = site not in self.jobs
        job = self.jobs[site] = _facts(site, npu) if first else self.jobs[site]
        if job.table not in ((), self.table):  # The core loads it once the lanes are idle.
            self.table = job.table
            self.core = max([self.core, *queue.ends[-1:]]) + CORE_PER_WORD * len(job.table)
        self.core += job.core + (job.setting_up if first else 0)
        if len(queue.ends) >= npu.queue_depths[which]:  # The core waits at a full queue.
            self.core = max(self.core, queue.ends[-npu.queue_depths[which]])
        lags = job.lags
        if job.starting and site.starting(steps) >= job.starting:
            lags = _lags(site.op, marks.AFTER_AT_START)
        start = max(self.core, queue.free, *self._flags(lags))
        engines_busy = max(queues[Queue.VECTOR].free, queues[Queue.MATRIX].free) > start
        self.retries = job.retries if engines_busy or which == Queue.DMA_OUT else 0
        queue.free = start + job.cycles + self.retries
        if site.takes_handover:  # The slower engine holds the other back.
            matrix = queues[Queue.MATRIX]
            matrix.free = queue.free = max(queue.free, matrix.free)
            matrix.ends[-1] = max(matrix.ends[-1], matrix.free + npu.timing.engine_latency)
            queue.ends.append(matrix.ends[-1] + job.latency)
        else:
            queue.ends.append(queue.free + job.latency)
        queue.jobs.append((job.name, self.thresholds.at(steps)))
        if first and self.at_most and (self.thresholds.open or _is_sized(site.op)):
            self.sized[job.name] = None
        self._lasts_until(job.name, queue.ends[-1])
        totals = self.moved if which in (Queue.DMA_IN, Queue.DMA_OUT) else self.work
        totals[job.name] += job.amount


def _is_sized(op: ir.Operation) -> bool:
    streams = (defining_op(value) for value in op.operands)
    views = [each.operands[0] for each in streams if each and "stream.strided" in each.name]
    return any(as_first_part(value)[1] for value in views or op.operands)


def _lags(op: ir.Operation, key: str) -> list[int]:
    return list(op.attributes[key]) if key in op.attributes else [0] * len(Queue)


@dataclass(frozen=True)
class _JobFacts:
    name: str
    cycles: int  # It occupies its unit for this long.
    latency: int  # It sets its flag this much later.
    core: int  # The core takes this long to queue it.
    setting_up: int  # The core takes this much longer the first time.
    lags: list[int]  # It waits for the job this far back in each queue, or with 0 for none.
    starting: int  # In the first step of so many loops, it has other lags.
    amount: int  # These are a transfer's bytes, or a job's iterations.
    retries: int = 0  # A transfer takes this much longer beside a busy engine.
    table: tuple[int, ...] = ()  # The lanes look values up in this.


def _facts(site: Site, npu: Npu) -> _JobFacts:
    op, streams = site.op, len(site.touches)
    name, cycles = marks.text(op, marks.NAME) or "", marks.number(op, marks.CYCLES) or 0
    waits = _lags(op, marks.AFTER), marks.number(op, marks.STARTING) or 0
    if op.name != "stream.generic":
        kind, fills = op.operands[1].type, op.name == "linalg.fill"
        size = 0 if fills else prod(shape_of(op.operands[1])) * element_bytes(kind.element_type)
        latency = npu.timing.transfer_latency + (0 if fills else npu.memory.latency)
        retries = marks.number(op, marks.RETRIES) or 0
        return _JobFacts(
            name, cycles, latency, npu.timing.core_per_transfer, 0, *waits, size, retries
        )
    engine = npu.matrix if site.queue == Queue.MATRIX else npu.vector
    bounds = list(op.attributes["bounds"])
    latency = npu.timing.engine_latency + (engine.stages if engine else 0)
    shape = npu.timing.core_per_level * len(bounds) * (streams + 1)
    core = npu.timing.core_per_stream * (streams + 1)
    return _JobFacts(name, cycles, latency, core, shape, *waits, prod(bounds), table=table_of(op))
