"""The waits that `Queues` asks for, against the transitive closure of what they order."""

import random

import pytest

from npu_compile.npu.execution import Site, Touch
from npu_compile.npu.flags import Queues
from npu_compile.target.registers import Queue


def some_site(rng):
    touches = []
    for _ in range(rng.randint(1, 2)):
        start, memory = rng.randrange(12), rng.choice(["main", "chip"] * 10 + [None])
        touches.append(
            Touch(memory, lambda _, s=start: s, 0, rng.randint(1, 3), rng.random() < 0.5)
        )
    return Site(None, rng.choice([*Queue, *Queue, None]), tuple(touches))


def conflict(earlier, later):
    """A unit's own jobs overlap only in that one may read before the last has written."""
    for one in earlier.touches:
        for other in later.touches:
            a, b = ({t.start({}) + n for n in range(t.low, t.high)} for t in (one, other))
            shared = None in (one.memory, other.memory) or (one.memory == other.memory and a & b)
            same = earlier.queue == later.queue
            if shared and (one.writes and not other.writes if same else one.writes or other.writes):
                return True
    return False


@pytest.mark.parametrize("seed", range(5))
def test_waits_order_every_conflict_and_none_is_spare(seed):
    rng = random.Random(seed)
    for _ in range(60):
        depths = tuple(rng.randint(1, 5) for _ in Queue)
        queues, jobs = Queues(depths), {unit: [] for unit in Queue}
        before, after = {}, {}  # for each job, the jobs that have finished when it starts and ends
        core = set()  # the jobs that the core knows to have finished
        for site in (some_site(rng) for _ in range(40)):
            own = jobs.get(site.queue, [])
            if own and len(own) >= depths[site.queue]:
                core |= after[own[-depths[site.queue]]]
            free = core | (before[own[-1]] if own else set())
            waited = [after[jobs[unit][-lag]] for unit, lag in queues.add(site, {}).items()]
            needed = {job for job in before if conflict(job, site)}
            assert needed <= free.union(*waited)
            for spare in range(len(waited)):
                assert not needed <= free.union(*waited[:spare], *waited[spare + 1 :])
            if site.queue is None:
                core = free.union(*waited)
            else:
                before[site] = free.union(*waited)
                after[site] = before[site] | {*own, site}
                own.append(site)
        drained = [after[jobs[unit][-lag]] for unit, lag in queues.drain().items()]
        assert core.union(*drained) == set(before)
