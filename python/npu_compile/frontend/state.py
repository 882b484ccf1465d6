"""Turns an argument and a result of the entry into a global that lasts from call to call."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from torch_mlir import ir
from torch_mlir.dialects import ml_program, tensor

from npu_compile.dialects import marks
from npu_compile.dialects.base import entry_function, error_at, walk
from npu_compile.dialects.constants import constant_attribute
from npu_compile.dialects.elements import Array, Element
from npu_compile.frontend.shapes import argument_names
from npu_compile.support.errors import counted, did_you_mean

Key = int | str  # It is the index or a name of an argument or a result.
Pair = tuple[Key, Key]  # This result of one call is this argument of the next.

_PREFIX = "state."


@dataclass(frozen=True)
class State:
    name: str  # Entry points share the state that has the same name.
    argument: int
    result: int | None  # It is None where the entry point only reads the state.
    first: Array | None = None  # None stands for zeros.


def declare(module: ir.Operation, name: str, kind: ir.Type, first: Array | None) -> str:
    """Adds the global for a state of this tensor type, and returns its symbol."""
    element = Element(str(kind.element_type))
    values = np.zeros(kind.shape, element.dtype) if first is None else first.reshape(kind.shape)
    value = constant_attribute(values, kind.element_type)
    with ir.InsertionPoint.at_block_begin(module.regions[0].blocks[0]):
        ml_program.GlobalOp(
            _PREFIX + name, kind, is_mutable=True, value=value, sym_visibility="private"
        )
    return _PREFIX + name


def load(symbol: str, kind: ir.Type) -> ir.Value:
    return ml_program.GlobalLoadOp(kind, ir.FlatSymbolRefAttr.get(symbol)).result


def store(symbol: str, value: ir.Value) -> None:
    ml_program.GlobalStoreOp(ir.FlatSymbolRefAttr.get(symbol), value)


def spoken(symbol: str) -> str:
    return symbol.removeprefix(_PREFIX)


def bind(module: ir.Module, states: Sequence[State]) -> None:
    """Takes the states' arguments and results out of the entry's signature."""
    if not states:
        return
    entry = entry_function(module)
    block, name = entry.regions[0].blocks[0], entry.attributes["sym_name"].value
    if any(call.attributes["callee"].value == name for call in walk(module, "func.call")):
        remedy = "let the entry call another function that does the work"
        raise error_at(entry, "an entry that is called has no place for state", remedy)
    returns, gone = walk(entry, "func.return"), {state.result for state in states}
    for state in states:
        argument = block.arguments[state.argument]
        scalar = not isinstance(argument.type, ir.RankedTensorType)
        kind = ir.RankedTensorType.get([], argument.type) if scalar else argument.type
        with argument.location, ir.InsertionPoint.at_block_begin(block):
            symbol = declare(module.operation, state.name, kind, state.first)
            value = load(symbol, kind)
            argument.replace_all_uses_with(tensor.extract(value, []) if scalar else value)
        for end in returns if state.result is not None else ():
            with argument.location, ir.InsertionPoint(end):
                value = end.operands[state.result]
                store(symbol, tensor.from_elements(kind, [value]) if scalar else value)
    for end in returns:
        kept = [value for number, value in enumerate(end.operands) if number not in gone]
        ir.Operation.create("func.return", [], kept, loc=end.location, ip=ir.InsertionPoint(end))
        end.erase()
    taken = {state.argument for state in states}
    for number in sorted(taken, reverse=True):
        block.erase_argument(number)
    results = [kind for number, kind in enumerate(entry.opview.type.results) if number not in gone]
    kind = ir.FunctionType.get(list(block.arguments.types), results)
    entry.attributes["function_type"] = ir.TypeAttr.get(kind)
    for key, dropped in (("arg_attrs", taken), ("res_attrs", gone), (marks.RESULT_NAMES, gone)):
        if key in entry.attributes:
            left = [each for n, each in enumerate(entry.attributes[key]) if n not in dropped]
            entry.attributes[key] = ir.ArrayAttr.get(left)


class Ports:
    """Finds the arguments and the results that --state names."""

    def __init__(self, module: ir.Module) -> None:
        self.entry = entry = entry_function(module)
        self.arguments = list(entry.regions[0].blocks[0].arguments)
        self.results = list(entry.opview.type.results)
        named = marks.RESULT_NAMES in entry.attributes
        given = [[each.value] for each in entry.attributes[marks.RESULT_NAMES]] if named else []
        self.names = {
            "argument": [argument_names(argument) for argument in self.arguments],
            "result": given or [[] for _ in self.results],
        }

    def find(self, role: str, key: Key) -> int | None:
        wanted = key.removeprefix("%") if isinstance(key, str) else key
        return next((n for n, known in enumerate(self.names[role]) if wanted in (n, *known)), None)

    def has(self, pair: Pair) -> bool:
        return None not in (self.find("result", pair[0]), self.find("argument", pair[1]))

    def need(self, role: str, key: Key) -> int:
        if (number := self.find(role, key)) is not None:
            return number
        names = self.names[role]
        listed = ", ".join(" or ".join([str(n), *known[:1]]) for n, known in enumerate(names))
        remedy = did_you_mean(str(key), [name for known in names for name in known])
        remedy = remedy or f"it has {counted(len(names), role)}{': ' * bool(names)}{listed}"
        raise error_at(self.entry, f"--state names the {role} '{key}', which is not there", remedy)

    def name(self, argument: int) -> str:
        return (*self.names["argument"][argument], f"argument{argument}")[0]

    def states(self, pairs: Sequence[Pair]) -> list[State]:
        found: dict[int, int] = {}
        for keys in pairs:
            if not self.has(keys) and self.has((keys[1], keys[0])):
                message = "--state takes the result first, and then the argument"
                raise error_at(self.entry, message, f"did you mean {keys[1]}={keys[0]}?")
            result, argument = self.need("result", keys[0]), self.need("argument", keys[1])
            given, kind = self.results[result], self.arguments[argument].type
            if found.setdefault(argument, result) != result:
                message = f"--state gives the argument '{keys[1]}' two results"
                raise error_at(self.entry, message, "keep one of them")
            if given != kind:
                message = f"the result '{keys[0]}' is {given}, so it cannot be the next call's"
                remedy = "state keeps its size: give a cache a fixed length, and write into it"
                raise error_at(
                    self.entry, f"{message} argument '{keys[1]}', which is {kind}", remedy
                )
            self.check_type(argument)
        return [State(self.name(argument), argument, result) for argument, result in found.items()]

    def check_type(self, argument: int) -> None:
        kind = self.arguments[argument].type
        plain = isinstance(kind, ir.RankedTensorType) and kind.encoding is None
        if not Element(str(kind.element_type if plain else kind)).supported:
            remedy = "use a tensor or a scalar; for a memref, use a memref.global"
            raise error_at(self.entry, f"--state cannot keep a {kind}", remedy)


def forget_result_names(module: ir.Module) -> None:
    entry = entry_function(module)
    if marks.RESULT_NAMES in entry.attributes:
        del entry.attributes[marks.RESULT_NAMES]
