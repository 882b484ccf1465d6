"""Merges kernels into the cheapest PE that the search finds. The result is always the same."""

import math
import random
from collections.abc import Sequence
from dataclasses import replace

from npu_compile.kernel.canonical import canonical, template
from npu_compile.kernel.kernel import Kernel
from npu_compile.kernel.operations import uses_floats
from npu_compile.kernel.queries import require_units
from npu_compile.pe.datapath import Datapath, Supported
from npu_compile.pe.float_units import FLOAT_MODES
from npu_compile.pe.lower import ANY_TERMS, FEW_TERMS, POWERS_OF_TWO, lower
from npu_compile.pe.mapping.mapper import carried_over
from npu_compile.pe.merge.assemble import assemble
from npu_compile.pe.merge.draft import Fabric, Placement, tasks_of
from npu_compile.pe.merge.placement import Placer, Plan
from npu_compile.support.errors import CompileError

# Effort is counted in choices priced, not in seconds, so that every machine finds the same PE.
WORK_FOR_A_TASK = 4_000
MOST_WORK = 1_500_000
BEAM = 12
WIDEST_BEAM = 256
SMALL = 8  # kernels
PATIENCE = 30  # fruitless rounds for each kernel


def merge(
    kernels: Sequence[tuple[str, Kernel]], constants: str = "auto", fixed_streams: bool = False
) -> Datapath:
    """With `fixed_streams`, inputs 0 and 1 of every kernel take streams 0 and 1."""
    for name, kernel in kernels:
        require_units(kernel)
        if fixed_streams:
            _require_two_streams(name, kernel)
    templates = [template(kernel, constants == "registers")[0] for _, kernel in kernels]
    forms = [canonical(kernel, fixed_streams) for kernel in templates]
    distinct = list(dict.fromkeys(form.kernel for form in forms))
    fabric = Merger(distinct, fixed_streams).run()
    datapath, mappings = assemble(fabric, distinct, fixed_streams)
    settings = dict(zip(distinct, mappings, strict=True))
    supported = tuple(
        Supported(name, kernel, carried_over(settings[form.kernel], form.inputs, form.results))
        for (name, _), kernel, form in zip(kernels, templates, forms, strict=True)
    )
    return replace(datapath, kernels=supported)


def _require_two_streams(name: str, kernel: Kernel) -> None:
    streamed = [number for number, each in enumerate(kernel.inputs) if not each.uniform]
    if streamed != [0, 1] or len(kernel.results) != 1:
        raise CompileError(
            f"'{name}' is for the matrix engine, so it must have two streams and one result"
        )


def _offers(kernels: Sequence[Kernel]) -> list[set[str]]:
    """Where the kernels do one job in several formats: the widest units of the large kinds, and
    of all kinds."""
    nodes = (node for each in kernels if uses_floats(each) for node in lower(each).nodes)
    units = {FLOAT_MODES[node.mode] for node in nodes if node.mode in FLOAT_MODES}
    widest = {
        unit
        for unit in units
        for peers in [[each.form.width for each in units if each.job == unit.job]]
        if min(peers) < unit.form.width == max(peers)
    }
    large = {unit for unit in widest if unit.job in ("multiplier", "divider", "root")}
    return [{unit.kind for unit in each} for each in (large, widest) if each]


class Merger:
    """Places the kernels one by one, then keeps taking a few out and placing them better."""

    def __init__(self, kernels: Sequence[Kernel], fixed_streams: bool) -> None:
        # For each kernel, a plan for each way to treat its multiplications by constants, and for
        # each set of wider float units that it could borrow.
        self.plans: list[list[Plan]] = []
        offers = _offers(kernels)
        for kernel in kernels:
            graphs = [lower(kernel, terms) for terms in (POWERS_OF_TWO, FEW_TERMS, ANY_TERMS)]
            graphs += [lower(kernel, offered=kinds) for kinds in offers]
            plans = {g: Plan(tasks_of(g), fixed_streams) for g in dict.fromkeys(graphs)}
            self.plans.append([plans[graph] for graph in graphs])
        self.order = sorted(
            range(len(kernels)), key=lambda k: -sum(self.plans[k][0].alone.values())
        )
        tasks = sum(len(plans[0].tasks) for plans in self.plans)
        self.budget = min(MOST_WORK, WORK_FOR_A_TASK * tasks)
        self.work = 0
        self.random = random.Random(0)

    def run(self) -> Fabric:
        styles = dict.fromkeys(zip(*self.plans, strict=True))
        fabric = min(map(self._first, styles), key=lambda each: each.cost, default=Fabric())
        self._improve(fabric)
        return self._exhaust(fabric)

    def _first(self, style: Sequence[Plan]) -> Fabric:
        fabric = Fabric()
        for kernel in self.order:
            self._insert(fabric, kernel, [style[kernel]], math.inf)
        return fabric

    def _insert(self, fabric: Fabric, kernel: int, plans: Sequence[Plan], limit: float) -> bool:
        """Adds the kernel, if that keeps the fabric's cost under `limit`."""
        room = limit - fabric.cost
        best = None
        for plan in dict.fromkeys(plans):
            placer = Placer(fabric, plan)
            if found := placer.placements(BEAM, room):
                room, best = found[0]
            self.work += placer.work
        if best is not None:
            fabric.place(kernel, best)
        return best is not None

    def _improve(self, fabric: Fabric) -> None:
        fruitless = 0
        while self.work < self.budget and fruitless < PATIENCE * (len(self.plans) - 1):
            before = fabric.cost
            kernels = self._some(fabric)
            removed = fabric.remove(kernels)
            if not all(self._insert(fabric, k, self.plans[k], before + 1) for k in kernels):
                fabric.remove(set(kernels) & fabric.placements.keys())
                for kernel, placement in removed.items():
                    fabric.place(kernel, placement)
            fruitless = 0 if fabric.cost < before else fruitless + 1

    def _some(self, fabric: Fabric) -> list[int]:
        """A few kernels: any, or all that keep one slot alive."""
        users = sorted(fabric.slots[self.random.choice(sorted(fabric.slots))].uses)
        if len(users) > 4 or self.random.random() < 0.5:
            users = self.order
            count = min(len(users), self.random.randint(1, 4))
        else:
            count = len(users)
        return self.random.sample(users, count)

    def _exhaust(self, best: Fabric) -> Fabric:
        """Branch and bound over every placement: exact, if the set is small enough to finish."""
        fabric, limit = Fabric(), self.work + self.budget // 4
        winner: dict[int, Placement] = best.placements
        bound = best.cost

        def descend(kernels: Sequence[int]) -> None:
            nonlocal winner, bound
            spent = fabric.cost
            if not kernels:
                winner, bound = dict(fabric.placements), spent
                return
            for plan in dict.fromkeys(self.plans[kernels[0]]):
                placer = Placer(fabric, plan)
                for added, placement in placer.placements(WIDEST_BEAM, bound - spent):
                    self.work, placer.work = self.work + placer.work + 10, 0
                    if self.work < limit and spent + added < bound:
                        fabric.place(kernels[0], placement)
                        descend(kernels[1:])
                        fabric.remove(kernels[:1])
                self.work += placer.work

        if len(self.order) <= SMALL:
            descend(self.order)
        for kernel, placement in winner.items():
            fabric.place(kernel, placement)
        return fabric
