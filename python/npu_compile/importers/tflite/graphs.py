"""Lowers a graph operator by operator, and follows its control flow and its variables."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from math import prod

import numpy as np
from torch_mlir import ir
from torch_mlir.dialects import scf, tensor

from npu_compile.dialects.elements import Array
from npu_compile.importers.lower.scalars import UnsupportedError
from npu_compile.importers.lower.tensors import Tensor
from npu_compile.importers.network import first_line
from npu_compile.importers.tflite.function import Named, location
from npu_compile.importers.tflite.model import ModelFile, Operand, Operator, Subgraph
from npu_compile.importers.tflite.operators import lower_operator
from npu_compile.importers.tflite.operators.values import Value
from npu_compile.importers.tflite.variables import Globals, Shapes, Variable
from npu_compile.support import limits
from npu_compile.support.errors import CompileError, Location

# A lowering raises these when a file gives an operator the wrong number or shapes of operands.
_MISFITS = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError, ir.MLIRError)


@dataclass(frozen=True, eq=False)
class Call:
    """An operator as it was lowered. The check repeats it."""

    operator: Operator
    operands: Sequence[Value | None]
    results: Sequence[Tensor]


class Walk:
    """`variables` holds the current value of the state that this call has written."""

    def __init__(
        self, model: ModelFile, filename: str, resized: bool, shapes: Shapes | None = None
    ) -> None:
        """`shapes` are those of the variable tensors. Without them, each is read as a constant."""
        self.model, self.filename, self._shapes = model, filename, shapes
        self.resized = resized  # The shapes that the file gives its layers no longer hold.
        self.calls: list[Call] = []
        self.variables: dict[Variable, Tensor] = {}
        self._resources: list[str] = []  # A handle is a place in this list.
        self._running: list[Subgraph] = []

    def results(self, graph: Subgraph, arguments: Sequence[Tensor]) -> list[Named]:
        names = {x: op.name for op in graph.operators for x in op.outputs}
        number = next(n for n, each in enumerate(self.model.graphs) if each is graph)
        self._globals = Globals(f"graph{number}", self._shapes or {})
        try:
            results = self._graph(graph, arguments)
            if self._shapes is not None:
                self._globals.store(self.variables)
        except UnsupportedError as why:
            raise CompileError(f"cannot import the model: {why}", Location(self.filename)) from None
        return [(names.get(x, x.name), result) for x, result in zip(graph.outputs, results)]

    def blamed(self, error: CompileError) -> CompileError:
        name = error.location.layer if error.location else ""
        operators = (op for graph in self.model.graphs for op in graph.operators)
        guilty = next((op for op in operators if op.name == name), None)
        why = f"its operands do not fit it ({error.message})"
        return guilty.refusal(self.filename, why) if guilty else error

    def _graph(self, graph: Subgraph, arguments: Sequence[Tensor]) -> list[Tensor]:
        if any(graph is each for each in self._running):
            raise UnsupportedError("its graph calls itself")
        self._running.append(graph)
        known = dict(zip(graph.inputs, arguments, strict=True))
        for op in graph.operators:
            with self._lowering(op):
                operands = [
                    Value.declared(self._read(x, known), x) if x else None for x in op.inputs
                ]
                known |= zip(op.outputs, self._operator(op, operands), strict=True)
        self._running.pop()
        return [self._read(x, known) for x in graph.outputs]

    @contextmanager
    def _lowering(self, op: Operator) -> Iterator[None]:
        try:
            with location(self.filename, op.name), np.errstate(all="ignore"):
                yield
        except UnsupportedError as why:
            raise op.refusal(self.filename, str(why)) from None
        except _MISFITS as misfit:
            why_not = f"its operands do not fit it ({first_line(misfit)})"
            raise op.refusal(self.filename, why_not) from misfit

    def _read(self, operand: Operand, known: dict[Operand, Tensor]) -> Tensor:
        if operand in known:
            return known[operand]
        if operand.is_variable:
            return self._value(operand, operand)
        return known.setdefault(operand, Tensor.constant(operand.values()))

    def _operator(self, op: Operator, operands: list[Value | None]) -> Sequence[Tensor]:
        if not op.is_custom and op.kind in _SPECIAL:
            return _SPECIAL[op.kind](self, op, *operands)
        made = lower_operator(op, operands)
        states = [x for x in op.inputs if x and x.is_variable]
        self.variables.update(zip(states, made[len(op.outputs) :]))
        results = [self._as_declared(x, declared) for x, declared in zip(made, op.outputs)]
        # The check runs each layer as in a first call.
        first = [
            Value.declared(Tensor.constant(_cleared(x.operand)), x.operand)
            if x and x.operand.is_variable
            else x
            for x in operands
        ]
        self.calls.append(Call(op, first, results))
        return results

    def _as_declared(self, x: Tensor, declared: Operand) -> Tensor:
        limits.ELEMENTS.check(x.size, Location(self.filename, layer=declared.name))
        if x.dtype != declared.dtype:
            raise UnsupportedError(f"it gives {x.dtype}, but the file says {declared.type}")
        if self.resized or -1 in declared.shape:
            return x
        if x.size != prod(declared.shape):
            if not declared.shape:  # An exporter writes no shape where it knows none.
                return x
            shapes = f"{list(x.shape)}, but the file says {list(declared.shape)}"
            raise UnsupportedError(f"it gives the shape {shapes}")
        return x.reshaped(declared.shape)

    def _value(self, variable: Variable, declared: Operand) -> Tensor:
        first = Tensor.constant(_cleared(declared))
        if self._shapes is None and isinstance(variable, Operand):
            return self.variables.get(variable) or first
        return self.variables.get(variable) or self._globals.load(variable, first)

    def _call_once(self, op: Operator) -> Sequence[Tensor]:
        """What its graph assigns is what the variables hold before the first call."""
        before, self.variables = self.variables, {}
        self._graph(self.model.graphs[op.options["InitSubgraphIndex"]], [])
        self.variables = {v: self._globals.load(v, x) for v, x in self.variables.items()} | before
        return []

    def _handle(self, op: Operator) -> Sequence[Tensor]:
        names = (op.options[key] or b"" for key in ("Container", "SharedName"))
        name = "/".join(each.decode(errors="backslashreplace") for each in names)
        self._resources += [name] * (name not in self._resources)
        return [Tensor.constant(self._resources.index(name), np.int32)]

    def _read_variable(self, op: Operator, handle: Value) -> Sequence[Tensor]:
        return [self._value(self._resources[handle.array.item()], op.output)]

    def _assign_variable(self, _: Operator, handle: Value, x: Value) -> Sequence[Tensor]:
        self.variables[self._resources[handle.array.item()]] = x
        return []

    def _if(self, op: Operator, condition: Value, *arguments: Value) -> Sequence[Tensor]:
        branches = [self.model.graphs[op.options[f"{b}SubgraphIndex"]] for b in ("Then", "Else")]
        if condition.is_constant:
            return self._graph(branches[not condition.array.item()], arguments)
        holds, state = _truth(condition), list(self.variables.values())
        # The branches are built first, since only they know the types of the results.
        draft = ir.Operation.create("scf.if", operands=[holds], regions=2)
        for graph, region in zip(branches, draft.regions):
            with ir.InsertionPoint(region.blocks.append()):
                results = self._with_state(graph, arguments, state)
                ending = scf.YieldOp([x.stored() for x in results])
        types = [value.type for value in ending.operands]
        choice = ir.Operation.create("scf.if", types, [holds], regions=2)
        for old, new in zip(draft.regions, choice.regions):
            old.blocks[0].append_to(new)
        draft.erase()
        return self._without_state(_like(choice.results, results))

    def _while(self, op: Operator, *arguments: Value) -> Sequence[Tensor]:
        test, body = (self.model.graphs[op.options[f"{g}SubgraphIndex"]] for g in ("Cond", "Body"))
        # What the body only passes on is not carried, so constants and handles stay known.
        moving = [n for n, (a, b) in enumerate(zip(body.inputs, body.outputs)) if a is not b]
        first = [*(arguments[n] for n in moving), *self.variables.values()]
        values = [x.stored() for x in first]
        types = [value.type for value in values]

        def split(carried: Sequence[ir.Value]) -> tuple[list[Tensor], list[Tensor]]:
            tensors = _like(carried, first)
            changed = dict(zip(moving, tensors))
            return [changed.get(n, x) for n, x in enumerate(arguments)], tensors[len(moving) :]

        loop = scf.WhileOp(types, values)
        with ir.InsertionPoint(block := loop.before.blocks.append(*types)):
            holds, *state = self._with_state(test, *split(block.arguments))
            kept = [*list(block.arguments)[: len(moving)], *(x.stored() for x in state)]
            scf.ConditionOp(_truth(holds), kept)
        with ir.InsertionPoint(block := loop.after.blocks.append(*types)):
            results = self._with_state(body, *split(block.arguments))
            following = [*(results[n] for n in moving), *results[len(arguments) :]]
            scf.YieldOp([x.stored() for x in following])
        last, state = split(loop.results)
        return self._without_state([*last, *state])

    def _with_state(
        self, graph: Subgraph, arguments: Sequence[Tensor], state: Sequence[Tensor]
    ) -> list[Tensor]:
        """Lowers a graph inside a region. The variables' new values follow its results."""
        self.variables = dict(zip(self.variables, state, strict=True))
        results = self._graph(graph, arguments)
        if len(self.variables) != len(state):
            raise UnsupportedError("a variable gets its first value inside it")
        return [*results, *self.variables.values()]

    def _without_state(self, results: Sequence[Tensor]) -> Sequence[Tensor]:
        count = len(results) - len(self.variables)
        self.variables = dict(zip(self.variables, results[count:]))
        return results[:count]


_SPECIAL: dict[str, Callable[..., Sequence[Tensor]]] = {
    "CALL_ONCE": Walk._call_once,
    "VAR_HANDLE": Walk._handle,
    "READ_VARIABLE": Walk._read_variable,
    "ASSIGN_VARIABLE": Walk._assign_variable,
    "IF": Walk._if,
    "WHILE": Walk._while,
}


def _cleared(variable: Operand) -> Array:
    """Only an int8 variable tensor starts at its zero point."""
    first = variable.zero if variable.is_variable and variable.type == "int8" else 0
    return np.full(variable.default_shape, first, variable.dtype)


def _truth(condition: Tensor) -> ir.Value:
    return tensor.extract(condition.reshaped([]).stored(), [])


def _like(values: Sequence[ir.Value], models: Sequence[Tensor]) -> list[Tensor]:
    return [Tensor.of(value, model.dtype) for value, model in zip(values, models, strict=True)]
