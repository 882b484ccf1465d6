"""Reads Python's statements, and inlines the calls of kernels."""

import ast
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from npu_compile.lang import functions
from npu_compile.lang.kernel import Kernel
from npu_compile.lang.loops import arithmetic
from npu_compile.lang.loops.expressions import Buffer, Expr, Place
from npu_compile.lang.plain import Array
from npu_compile.lang.read.bounds import loop_over
from npu_compile.lang.read.calls import Along, Grid, Range, computed, steps_of
from npu_compile.lang.read.expressions import ExpressionReader, is_known, is_number, now, number
from npu_compile.lang.read.flow import RESULT, live_before, live_in_loop, names_in, without_jumps
from npu_compile.lang.read.trace import Trace, Variable
from npu_compile.lang.types import ArrayType, Scalar
from npu_compile.support.errors import CompileError

MOST_UNROLLED = 256
MOST_CALLS = 16  # Kernels call each other no deeper.
_REDUCTIONS = sum, functions.minimum, functions.maximum
_COMPREHENSIONS = ast.GeneratorExp | ast.ListComp
_REFUSED: dict[type, tuple[str, str]] = {
    ast.While: ("a while loop", "use a for loop with enough steps, and an if inside it"),
    ast.Break: ("a break", "keep a flag, and test it in each step"),
    ast.Return: ("a return inside a loop", "keep the result, and return it after the loop"),
}


class Reader(ExpressionReader):
    def __init__(self, kernel: Kernel, trace: Trace, depth: int = 0) -> None:
        super().__init__(kernel, trace)
        self.depth = depth
        self.carried: set[str] = set()  # A loop or a branch around the statement carries these.
        self.live: set[str] = set()  # These may be read after the statement.
        self.naming: tuple[ast.expr | None, str] = None, ""  # A statement's value, and its target.

    def call(self, arguments: dict[str, Any]) -> Any:
        for name, value in arguments.items():
            self._bind(name, self._as_declared(name, value))
        self._block(without_jumps(self.kernel.tree.body, ast.Return), {RESULT})
        if not getattr(result := self.names.get(RESULT), "has_value", True):
            message = f"{self.kernel.name} returns a value on only some of its paths"
            raise CompileError(message, self.kernel.place(self.kernel.tree))
        return self._as_declared("return", self.current(result))

    def _as_declared(self, name: str, value: Any) -> Any:
        kind = self.kernel.types.get(name)
        if isinstance(kind, Scalar):
            return arithmetic.cast(number(value), kind)
        if isinstance(kind, ArrayType):
            value = self.table(value, name) if isinstance(value, Array) else value
            given = (
                ArrayType(value.buffer.element, value.shape) if isinstance(value, Place) else None
            )
            if given != kind:
                what = "the result" if name == "return" else f"'{name}'"
                message = f"{what} of {self.kernel.name} is {kind}, but got {given or 'no array'}"
                raise CompileError(message)
        return value

    def _block(self, body: Sequence[ast.stmt], live: set[str]) -> None:
        lives = [live]
        for node in reversed(body[1:]):
            lives.append(live_before([node], lives[-1]))
        for node, self.live in zip(body, reversed(lives)):
            self.trace.location = self.kernel.place(node)
            with self.at(node):
                if run := getattr(self, f"run_{type(node).__name__}", None):
                    run(node)
                    continue
                first_word = ast.unparse(node).split()[0].rstrip(":")
                what, remedy = _REFUSED.get(type(node), (f"'{first_word}'", ""))
                raise CompileError(f"a kernel cannot have {what}", remedy=remedy)

    def run_Pass(self, node: ast.Pass) -> None:
        pass

    def run_Expr(self, node: ast.Expr) -> None:
        self.naming = node.value, "array"
        self.value(node.value)

    def run_Assert(self, node: ast.Assert) -> None:
        if (holds := self.decided(self.test(node.test))) is not True:
            raise CompileError("only the run could check this" if holds else "this assertion fails")

    def run_Assign(self, node: ast.Assign) -> None:
        first = node.targets[0]
        if isinstance(first, ast.Tuple) and isinstance(node.value, ast.Tuple):
            names = map(_name_of, itertools.chain(first.elts, itertools.repeat(first)))
            held = tuple(map(self._evaluated, node.value.elts, names))
        else:
            held = self._evaluated(node.value, _name_of(first))
        for target in node.targets:
            self._assign(target, held)

    def _evaluated(self, node: ast.expr, name: str) -> Any:
        """The value is kept as it is now, since assignments may change what it reads."""
        self.naming = node, name
        value = self.value(node)
        return self._held(name, value)

    def _held(self, name: str, value: Any) -> Any:
        if type(value) is tuple and not is_known(value):
            return tuple(self._held(name, each) for each in value)
        if isinstance(value, list) and not is_known(value):
            raise CompileError("a list holds only constants", remedy="use zeros(), or a tuple")
        rows = value.arrays if isinstance(value, Along) else (value,)
        if any(index.reads for row in rows if isinstance(row, Place) for index in row.computed):
            remedy = "write all its subscripts where it is used"
            raise CompileError("a row that the data choose cannot have a name", remedy=remedy)
        ranges = value.ranges if isinstance(value, Grid) else (value,)
        if any(isinstance(each, Range) and each.reads_an_array for each in ranges):
            remedy = "name its bounds, and write the range in its loop"
            raise CompileError("a range that the data bound cannot have a name", remedy=remedy)
        return self.trace.remember(name, number(value)) if is_number(value) else value

    def _assign(self, target: ast.expr, held: Any) -> None:
        if isinstance(target, ast.Name):
            self._bind(target.id, held)
        elif isinstance(target, ast.Tuple | ast.List):
            parts = now(tuple, held) if is_known(held) and not isinstance(held, Variable) else held
            if not isinstance(parts, tuple) or len(parts) != len(target.elts):
                raise CompileError(f"this does not unpack into {len(target.elts)} values")
            for each, part in zip(target.elts, parts, strict=True):
                self._assign(each, part)
        else:
            place = self._target(target)
            self.trace.store(place, number(self.current(held)))

    def _bind(self, name: str, value: Any) -> None:
        if name not in self.carried:
            self.names[name] = self._held(name, value)
        elif is_number(value := self.current(value)):
            self.trace.assign(self.names[name], number(value))
        else:
            remedy = "copy the elements into one array, or choose between numbers"
            raise CompileError("only a number can be chosen while the kernel runs", remedy=remedy)

    def _target(self, node: ast.expr) -> Place:
        with self.at(node):
            owner = self.value(node.value) if isinstance(node, ast.Subscript) else None
            if not isinstance(owner, Place) or owner.buffer.data is not None:
                remedy = "a kernel writes its arguments, and arrays from zeros() and full()"
                raise CompileError(f"cannot assign to '{ast.unparse(node)}'", remedy=remedy)
            place = self.indexed(owner, self.value(node.slice))  # type: ignore[attr-defined]
            number(self.element(place))
            return place

    def run_AugAssign(self, node: ast.AugAssign) -> None:
        self.naming = None, ""
        if isinstance(node.target, ast.Name):
            old = self.read_Name(node.target)
            self._bind(node.target.id, self.binary(node.op, old, self.value(node.value)))
        else:
            place = self._target(node.target)
            self.trace.store(
                place, self.binary(node.op, self.element(place), self.value(node.value))
            )

    @contextmanager
    def _carrying(self, assigned: set[str], live: set[str]) -> Iterator[list[Variable]]:
        """Gives a variable of its own to each name that is assigned inside and read later."""
        outer = self.carried
        for name in sorted(assigned & live - outer):
            old, self.names[name] = self.names.get(name), self.trace.carry(name.strip("<>"))
            if isinstance(old, Variable) and old.has_value:
                self.trace.assign(self.names[name], self.trace.read(old))
        hidden = {name: self.names.pop(name, None) for name in assigned - live}
        self.carried = outer - assigned | assigned & live
        yield [self.names[name] for name in sorted(assigned & live)]
        for name, old in hidden.items():
            self.names.pop(name, None)
            if name in outer:
                self.names[name] = old
        self.carried = outer

    def run_If(self, node: ast.If) -> None:
        live, self.naming = self.live, (None, "")
        if isinstance(test := self.decided(self.test(node.test)), bool):
            return self._block(node.body if test else node.orelse, live)
        condition, trace = self.trace.remember("if", test), self.trace
        with self._carrying(
            names_in([node], ast.Store), live_before([node], live) | live
        ) as carried:
            before, names, sides = [(v.known, v.has_value) for v in carried], dict(self.names), []
            written = len(trace.assignments)
            for holds, body in ((True, node.body), (False, node.orelse)):
                self.names = dict(names)
                for variable, (known, has_value) in zip(carried, before):
                    variable.has_value = has_value
                    variable.known = known if known and not known.reads else None
                with trace.branch(condition, holds):
                    self._block(body, live)
                sides.append([(v.known, v.has_value) for v in carried])
            changed = {each.target.buffer for each in trace.assignments[written:]}
            for variable, (yes, has_yes), (no, has_no) in zip(carried, *sides):
                variable.has_value, variable.known = has_yes and has_no, None
                merged = arithmetic.choice(test, yes, no) if yes and no else None
                if merged and changed.isdisjoint(place.buffer for place in merged.reads):
                    variable.known = merged
                    trace.known.append(variable)
        return None

    def run_For(self, node: ast.For) -> None:
        if node.orelse:
            raise CompileError("a loop in a kernel cannot have an else")
        self.naming = None, ""
        live, steps = live_in_loop(node, self.live), self.value(node.iter)
        assigned, body = names_in([node], ast.Store), without_jumps(node.body, ast.Continue)
        renames = any(
            not isinstance(self.names[name], Variable) for name in assigned & live & set(self.names)
        )
        if renames or not isinstance(steps, Range | Grid | Along | Place):
            for value in _unrolled(steps):
                self._assign(node.target, value)
                self._block(body, live)
            return
        with self._carrying(assigned, live) as carried, ExitStack() as loops:
            had_values = [variable.has_value for variable in carried]
            outside = self.trace.cases, self.trace.conditions
            value = self._entered(loops, node.target, steps)
            for variable in carried:
                variable.known = None
            self._assign(node.target, value)
            if self.trace.cases.domains:
                self._block(body, live)
            never_empty = outside == (self.trace.cases, self.trace.conditions)
            for variable, had_value in zip(carried, had_values):
                variable.known = None
                variable.has_value = had_value or (variable.has_value and never_empty)

    def _entered(self, loops: ExitStack, target: ast.expr, steps: Any) -> Any:
        """Opens the loops, and gives the value of one step."""
        parts = target.elts if isinstance(target, ast.Tuple) else []
        names = itertools.chain(map(_name_of, parts), itertools.repeat(_name_of(target)))
        if isinstance(steps, Range | Grid):
            ranges = steps.ranges if isinstance(steps, Grid) else (steps,)
            ready = [loop_over(self.trace, *each) for each in zip(names, ranges)]
            values = list(map(loops.enter_context, ready))
            return tuple(values) if isinstance(steps, Grid) else values[0]
        arrays = steps.arrays if isinstance(steps, Along) else (steps,)
        length = min(array.shape[0] for array in arrays if array)
        # A row is chosen before the loop, which may change the data that chose it.
        chosen = [index for array in arrays if array for index in array.computed if index.reads]
        held: dict[object, Variable] = {
            index: self.trace.remember("row", index) for index in chosen
        }
        step = loops.enter_context(loop_over(self.trace, next(names), Range(0, length)))

        def element_of(array: Place) -> Any:
            kept = (self.trace.read(held[n]) if n in held else n for n in array.subscripts)
            return self.element(self.indexed(Place(array.buffer, tuple(kept)), step))

        values = [element_of(array) if array else step for array in arrays]
        return tuple(values) if isinstance(steps, Along) else values[0]

    def read_Call(self, node: ast.Call) -> Any:
        whole, name = self.naming
        function = self.value(node.func)
        reduces = any(function is each for each in _REDUCTIONS) and len(node.args) == 1
        if reduces and not node.keywords and isinstance(node.args[0], _COMPREHENSIONS):
            return self._reduced(node, node.args[0], function)
        arguments = self.values(node.args)
        if reduces and not node.keywords and isinstance(arguments[0], Place):
            over = ast.comprehension(ast.Name("<term>", ast.Store()), node.args[0], [], 0)
            terms = ast.GeneratorExp(ast.Name("<term>", ast.Load()), [over])
            return self._reduced(node, terms, function)
        keywords = {each.arg or "**": self.value(each.value) for each in node.keywords}
        if isinstance(function, Kernel):
            return self._inlined(function, arguments, keywords, may_write=node is whole)
        if function is functions.declared:
            kind, value = arguments
            if not isinstance(kind, ArrayType) or isinstance(value, Place):
                return arithmetic.cast(number(value), kind) if isinstance(kind, Scalar) else value
            function = functions.full
        if function is functions.zeros or function is functions.full:
            kind, value = now(lambda kind, value=0: (kind, value), *arguments, **keywords)
            return self._filled(name or "array", functions.array_type(kind), number(value))
        if not keywords and (steps := steps_of(function, arguments)):
            return steps
        if is_known([*arguments, *keywords.values()]):
            return self._constant_call(node, function, arguments, keywords)
        if keywords:
            raise CompileError(f"'{ast.unparse(node.func)}' takes no keywords in a kernel")
        return computed(function, ast.unparse(node.func), arguments)

    def _constant_call(
        self, node: ast.Call, function: Any, arguments: list[Any], keywords: dict[str, Any]
    ) -> Any:
        """Python's function is called while the kernel is read, and not in each step."""

        def call() -> Any:
            return now(function, *map(_as_python, arguments), **keywords)

        result = call()
        if not (self.trace.loops or self.trace.conditions) or function is print:
            return result
        if result is None or (is_number(result) and repr(result) != repr(call())):
            name = ast.unparse(node.func)
            message = f"'{name}' has an effect, which a kernel's loop or branch cannot have"
            remedy = "call it before the kernel, and keep its results in a list"
            raise CompileError(message, remedy=remedy)
        return result

    def _filled(self, name: str, kind: ArrayType, value: Expr) -> Place:
        whole = Place(Buffer(name, kind.element, kind.shape, self.trace.loops))
        held = self.trace.remember(name, value)
        with ExitStack() as loops:
            at = (loops.enter_context(loop_over(self.trace, "", Range(0, n))) for n in kind.shape)
            self.trace.store(self.indexed(whole, tuple(at)), self.trace.read(held))
        return whole

    def _reduced(
        self, call: ast.Call, terms: ast.GeneratorExp | ast.ListComp, function: Any
    ) -> Any:
        """A `min` or `max` starts from an end of the type that the sum of its terms has."""
        total = self._folded(call, terms, 0, lambda old: ast.BinOp(old, ast.Add(), terms.elt))
        if function is sum:
            return total
        kind, is_min = number(total).type, function is functions.minimum
        end = (-math.inf, math.inf)[is_min] if kind.kind == "f" else kind.range[is_min]
        first = end if kind.weak else kind(end)
        return self._folded(
            call, terms, first, lambda old: ast.Call(call.func, [old, terms.elt], [])
        )

    def _folded(
        self,
        call: ast.Call,
        terms: ast.GeneratorExp | ast.ListComp,
        first: Any,
        update: Callable[[ast.expr], ast.expr],
    ) -> Any:
        """Reads a comprehension as the loop that it stands for. Its variables are its own."""
        name = f"<{self.naming[1] or 'sum'}>"
        name += ">" * any(name == each for each in self.names)
        step: ast.stmt = ast.Assign(
            [ast.Name(name, ast.Store())], update(ast.Name(name, ast.Load()))
        )
        for loop in reversed(terms.generators):
            for test in reversed(loop.ifs):
                step = ast.If(test, [step], [])
            step = ast.For(loop.target, loop.iter, [step], [])
        saved = dict(self.names), self.carried, self.live, self.naming, self.trace.location
        self.carried = self.carried - names_in([step], ast.Store)
        self._bind(name, first)
        self._block([ast.fix_missing_locations(ast.copy_location(step, call))], {name})
        total = self.current(self.names[name])
        self.names, self.carried, self.live, self.naming, self.trace.location = saved
        return total

    def _inlined(
        self, kernel: Kernel, arguments: list[Any], keywords: dict[str, Any], may_write: bool
    ) -> Any:
        if self.depth == MOST_CALLS:
            raise CompileError(f"kernels call each other more than {MOST_CALLS} deep")
        given = now(kernel.signature.bind, *arguments, **keywords)
        given.apply_defaults()
        trace = self.trace
        location, before = trace.location, len(trace.assignments)
        result = Reader(kernel, trace, self.depth + 1).call(dict(given.arguments))
        trace.location = location
        written = {each.target.buffer for each in trace.assignments[before:]}
        shared = [v.buffer for v in given.arguments.values() if isinstance(v, Place)]
        if not may_write and not written.isdisjoint(shared):
            message = f"{kernel.name} writes an argument in the middle of an expression"
            raise CompileError(message, remedy="give the call a line of its own")
        return result


def _name_of(target: ast.expr) -> str:
    while isinstance(target, ast.Subscript):
        target = target.value
    return target.id.strip("<>") if isinstance(target, ast.Name) else "value"


def _as_python(value: Any) -> Any:
    if isinstance(value, Grid):
        return itertools.product(*map(_as_python, value.ranges))
    if not isinstance(value, Range):
        return value
    if not is_known((value.start, value.stop)):
        raise CompileError("this needs a range whose bounds are constants")
    return range(value.start, value.stop, value.step)


def _unrolled(steps: Any) -> Iterable[Any]:
    """The steps of a loop over constants, or of one that gives an array's name to another."""
    if isinstance(steps, Expr | Place | Along):
        raise CompileError("this loop must run over a range or over constants")
    values = now(lambda: list(itertools.islice(_as_python(steps), MOST_UNROLLED + 1)))
    if len(values) > MOST_UNROLLED:
        message = f"this loop would have to be unrolled, but has more than {MOST_UNROLLED} steps"
        raise CompileError(message, remedy="loop over a range, and let each array keep its name")
    return [now(lambda value=value: value) for value in values]
