"""Cuts an assignment into simpler ones, so that the engines can run its generic well.

Each rewrite gives the parts in order, or nothing. Its temporaries are new buffers.
"""

from dataclasses import dataclass, replace
from math import gcd, prod

from npu_compile.lang.loops import arithmetic
from npu_compile.lang.loops.affine import Affine, Loop, extent, implies
from npu_compile.lang.loops.assignments import Assignment
from npu_compile.lang.loops.expressions import (
    Apply,
    Buffer,
    Constant,
    Count,
    Expr,
    Load,
    Place,
    Select,
    Test,
)
from npu_compile.lang.loops.guards import Cases
from npu_compile.lang.loops.tidy import guarded_value


@dataclass(frozen=True)
class Cutter:
    assignment: Assignment
    box: tuple[Affine, ...]  # The generic runs over this, in the steps of the loops around it.
    parallel: tuple[Loop, ...]
    reduced: tuple[Loop, ...]
    scatters: bool  # Its target is no plain slice, as a diagonal is not.

    def parts(self) -> list[Assignment]:
        return self._masked_factor() or self._border_first() or self._dense_results()

    @property
    def masks(self) -> list[Affine]:
        return [row for row in self.assignment.domain if not implies(self.box, row)]

    def _masked_factor(self) -> list[Assignment]:
        """`if inside: sum += a * b` on integers is `sum += (a if inside else 0) * b`."""
        assignment, total = self.assignment, self.assignment.value
        masks = [row for row in self.masks if any(map(row.factor, self.reduced))]
        if not (masks and _is(total, "addi", "subi")) or total.may_fail:
            return []
        old, term = total.operands
        if not (isinstance(old, Load) and old.place == assignment.target and _is(term, "muli")):
            return []
        tested = {loop for row in masks for loop in row.loops}
        for number, factor in enumerate(term.operands):
            if tested <= {loop for form in _forms(factor) for loop in form.loops}:
                inside = arithmetic.all_of(map(arithmetic.test, masks))
                factors = list(term.operands)
                factors[number] = arithmetic.select(inside, factor, arithmetic.constant(0))
                value = replace(total, operands=(old, replace(term, operands=tuple(factors))))
                domain = (*self.box, *(row for row in self.masks if row not in masks))
                return [replace(assignment, value=value, domain=domain)]
        return []

    def _border_first(self) -> list[Assignment]:
        """What a window reads through a clamp or a guard is computed once for each position."""
        assignment = self.assignment
        nodes = assignment.value.nodes if self.reduced else []
        guarded = {n for each in nodes if isinstance(each, Select) for n in each.nodes[:-1]}
        for node in reversed(nodes):
            is_border = isinstance(node, Select) or (isinstance(node, Load) and node.operands)
            forms = self._positions(node) if is_border else []
            # What may fail is computed only at positions that the source surely reaches.
            always = not (assignment.condition or self.masks or node in guarded)
            if forms and (not node.may_fail or (always and self._reaches_all(forms))):
                return self._computed_first(node, forms)
        return []

    def _positions(self, node: Expr) -> list[Affine]:
        """Fewer positions than the generic has steps, on which alone `node` depends."""
        own, forms = {*self.parallel, *self.reduced}, _forms(node)
        others = {place.buffer for place in node.reads if place.buffer.spread}
        if others or any(place == self.assignment.target for place in node.reads):
            return []
        alone = {form.loops[0] for form in forms if len(form.terms) == 1}
        forms = [f for f in forms if len(f.terms) == 1 or not alone.issuperset(f.loops)]
        fewer = prod(f.span[1] - f.span[0] + 1 for f in forms) < prod(loop.size for loop in own)
        moves = all(own.issuperset(form.loops) for form in forms)
        return forms if fewer and moves and node.reads else []

    def _reaches_all(self, forms: list[Affine]) -> bool:
        """Whether the box's steps give every combination of the values in their ranges."""
        for form in forms:
            reach = 0
            for loop, factor in sorted(form.terms, key=lambda term: abs(term[1])):
                if abs(factor) > reach + 1:
                    return False
                reach += abs(factor) * (len(extent(self.box, Affine.of(loop))) - 1)
        loops = [loop for form in forms for loop in form.loops]
        return len(set(loops)) == len(loops)

    def _computed_first(self, node: Expr, forms: list[Affine]) -> list[Assignment]:
        assignment = self.assignment
        ranges = [extent(self.box, form) for form in forms]
        first = 1 + max(loop.number for loop in assignment.loops)
        loops = tuple(Loop(first + n, "", len(each)) for n, each in enumerate(ranges))
        at = {f: Affine.of(loop).shifted(r.start) for f, loop, r in zip(forms, loops, ranges)}
        alone = {form.loops[0]: at[form] for form in forms if len(form.terms) == 1}

        def moved(value: Affine) -> Affine:
            form, factor = _form(value)
            found = at[form].times(factor).shifted(value.offset) if form in at else None
            return value.through(alone) if found is None else found

        narrow = min((place.buffer.element for place in node.reads), key=lambda kind: kind.bits)
        on_integers = {node.type.kind, narrow.kind} <= {"i", "u"}
        kind = narrow if on_integers and arithmetic.fits(node, narrow) else node.type
        value = arithmetic.convert(node, kind).moved(moved)
        name = f"{assignment.name}/border"
        table = Buffer(name, kind, tuple(map(len, ranges)))
        place = Place(table, tuple(form.shifted(-r.start) for form, r in zip(forms, ranges)))
        read = arithmetic.convert(Load(kind, node.span, place), node.type)
        whole = Place(table, tuple(map(Affine.of, loops)))
        border = Assignment(whole, value, loops, (), None, assignment.location, name)
        return [
            *_by_cases(border),
            replace(assignment, value=assignment.value.substituted(node, read)),
        ]

    def _dense_results(self) -> list[Assignment]:
        """A triangle of sums is summed as a whole box, which the matrix engine can do. And results
        that are scattered over the array which they are computed from would cost a copy of it."""
        assignment, target = self.assignment, self.assignment.target
        late = [row for row in self.masks if not any(map(row.factor, self.reduced))]
        unmasked = self.reduced and late and late == self.masks
        in_place = any(p.buffer is target.buffer and p != target for p in assignment.reads)
        if not (unmasked or (self.scatters and in_place)):
            return []
        if assignment.condition or assignment.value.may_fail:
            return []
        kind, span = assignment.value.type, assignment.value.span
        steps = [extent(self.box, Affine.of(loop)) for loop in self.parallel]
        dense = Place(
            Buffer(assignment.name, kind, tuple(map(len, steps))),
            tuple(Affine.of(loop).shifted(-each.start) for loop, each in zip(self.parallel, steps)),
        )
        rows = tuple(row for row in self.box if not any(map(row.factor, self.reduced)))
        outer = replace(
            assignment, loops=self.parallel, name=f"{assignment.name}/mask", domain=rows
        )
        old, new = Load(kind, span, target), Load(kind, span, dense)
        if not self.reduced:
            first = replace(assignment, target=dense, value=guarded_value(assignment, self.box))
            return [replace(first, domain=self.box), replace(outer, value=new)]
        value = assignment.value.rewritten(lambda load: new if load.place == target else load)
        early = (*self.box, *(row for row in self.masks if row not in late))
        return [
            replace(outer, target=dense, value=old),
            replace(assignment, target=dense, value=value, domain=early),
            replace(outer, value=new, domain=(*rows, *late)),
        ]


def _by_cases(assignment: Assignment) -> list[Assignment]:
    """`a[i - 1] if i > 0 else 0` is a fill and a copy, which the DMA can do."""
    if isinstance(value := assignment.value, Select):
        test, yes, no = value.operands
        for holds, inner, outer in ((True, yes, no), (False, no, yes)):
            cases = Cases().where(test, holds)
            if isinstance(outer, Constant) and cases.exact and len(cases.domains) == 1:
                inside = replace(assignment, value=inner, domain=cases.hull)
                return [replace(assignment, value=outer), inside]
    return [assignment]


def _is(expr: Expr, *operations: str) -> bool:
    return isinstance(expr, Apply) and expr.operation.removeprefix("arith.") in operations


def _form(value: Affine) -> tuple[Affine, int]:
    """Its direction, and the factor that gives its terms from that."""
    factor = gcd(*(each for _, each in value.terms)) or 1
    factor *= -1 if value.terms and value.terms[0][1] < 0 else 1
    return Affine(tuple((loop, each // factor) for loop, each in value.terms)), factor


def _forms(expr: Expr) -> list[Affine]:
    """The directions in which its subscripts and tests move, first as its arrays lie."""
    values: list[Affine] = []
    for index in (index for place in expr.reads for index in place.subscripts):
        values += [index] if isinstance(index, Affine) else _counted(index)
    return list(dict.fromkeys(_form(v)[0] for v in (*values, *_counted(expr)) if v.terms))


def _counted(expr: Expr) -> list[Affine]:
    return [node.value for node in expr.nodes if isinstance(node, Count | Test)]
