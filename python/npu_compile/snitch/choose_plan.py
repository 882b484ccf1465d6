"""Chooses how to interleave a job's steps, by an estimate of the cycles."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

from npu_compile.kernel.kernel import Constant
from npu_compile.lowering.overlap import works_in_place
from npu_compile.nest.access import Access
from npu_compile.nest.read import is_shaped
from npu_compile.snitch.allocate_registers import CALLER_SAVED, REGISTERS
from npu_compile.snitch.jobs import Job, in_order
from npu_compile.snitch.plan import Close, CountedLoop, Item, JobPlan, Start, Steps
from npu_compile.snitch.step import LOAD, Step, step_of

MOST_LANES = 16
MOST_WAYS = 8
INTEGER_REGISTERS = 20  # Cursors and loop counters may take so many.

BANKS = 32

# These are in cycles.
ARITHMETIC = 4  # The result of a sum or a product can be used after so many.
MOVE = 2  # That of a minimum, a maximum or a sign comes sooner.
LOOP = 2  # The integer core adds this to each step of a loop.
JOB = 20  # Starting the streams and waiting for their end takes this.
FETCH = 0.25  # An instruction costs this to bring into the cache.


def plans_for(job: Job, frep: bool) -> list[JobPlan]:
    """Returns one plan, two if the lanes leave a remainder, or none if registers are too few."""
    if not (whole := _best_whole(job, frep)):
        return []
    best, cycles = [whole], estimate(whole)
    for loop in job.parallel:
        for lanes in range(2, min(job.bounds[loop], MOST_LANES + 1)):
            if not (rest := _remainder(job, loop, lanes)):
                continue
            main = min(_plans(job, loop, lanes, frep), key=estimate, default=None)
            # This lower bound saves most searches for the remainder's plan.
            if main and estimate(main) + JOB + work(rest) < cycles:
                second = _best_whole(rest, frep)
                if second and (total := estimate(main) + estimate(second)) < cycles:
                    best, cycles = [main, second], total
    return best


def fits_registers(job: Job) -> bool:
    return next(_plans(job, None, 1, frep=False), None) is not None


def _best_whole(job: Job, frep: bool) -> JobPlan | None:
    shapes: list[tuple[int | None, int]] = [(None, 1)]
    for loop in reversed(job.parallel):
        shapes += [(loop, n) for n in range(2, MOST_LANES + 1) if job.bounds[loop] % n == 0]
    plans = (plan for loop, lanes in shapes for plan in _plans(job, loop, lanes, frep))
    return min(plans, key=estimate, default=None)


def _remainder(job: Job, loop: int, lanes: int) -> Job | None:
    rest = job.bounds[loop] % lanes
    done = job.bounds[loop] - rest
    moved = job.advanced(loop, done)
    bounds = (*job.bounds[:loop], rest, *job.bounds[loop + 1 :])
    return in_order(replace(moved, bounds=bounds)) if rest else None


def _plans(job: Job, loop: int | None, lanes: int, frep: bool) -> Iterator[JobPlan]:
    if loop is None:
        laned = job.with_accesses(lambda a: Access(a.offset, (*a.strides, 0)))
        laned = replace(laned, bounds=(*job.bounds, 1))
    else:
        laned = job.split_loop(loop, lanes)
    in_place = len(job.outputs) > 1 and works_in_place(job)
    once, again = (step_of(job, reread=reread, in_place=in_place) for reread in (False, True))
    plans = [JobPlan(laned, again, 1, frep)] if again != once else []
    if job.reduced or lanes == 1:  # Otherwise ways do the work of lanes, with fewer levels.
        plans.append(plan := JobPlan(laned, once, 1, frep))
        if not job.reduced or once.combiner:
            most = min(MOST_WAYS // lanes, plan.innermost.count)
            plans += [replace(plan, ways=ways) for ways in range(2, most + 1)]
    for plan in plans:
        counters = len(plan.cursors) + sum(map(len, plan.loops))
        if _registers(plan) <= len(REGISTERS) and counters <= INTEGER_REGISTERS:
            yield plan


def _registers(plan: JobPlan) -> int:
    fixed = sum(isinstance(node, Constant) for node in plan.step.kernel.nodes)
    fixed += sum(not is_shaped(operand.source) for operand in plan.job.inputs)
    identity = bool(plan.job.reduced) and plan.ways > 1
    return fixed + identity + plan.lanes * plan.ways * plan.step.registers


def work(job: Job) -> int:
    return job.size * len(job.kernel.operations)


def estimate(plan: JobPlan) -> float:
    """Estimates the cycles, only to rank plans: no report shows the figure."""
    running, _, size = _cycles(plan, plan.program)
    setting = sum(4 * len(pattern.levels) + 2 * (pattern.repeat > 1) for pattern in plan.patterns)
    saving = 2 * max(0, _registers(plan) - CALLER_SAVED)
    conflicts = sum(min(a.accesses, b.accesses) for a, b in combinations(plan.patterns, 2)) / BANKS
    return JOB + setting + saving + running + conflicts + FETCH * size


def _cycles(plan: JobPlan, items: Sequence[Item]) -> tuple[int, int, int]:
    """Returns the FPU's cycles, those of the integer core beside it, and the code's length."""
    fpu = core = size = 0
    for item in items:
        if isinstance(item, CountedLoop):
            busy, issued, length = _cycles(plan, item.body)
            extra = 1 if item.frep else LOOP + sum(map(bool, item.strides))
            core += issued + extra if item.frep else item.count * (issued + extra)
            fpu += item.count * (busy if item.frep else max(busy, issued + extra))
            size += length + extra
            continue
        length = 1 if isinstance(item, Start) else plan.length(item)
        core, size = core + length, size + length
        if isinstance(item, Steps):
            fpu += _interval(plan.step, plan.lanes * item.count)
        else:
            joins = (plan.ways - 1).bit_length() if isinstance(item, Close) else 0
            fpu += max(length, joins * ARITHMETIC)
    return fpu, core, size


def _interval(step: Step, together: int) -> int:
    """The cycles from one group of interleaved steps to the next, found by issuing two groups."""
    ready: dict[int, int] = {}
    now, ends = 0, []
    for _ in range(2):
        for number, op in step.instructions.items():
            now = max(now, *(ready.get(n, 0) for n in op.operands))
            computes = op.name == LOAD or op.name.endswith(("add.d", "sub.d", "mul.d"))
            ready[number] = now + (ARITHMETIC if computes else MOVE)
            now += together
        ready |= {n: ready[result] for n, result in zip(step.accumulators, step.kernel.results)}
        ends.append(now)
    return ends[1] - ends[0]
