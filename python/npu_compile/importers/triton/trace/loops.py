"""Traces a loop, or an axis of the grid, in the best form that is right for it."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import pairwise

import numpy as np
from torch_mlir import ir

from npu_compile.importers.triton.graph.effects import (
    Carried,
    Effect,
    Load,
    Loop,
    Store,
    all_of,
    states_of,
)
from npu_compile.importers.triton.graph.nodes import (
    Known,
    Node,
    State,
    apply,
    constant,
    known,
    select,
)
from npu_compile.importers.triton.graph.tables import Axis, Table, TooLargeError, mapped
from npu_compile.importers.triton.trace.context import Context, ResistsError
from npu_compile.importers.triton.trace.hazards import hazard
from npu_compile.importers.triton.trace.pointers import Mask
from npu_compile.importers.triton.trace.recurrences import closed_forms

MOST_RUNS = 12  # Each run of equal steps has its own code.

# It takes the step's number and the carried values, and gives those of the next step.
Body = Callable[[Context, Node, list[Node]], list[Node]]


class Form(IntEnum):
    RAISED = 0  # The steps become an axis of each operation.
    STEPPED = 1  # They run in order, with masks and strides that are known for each.
    COUNTED = 2  # They run in order, and only the run knows the step's number.


@dataclass(frozen=True)
class Steps:
    key: Hashable  # It names the loop in all traces.
    count: Node
    body: Body
    firsts: Sequence[Node] = ()
    lanes: Sequence[Sequence[Axis]] = ()  # Each carried value has these.
    is_grid: bool = False


@dataclass
class Loops:
    """Remembers which loops resisted, since an outer loop may have to be traced again."""

    least: Form = Form.RAISED  # No axis of the grid gets a better form,
    why: str = ""  # for this reason.
    forms: dict[Hashable, tuple[Form, ResistsError]] = field(default_factory=dict)

    def counted(self, context: Context, steps: Steps) -> list[Node]:
        """Returns the carried values after the last step."""
        if not isinstance(steps.count, Known):
            count = select(context.condition, steps.count, constant(0))
            context.require_uniform(count, "the length of this loop depends on data")
            return self._in_run(context, steps, count, None)
        most = most_steps(context, steps.count)
        while most > 1:
            form, why = self.forms.get(steps.key, (Form.RAISED, None))
            if steps.is_grid and form < self.least:
                form, why = self.least, ResistsError(self.why, ())
            if form == Form.COUNTED:
                context.require_uniform(steps.count, "this loop's steps differ too much")
                return self._in_run(context, steps, steps.count, why)
            axis = Axis.new(most)
            try:
                return self._with_tables(context, steps, axis, form, why)
            except ResistsError as resists:
                if axis not in resists.axes:
                    raise
                self.forms[steps.key] = Form(form + 1), why or resists
            except TooLargeError:
                if any(each.size > 1 for each in context.loops):
                    raise
                why = ResistsError("it has too many steps to analyse", ())
                self.forms[steps.key] = Form.COUNTED, why
        if most < 1:
            return list(steps.firsts)
        runs = apply("cmpi sgt", steps.count, constant(0))
        nexts = steps.body(context.under(runs), constant(0), list(steps.firsts))
        return [select(runs, new, old) for new, old in zip(nexts, steps.firsts, strict=True)]

    def repeated(self, context: Context, steps: Steps) -> list[Node]:
        """A loop that runs while its first carried value holds."""
        why = "the length of this loop depends on data"
        if context.raised:
            raise ResistsError(why, context.raised)
        return self._in_run(context, steps, None, None)

    def _with_tables(
        self, context: Context, steps: Steps, axis: Axis, form: Form, why: ResistsError | None
    ) -> list[Node]:
        step = known(Table.counting(axis))
        active = apply("cmpi slt", step, steps.count)
        inner = context.within(axis, form == Form.RAISED).under(active)
        carried = _traced(context, inner, steps, step)
        if form == Form.STEPPED:
            if len(runs := _runs(inner.effects, axis)) > MOST_RUNS:
                raise ResistsError("this loop's steps differ too much", [axis])
            carried = [
                Carried(c.state, c.first, select(active, c.next, c.state), c.last) for c in carried
            ]
            warning = _warning(why) if steps.is_grid else None
            context.effects.append(
                Loop(axis, steps.count, None, carried, inner.effects, runs, warning)
            )
            context.touches.extend(inner.touches)
            return [each.last for each in carried]
        if touch := hazard(inner.touches, axis, context.in_order):
            reason = f"another program may use the same elements of '{touch.buffer.name}'"
            raise ResistsError(reason, [axis], touch.where)
        is_read = states_of(inner.effects).intersection(each.state for each in carried)
        if is_read or (lasts := closed_forms(carried, axis, active)) is None:
            raise ResistsError("each step needs the one before", [axis])
        context.effects.extend(inner.effects)
        context.touches.extend(inner.touches)
        return lasts

    def _in_run(
        self, context: Context, steps: Steps, count: Node | None, why: ResistsError | None
    ) -> list[Node]:
        axis = Axis.marker()
        inner = context.within(axis, False)
        counter = State("i32", inner.in_order)
        carried = _traced(context, inner, steps, counter)
        warning = _warning(why) if steps.is_grid else None
        if not (why or steps.is_grid):
            text = "only the run knows the length of this loop, so the core steps through it"
            warning = ir.Location.current, text
        context.effects.append(Loop(axis, count, counter, carried, inner.effects, (), warning))
        context.touches.extend(inner.touches)
        return [each.last for each in carried]


def most_steps(context: Context, count: Known) -> int:
    live = Mask.of(context.condition).live
    return int(mapped(lambda n, runs: np.where(runs, n, 0), count.table, live).data.max())


def _traced(outer: Context, inner: Context, steps: Steps, step: Node) -> list[Carried]:
    def states(loops: Sequence[Axis]) -> list[State]:
        pairs = zip(steps.firsts, steps.lanes, strict=True)
        return [State(first.type, (*loops, *lanes)) for first, lanes in pairs]

    during = states(inner.loops)
    nexts = steps.body(inner, step, list(during))
    return list(map(Carried, during, steps.firsts, nexts, states(outer.loops)))


def _warning(why: ResistsError | None) -> tuple[ir.Location, str] | None:
    return (why.where, f"{why}, so the core starts the programs one at a time") if why else None


def _runs(effects: Sequence[Effect], axis: Axis) -> list[range]:
    """Cuts the steps wherever a mask changes, or addresses do more than move together."""
    changes = np.zeros(axis.size - 1, bool)
    for effect in all_of(effects):
        if isinstance(effect, Load | Store):
            table = effect.address.table
            for each in (effect.live, table - table.first(set(table.axes) - {axis})):
                if axis in each.axes:
                    rows = each.rows(axis)
                    changes |= (rows[1:] != rows[:-1]).any(1)
    cuts = [0, *map(int, np.flatnonzero(changes) + 1), axis.size]
    return [range(first, end) for first, end in pairwise(cuts)]
