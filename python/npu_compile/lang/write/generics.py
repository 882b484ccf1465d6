"""Builds an assignment as one generic, whose loops are those that no `scf.for` runs."""

from itertools import compress

from torch_mlir import ir
from torch_mlir.dialects import arith, linalg, tensor

from npu_compile.dialects import marks
from npu_compile.dialects.base import defining_op
from npu_compile.lang.loops.affine import Affine, Loop, extent
from npu_compile.lang.loops.assignments import Assignment
from npu_compile.lang.loops.expressions import Expr, Place
from npu_compile.lang.loops.tidy import guarded_value
from npu_compile.lang.write.parts import Cutter
from npu_compile.lang.write.scalars import Scalars, element_type, retyped
from npu_compile.lang.write.tensors import Tensors
from npu_compile.lang.write.windows import Window
from npu_compile.nest.access import Access
from npu_compile.nest.write import Indexed, build_generic


def location_of(assignment: Assignment) -> ir.Location:
    at = assignment.location
    return ir.Location.name(assignment.name, ir.Location.file(at.file, at.line, at.column))


class GenericWriter:
    def __init__(self, assignment: Assignment, tensors: Tensors) -> None:
        self.assignment, self.tensors = assignment, tensors
        self.target = target = assignment.target
        indices = [each for each in tensors.indices(target) if isinstance(each, Affine)]
        self.box: list[Affine] = list(tensors.facts)
        self.loops: list[Loop] = []  # The generic's own loops count from 0 through the box.
        self.moved: dict[Loop, Affine] = {}  # The source's loops are these functions of them.
        self.reduced: list[bool] = []
        for loop in (loop for loop in assignment.loops if loop not in tensors.steps):
            steps = extent([*assignment.domain, *tensors.facts], step := Affine.of(loop))
            self.box += [step.shifted(-steps.start), step.negated.shifted(steps.stop)]
            self.loops.append(own := Loop(-loop.number - 2, loop.name, len(steps)))
            factor = next(filter(None, (index.factor(loop) for index in indices)), 0)
            self.reduced.append(not factor)
            backwards = Affine(((own, -1),), steps.stop - 1)
            self.moved[loop] = backwards if factor < 0 else Affine(((own, 1),), steps.start)

    def write(self) -> None:
        if not all(loop.size for loop in self.loops):
            return
        tensors, target = self.tensors, self.target
        accesses = self._window(target, tensors[target.buffer]).accesses(self.loops)
        plain = [Access.index(n, len(self.loops)) for n in range(len(self.loops))]
        scatters = len(set(accesses)) < len(accesses) or not set(accesses) <= set(plain)
        reduced = tuple(compress(self.moved, self.reduced))
        parallel = tuple(loop for loop in self.moved if loop not in reduced)
        parts = Cutter(self.assignment, tuple(self.box), parallel, reduced, scatters).parts()
        for part in parts:
            if part.target.buffer not in tensors.values:
                tensors.create(part.target.buffer)
            GenericWriter(part, tensors).write()
            if scatters and part is not parts[-1]:  # Fusion would undo the cut.
                maker = defining_op(tensors[part.target.buffer])
                marks.put(maker, marks.APART, ir.UnitAttr.get())
        if not parts:
            with location_of(self.assignment):
                self._generic(accumulates=scatters or any(self.reduced))

    def _generic(self, accumulates: bool) -> None:
        tensors, target, loops = self.tensors, self.target, self.loops
        whole, outer = tensors[target.buffer], tensors.scalars()
        window, value = self._window(target, whole), self._value(whole)
        accesses = window.accesses(loops)
        plain = [Access.index(n, len(loops)) for n in range(len(loops))]
        streamed = [p for p in value.reads if not p.computed and not (accumulates and p == target)]
        ins: list[Indexed] = []
        for place in streamed:
            part = self._window(place, source := tensors[place.buffer])
            ins.append((part.read(source, outer), part.accesses(loops)))
        named = [access for _, each in (*ins, (whole, accesses)) for access in each]
        if unnamed := [n for n in range(len(loops)) if plain[n] not in named]:
            sizes = tensor.empty([loops[n].size for n in unnamed], ir.IntegerType.get_signless(8))
            ins.append((sizes, [plain[n] for n in unnamed]))  # Only an operand can bound a loop.
        elsewhere = any(p.buffer is target.buffer and p != target for p in value.reads)
        if accumulates or not (elsewhere or window.covers(whole)):
            out = window.read(whole, outer)
        else:
            out = tensor.empty(window.type.shape, window.type.element_type)

        def body(arguments: list[ir.Value]) -> list[ir.Value]:
            elements = {target: arguments[-1]} | dict(zip(streamed, arguments))
            return [_Body(self, outer, elements).stored(value)]

        result = build_generic(ins, [(out, accesses)], self.reduced, body).result
        tensors.values[target.buffer] = window.written(result, whole, outer)

    def _value(self, whole: ir.Value) -> Expr:
        """A buffer that has no values yet needs no mask to keep them."""
        assignment, maker = self.assignment, defining_op(whole)
        is_new = maker and maker.name == "tensor.empty" and not any(self.reduced)
        if is_new and not assignment.value.may_fail:
            return assignment.value
        return guarded_value(assignment, tuple(self.box))

    def _window(self, place: Place, whole: ir.Value) -> Window:
        tensors = self.tensors
        indices = [n.through(self.moved) for n in tensors.indices(place) if isinstance(n, Affine)]
        window = Window.of(indices, whole, self.loops, tensors.facts)
        tensors.note_padding(place.buffer, [axis.padding for axis in window.axes])
        return window


class _Body(Scalars):
    """What is the same in every step is computed before the generic."""

    def __init__(self, writer: GenericWriter, outer: Scalars, elements: dict[Place, ir.Value]):
        def load(scalars: Scalars, place: Place) -> ir.Value:
            return writer.tensors.extract(scalars, place) if place.computed else elements[place]

        steps = {loop: linalg.IndexOp(n).result for n, loop in enumerate(writer.loops)}
        super().__init__(outer.arguments, steps, load)
        self.moved, self.outer = writer.moved, outer
        self.before = ir.InsertionPoint(ir.InsertionPoint.current.block.owner)

    def stored(self, value: Expr) -> ir.Value:
        if not self._is_invariant(value):
            return retyped(self[value], element_type(value.type))
        with self.before:
            return retyped(self.outer[value], element_type(value.type))

    def build(self, expr: Expr) -> ir.Value:
        if not self._is_invariant(expr):
            return super().build(expr)
        with self.before:
            return self.outer[expr]

    def count(self, value: Affine, kind: ir.Type) -> ir.Value:
        value = value.through(self.moved)
        own = value.along(self.steps)
        if not (around := value.plus(own, -1)).terms:
            return super().count(value, kind)
        with self.before:
            start = self.outer.count(around, kind)
        return arith.addi(super().count(own, kind), start) if own.terms else start

    def test(self, value: Affine) -> ir.Value:
        value = value.through(self.moved)
        own = value.along(self.steps)
        if all(factor < 0 for _, factor in own.terms):
            return self.at_least(value.plus(own, -1), own.times(-1))
        rising = Affine(tuple(term for term in own.terms if term[1] > 0))
        return self.at_least(rising, rising.plus(value, -1))

    def needs_a_branch(self, side: Expr) -> bool:
        return side.may_fail

    def _is_invariant(self, expr: Expr) -> bool:
        return not (expr.reads or expr.may_fail) and expr.loops.isdisjoint(self.moved)
