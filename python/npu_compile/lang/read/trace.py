"""The assignments that have been read so far, and the loops and branches around the next one."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import count
from math import prod

from npu_compile.lang.loops import arithmetic
from npu_compile.lang.loops.affine import Affine, Loop, example, is_empty
from npu_compile.lang.loops.assignments import Assignment
from npu_compile.lang.loops.expressions import Buffer, Constant, Expr, Place, Span
from npu_compile.lang.loops.guards import Cases
from npu_compile.lang.types import FLOAT, INT, Scalar, boolean, common
from npu_compile.support.errors import CompileError, Location

MOST_ASSIGNMENTS = 20_000  # Calls and unrolled loops may make so many.


@dataclass(frozen=True)
class Kind:
    """What a variable holds."""

    type: Scalar
    span: Span | None
    slack: int = 0  # Its span allows for so much growth in each step.


@dataclass(eq=False)
class Variable:
    """Its readers take the expression that it was given, for as long as that keeps its value."""

    name: str
    scope: tuple[Loop, ...]
    kind: Kind | None = None
    buffer: Buffer | None = None
    known: Expr | None = None
    given: list[tuple[Expr, int, Location]] = field(default_factory=list)  # Each has its steps.
    loaded: bool = False
    has_value: bool = False


class Trace:
    def __init__(self, kinds: dict[int, Kind], location: Location) -> None:
        """`kinds` has what an earlier reading found out about the carried variables."""
        self.kinds, self.location = kinds, location
        self.assignments: list[Assignment] = []
        self.loops: tuple[Loop, ...] = ()
        self.cases = Cases()
        self.conditions: list[tuple[Variable, bool]] = []  # These say more than `cases.hull`.
        self.carried: list[Variable] = []
        self.known: list[Variable] = []
        self.counters: dict[Loop, Expr] = {}  # These are the source's loop variables.
        self._numbers = count()

    def store(self, target: Place, value: Expr) -> None:
        if len(self.assignments) > MOST_ASSIGNMENTS:
            raise CompileError(f"the kernel comes to more than {MOST_ASSIGNMENTS:,} assignments")
        if self.cases.domains:
            tests = [
                self.read(test) if holds else arithmetic.denied(self.read(test))
                for test, holds in self.conditions
            ]
            condition = arithmetic.all_of(tests) if tests else None
            value = arithmetic.convert(value, target.buffer.element)
            self.assignments.append(
                Assignment(target, value, self.loops, self.cases.hull, condition, self.location)
            )
        for variable in self.known:
            if variable.known and any(p.buffer is target.buffer for p in variable.known.reads):
                variable.known = None
        self.known = [each for each in self.known if each.known and each.known.reads]

    def remember(self, name: str, value: Expr) -> Variable:
        """A variable that is assigned only here."""
        variable = Variable(name, self.loops, Kind(value.type, value.span))
        if value.reads:
            self.assign(variable, value)
        else:
            variable.known, variable.has_value = value, True
        return variable

    def carry(self, name: str) -> Variable:
        """A variable that loops or branches assign."""
        self.carried.append(Variable(name, self.loops, self.kinds.get(len(self.carried))))
        return self.carried[-1]

    def assign(self, variable: Variable, value: Expr) -> None:
        variable.kind = variable.kind or Kind(value.type, value.span)
        if variable.buffer is None:
            variable.buffer = Buffer(variable.name, variable.kind.type, (), variable.scope)
        steps = prod(loop.size for loop in self.loops[len(variable.scope) :])
        variable.given.append((value, steps, self.location))
        variable.has_value = True
        # A value that its type cannot hold calls for another reading, which replaces this one.
        fits = value.type.kind != "f" or variable.kind.type.kind == "f"
        self.known.append(variable)
        variable.known = value
        self.store(Place(variable.buffer), value if fits else arithmetic.constant(0))

    def read(self, variable: Variable) -> Expr:
        if variable.known:
            return variable.known
        assert variable.buffer and variable.kind
        variable.loaded = True
        return arithmetic.load(Place(variable.buffer), variable.kind.span)

    @contextmanager
    def loop(self, name: str, size: int) -> Iterator[Loop]:
        """What is read from memory before a loop is not read again in each of its steps."""
        for variable in self.known:
            if variable.known and variable.known.reads:
                variable.known = None
        self.loops += (Loop(next(self._numbers), name, size),)
        yield self.loops[-1]
        self.loops = self.loops[:-1]

    @contextmanager
    def branch(self, test: Variable, holds: bool = True) -> Iterator[None]:
        outer, conditions, condition = self.cases, self.conditions, self.read(test)
        self.cases = outer.where(condition, holds)
        if self.cases.domains:
            within = Cases((self.cases.hull,))
            if within.where(condition, not holds).domains:
                self.conditions = [*conditions, (test, holds)]
        yield
        self.cases, self.conditions = outer, conditions

    def subscripted(self, part: Place, index: Expr) -> Place:
        """Refuses a subscript that surely leaves the array. One that may is checked in the run."""
        size, name = part.shape[0], part.buffer.name
        if index.type.kind == "f":
            raise CompileError(f"a subscript of '{name}' is a float", remedy="use // or int()")
        if isinstance(index, Constant):
            counts_back = index.type.weak and -size <= index.value < 0
            index = arithmetic.constant(int(index.value) + size * counts_back)
        subscript: Affine | Expr = index
        if (value := arithmetic.linear(index)) is not None:
            beyond = [r for r in (value.negated, value.shifted(-size)) if r.span[1] >= 0]
            outside = [(*domain, row) for domain in self.cases.domains for row in beyond]
            outside = [domain for domain in outside if not is_empty(domain)]
            for step in map(example, outside if self.cases.exact else ()):
                if step is not None:
                    raise self._outside(part, value, step)
            subscript = index if outside else value
        return Place(part.buffer, (*part.subscripts, subscript))

    def _outside(self, part: Place, index: Affine, step: dict[Loop, Affine]) -> CompileError:
        counters = [(n.name, arithmetic.linear(self.counters[n])) for n in step]
        when = ", ".join(
            f"{name} = {value.through(step).offset}"
            for name, value in counters
            if value is not None
        )
        return CompileError(
            f"subscript {len(part.subscripts) + 1} of '{part.buffer.name}' is "
            f"{index.through(step).offset}{f' when {when}' if when else ''}",
            remedy=f"it must be from 0 to {part.shape[0] - 1}",
        )

    def unsettled(self) -> dict[int, Kind]:
        """The carried variables that were given more than their kinds hold, with wider kinds."""
        wider = {n: _wider(each) for n, each in enumerate(self.carried) if each.loaded}
        return {n: kind for n, kind in wider.items() if kind != self.carried[n].kind}

    def check_types(self) -> None:
        for variable in (each for each in self.carried if each.loaded):
            typed = [(v.type, where) for v, _, where in variable.given if not v.type.weak]
            for kind, where in typed:
                if kind != typed[0][0]:
                    message = f"'{variable.name}' gets an {kind} here, and an {typed[0][0]} before"
                    raise CompileError(message, where, "convert one of them, or use two names")
            assert variable.kind is not None
            name, held = variable.name, variable.kind.type
            for value, _, where in variable.given if typed else ():
                if not arithmetic.keeps_its_value(value, held):
                    message = f"'{name}' is {held}, which cannot hold each {value.type} it is given"
                    remedy = f"give it a type that holds all its values, as in {name}: i64 = ..."
                    raise CompileError(message, where, remedy)


def _wider(variable: Variable) -> Kind:
    """An int that grew in one step is taken to grow as much in each. The next reading checks."""
    kind = variable.kind
    assert kind is not None
    types = [kind.type, *(value.type for value, _, _ in variable.given)]
    if typed := [each for each in types if not each.weak]:
        return Kind(reduce(common, types, typed[0]), None)
    if FLOAT in types:
        return Kind(FLOAT, None)
    assert kind.span is not None
    low, high = reduce(arithmetic.hull, (v.span for v, _, _ in variable.given if v.span), kind.span)
    down, up = kind.span[0] - low, high - kind.span[1]
    if max(down, up) <= kind.slack:
        widens = kind.type is boolean and any(each is not boolean for each in types)
        return replace(kind, type=INT) if widens else kind
    steps = sum(steps for value, steps, _ in variable.given if value.reads) or 1
    span = kind.span[0] - down * steps, kind.span[1] + up * steps
    try:
        held = boolean if set(types) == {boolean} else arithmetic.holding(span)
    except CompileError:
        raise unbounded(variable) from None
    return Kind(held, (0, 1) if held is boolean else span, max(down, up))


def unbounded(variable: Variable) -> CompileError:
    return CompileError(
        f"'{variable.name}' is one of Python's ints, and no bound on it is found",
        variable.given[-1][2],
        f"give it a type, as in {variable.name} = i32(0), so that it wraps around",
    )
