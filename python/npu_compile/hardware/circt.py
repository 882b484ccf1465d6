"""CIRCT's Python API under one name, and small builders over it. Every port is a plain integer."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from types import MappingProxyType, ModuleType

if sys.version_info >= (3, 13):
    import circt as library
    from circt import ir, passmanager
    from circt.dialects import comb, hw, seq
else:  # The `circt` wheel needs Python 3.13, and PyCDE carries the same library.
    from pycde import circt as library
    from pycde.circt import ir, passmanager
    from pycde.circt.dialects import comb, hw, seq

__all__ = ["comb", "hw", "ir", "library", "passmanager", "seq"]

WHEEL = library.__name__.partition(".")[0]

# The bindings search the disk for this module whenever they meet a type, and it may not exist.
_BUILTIN = f"{library.__name__}.dialects.builtin"
if find_spec(_BUILTIN) is None:
    sys.modules[_BUILTIN] = ModuleType(_BUILTIN)

# Yosys's own reader rejects `automatic` variables, and locations would name the user's folders.
LOWERING_OPTIONS = (
    "disallowLocalVariables,locationInfoStyle=none,omitVersionComment,emittedLineLength=100,"
    "wireSpillingHeuristic=spillLargeTermsWithNamehints,wireSpillingNamehintTermLimit=12"
)


@contextmanager
def design() -> Iterator[ir.Module]:
    """A fresh CIRCT context and an empty design, in which modules are then built."""
    with ir.Context() as context, ir.Location.unknown():
        library.register_dialects(context)
        context.enable_multithreading(False)
        top = ir.Module.create()
        top.operation.attributes["circt.loweringOptions"] = ir.StringAttr.get(LOWERING_OPTIONS)
        with ir.InsertionPoint(top.body):
            yield top


class Module:
    """An `hw.module` under construction. Indexing gives an input port."""

    def __init__(self, name: str, inputs: Mapping[str, int]) -> None:
        self.op = hw.HWModuleOp(name, _ports(inputs), [])
        self.block = self.op.add_entry_block()
        self._inputs = dict(zip(inputs, self.block.arguments, strict=True))

    def __getitem__(self, port: str) -> ir.Value:
        return self._inputs[port]

    def outputs(self, values: Mapping[str, ir.Value]) -> None:
        """Ends the module with these output ports."""
        sides = [
            (self._inputs, hw.ModulePortDirection.INPUT),
            (values, hw.ModulePortDirection.OUTPUT),
        ]
        ports = [
            hw.ModulePort(ir.StringAttr.get(name), value.type, direction)
            for side, direction in sides
            for name, value in side.items()
        ]
        self.op.attributes["module_type"] = ir.TypeAttr.get(hw.ModuleType.get(ports))
        with ir.InsertionPoint(hw.OutputOp(list(values.values()))):
            _acknowledge_unused(self.block)


@contextmanager
def module(name: str, inputs: Mapping[str, int]) -> Iterator[Module]:
    made = Module(name, inputs)
    with ir.InsertionPoint(made.block):
        yield made


def extern(
    name: str,
    inputs: Mapping[str, int],
    outputs: Mapping[str, int],
    parameters: Sequence[str] = (),
) -> ir.OpView:
    """Declares a handwritten module."""
    declared = [hw.ParamDeclAttr.get_nodefault(each, integer(32)) for each in parameters]
    return hw.HWModuleExternOp(
        name,
        _ports(inputs),
        _ports(outputs),
        parameters=declared,
        attributes={"verilogName": ir.StringAttr.get(name)},
    )


def instance(
    target: ir.OpView,
    name: str,
    inputs: Mapping[str, ir.Value],
    parameters: Mapping[str, int] = MappingProxyType({}),
) -> dict[str, ir.Value]:
    signature = target.type
    values = [
        hw.ParamDeclAttr.get(p.name, integer(32), _integer_attribute(32, parameters[p.name]))
        for p in target.parameters
    ]
    op = hw.InstanceOp(
        signature.output_types,
        name,
        target.name.value,
        [inputs[port] for port in signature.input_names],
        signature.input_names,
        signature.output_names,
        ir.ArrayAttr.get(values),
    )
    return dict(zip(signature.output_names, op.results, strict=True))


class Backedge:
    """A value that is used before it is made."""

    def __init__(self, bits: int) -> None:
        self.value = ir.Operation.create(
            "builtin.unrealized_conversion_cast", [integer(bits)]
        ).result

    def drive(self, value: ir.Value) -> None:
        placeholder, self.value = self.value, value
        placeholder.replace_all_uses_with(value)
        placeholder.owner.erase()


def integer(bits: int) -> ir.Type:
    return ir.IntegerType.get_signless(bits)


def width(value: ir.Value) -> int:
    return int(value.type.width)


def constant(bits: int, value: int) -> ir.Value:
    return hw.ConstantOp(_integer_attribute(bits, value)).result


def extract(value: ir.Value, low: int, bits: int) -> ir.Value:
    if (low, bits) == (0, width(value)):
        return value
    return comb.ExtractOp(integer(bits), value, low).result


def concat(parts: Sequence[ir.Value]) -> ir.Value:
    """Joins `parts`, of which the first is the least significant."""
    return parts[0] if len(parts) == 1 else comb.ConcatOp(list(reversed(parts))).result


def zero_extend(value: ir.Value, bits: int) -> ir.Value:
    """Fills `value` with zeros, or cuts it, to a width of `bits`."""
    if bits <= width(value):
        return extract(value, 0, bits)
    return concat([value, constant(bits - width(value), 0)])


def mux(condition: ir.Value, if_true: ir.Value, if_false: ir.Value) -> ir.Value:
    return comb.MuxOp(condition, if_true, if_false).result


def register(
    value: ir.Value, clock: ir.Value, enable: ir.Value | None = None, name: str = ""
) -> ir.Value:
    """A flip-flop with no reset."""
    edge = seq.ToClockOp(clock).result
    if enable is None:
        return seq.CompRegOp(value.type, value, edge, name=name).result
    return seq.CompRegClockEnabledOp(value.type, value, edge, enable, name=name).result


def named(value: ir.Value, hint: str) -> ir.Value:
    """Suggests a name for the wire that carries `value`. A port keeps its own."""
    if not isinstance(value.owner, ir.Block):
        value.owner.attributes["sv.namehint"] = ir.StringAttr.get(hint)
    return value


def _integer_attribute(bits: int, value: int) -> ir.Attribute:
    # Parsing is the only way to an attribute of more than 64 bits.
    return ir.Attribute.parse(f"{value % (1 << bits)} : i{bits}")


def _ports(widths: Mapping[str, int]) -> list[tuple[str, ir.Type]]:
    return [(name, integer(bits)) for name, bits in widths.items()]


def _acknowledge_unused(block: ir.Block) -> None:
    """Gathers the bits that nothing reads in a wire named `unused`, as linters expect."""
    values = [*block.arguments, *(result for op in block.operations for result in op.results)]
    parts = [
        extract(value, low, bits)
        for value in values
        if isinstance(value.type, ir.IntegerType)
        for low, bits in _unread_runs(value)
    ]
    if parts:
        symbol = hw.InnerSymAttr.get(ir.StringAttr.get("unused"))
        hw.WireOp(concat(parts), name="unused", inner_sym=symbol)


def _unread_runs(value: ir.Value) -> Iterator[tuple[int, int]]:
    unread = (1 << width(value)) - 1
    for use in value.uses:
        user = use.owner.operation
        if user.name != "comb.extract":
            return
        unread &= ~((1 << width(user.result)) - 1 << user.attributes["lowBit"].value)
    while unread:
        lowest = unread & -unread
        run = unread & ~(unread + lowest)
        yield lowest.bit_length() - 1, run.bit_count()
        unread ^= run
