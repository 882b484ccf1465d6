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
from npu_compile.pe.merge.assemble import Assembler
from npu_compile.pe.merge.draft import Binding, Draft, demands_of
from npu_compile.pe.merge.placement import Agenda, Placer
from npu_compile.support.errors import CompileError

# Effort is counted in choices priced, not in seconds, so that every machine finds the same PE.
WORK_FOR_A_DEMAND = 4_000
MOST_WORK = 1_500_000
BEAM = 12
WIDEST_BEAM = 256
SMALL = 8  # Up to so many kernels are also searched exhaustively.
PATIENCE = 30  # The search stops after so many fruitless rounds for each kernel.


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
    draft = Merger(distinct, fixed_streams).run()
    datapath, mappings = Assembler(draft, distinct, fixed_streams).finish()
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
    """Lists sets of float units that narrower operations could borrow, such as an f32 multiplier
    for f16 products. The first set has only the large units, and the second has all."""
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
        # A kernel has an agenda for each way to treat its multiplications by constants, and for
        # each set of wider float units that it could borrow.
        self.agendas: list[list[Agenda]] = []
        offers = _offers(kernels)
        for kernel in kernels:
            graphs = [lower(kernel, terms) for terms in (POWERS_OF_TWO, FEW_TERMS, ANY_TERMS)]
            graphs += [lower(kernel, offered=kinds) for kinds in offers]
            agendas = {g: Agenda(demands_of(g), fixed_streams) for g in dict.fromkeys(graphs)}
            self.agendas.append([agendas[graph] for graph in graphs])
        self.order = sorted(
            range(len(kernels)), key=lambda k: -sum(self.agendas[k][0].alone.values())
        )
        demands = sum(len(agendas[0].demands) for agendas in self.agendas)
        self.budget = min(MOST_WORK, WORK_FOR_A_DEMAND * demands)
        self.work = 0
        self.random = random.Random(0)

    def run(self) -> Draft:
        styles = dict.fromkeys(zip(*self.agendas, strict=True))
        draft = min(map(self._first, styles), key=lambda each: each.cost, default=Draft())
        self._improve(draft)
        return self._exhaust(draft)

    def _first(self, style: Sequence[Agenda]) -> Draft:
        draft = Draft()
        for kernel in self.order:
            self._insert(draft, kernel, [style[kernel]], math.inf)
        return draft

    def _insert(self, draft: Draft, kernel: int, agendas: Sequence[Agenda], limit: float) -> bool:
        """Adds the kernel, if that keeps the draft's cost under `limit`."""
        room = limit - draft.cost
        best = None
        for agenda in dict.fromkeys(agendas):
            placer = Placer(draft, agenda)
            if found := placer.bindings(BEAM, room):
                room, best = found[0]
            self.work += placer.work
        if best is not None:
            draft.place(kernel, best)
        return best is not None

    def _improve(self, draft: Draft) -> None:
        fruitless = 0
        while self.work < self.budget and fruitless < PATIENCE * (len(self.agendas) - 1):
            before = draft.cost
            kernels = self._some(draft)
            removed = draft.remove(kernels)
            if not all(self._insert(draft, k, self.agendas[k], before + 1) for k in kernels):
                draft.remove(set(kernels) & draft.bindings.keys())
                for kernel, binding in removed.items():
                    draft.place(kernel, binding)
            fruitless = 0 if draft.cost < before else fruitless + 1

    def _some(self, draft: Draft) -> list[int]:
        """Picks a few kernels: either at random, or all tenants of one slot, to free that slot."""
        users = sorted(draft.slots[self.random.choice(sorted(draft.slots))].tenants)
        if len(users) > 4 or self.random.random() < 0.5:
            users = self.order
            count = min(len(users), self.random.randint(1, 4))
        else:
            count = len(users)
        return self.random.sample(users, count)

    def _exhaust(self, best: Draft) -> Draft:
        """Tries every binding by branch and bound. If that finishes, the result is optimal."""
        draft, limit = Draft(), self.work + self.budget // 4
        winner: dict[int, Binding] = best.bindings
        bound = best.cost

        def descend(kernels: Sequence[int]) -> None:
            nonlocal winner, bound
            spent = draft.cost
            if not kernels:
                winner, bound = dict(draft.bindings), spent
                return
            for agenda in dict.fromkeys(self.agendas[kernels[0]]):
                placer = Placer(draft, agenda)
                for added, binding in placer.bindings(WIDEST_BEAM, bound - spent):
                    self.work, placer.work = self.work + placer.work + 10, 0
                    if self.work < limit and spent + added < bound:
                        draft.place(kernels[0], binding)
                        descend(kernels[1:])
                        draft.remove(kernels[:1])
                self.work += placer.work

        if len(self.order) <= SMALL:
            descend(self.order)
        for kernel, binding in winner.items():
            draft.place(kernel, binding)
        return draft
