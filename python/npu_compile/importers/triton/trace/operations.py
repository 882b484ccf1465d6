"""What each of TTIR's operations does to traced values, but for those that steer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from torch_mlir import ir

from npu_compile.dialects.base import is_used
from npu_compile.dialects.constants import constant_array
from npu_compile.dialects.elements import Element
from npu_compile.importers.triton.graph.arithmetic import dtype_of
from npu_compile.importers.triton.graph.nodes import (
    Known,
    Node,
    apply,
    both,
    constant,
    known,
    resized,
    retyped,
    select,
)
from npu_compile.importers.triton.graph.tables import Axis, Table, coordinates, lanes, mapped
from npu_compile.importers.triton.trace import blocks, libdevice
from npu_compile.importers.triton.trace.context import Context, refusal
from npu_compile.importers.triton.trace.memory import Place, Update
from npu_compile.importers.triton.trace.pointers import Pointer, Value, chosen, moved_value
from npu_compile.kernel.operations import PREDICATES

_ATOMICS = (None, "andi", "ori", "xori", "addi", "addf", "maxsi", "minsi", "maxui", "minui", None)
_DIVISIONS = ("arith.divsi", "arith.divui", "arith.remsi", "arith.remui")
_NEAREST_EVEN = 1  # Triton numbers its rounding modes so.


def shape_of(value: ir.Value) -> list[int]:
    return list(value.type.shape) if isinstance(value.type, ir.RankedTensorType) else []


def element_of(value: ir.Value) -> str:
    """A pointer's type is spelt as "*f32"."""
    kind = value.type.element_type if isinstance(value.type, ir.RankedTensorType) else value.type
    name = str(kind).replace("!tt.ptr<", "*").rstrip(">")
    if not Element(name.lstrip("*")).supported:
        remedy = "use integers, float16, bfloat16, float32 or float64"
        raise refusal(f"the type {name.lstrip('*')} is not supported", remedy)
    return name


@dataclass(frozen=True)
class Call:
    """One operation with its traced operands."""

    op: ir.Operation
    operands: Sequence[Any]
    context: Context
    region: Callable[[Sequence[Any]], list[Any]]  # It traces the operation's body.

    def __getitem__(self, name: str) -> Any:
        """An attribute's value."""
        return self.op.attributes[name].value

    @property
    def kind(self) -> str:
        return element_of(self.op.results[0])

    @property
    def given(self) -> list[Axis]:
        return lanes(shape_of(self.op.operands[0]))

    @property
    def made(self) -> list[Axis]:
        return lanes(shape_of(self.op.results[0]))

    def moved(self, places: Sequence[Table], number: int = 0) -> Value:
        """An operand, with these coordinates in its dimensions."""
        axes = lanes(shape_of(self.op.operands[number]))
        return moved_value(self.operands[number], dict(zip(axes, places, strict=True)))

    def places(self, mask: Node | None) -> list[tuple[Node, Place]]:
        pointer: Pointer = self.operands[0]
        size = Element(element_of(self.op.operands[0])[1:]).bytes
        for buffer in pointer.targets:
            if Element(buffer.type).bytes != size:
                remedy = "pass a view of the array that has this type"
                raise refusal(
                    f"this pointer's elements are not the size of '{buffer.name}'s", remedy
                )
        return [
            (
                here,
                Place(self.context, buffer, pointer.offset, both(mask or both(), here), self.given),
            )
            for buffer, here in pointer.targets.items()
        ]


def scalar(call: Call) -> Value:
    """Any operation of arith or math."""
    name, operands = call.op.name, list(call.operands)
    if name in PREDICATES:
        name = f"{name} {PREDICATES[name][call['predicate']]}"
    if name in _DIVISIONS:  # A lane that is switched off may divide by zero.
        zero, one = (constant(n, call.kind) for n in (0, 1))
        operands[1] = select(apply("cmpi eq", operands[1], zero), one, operands[1])
    return apply(name, *operands, kind=call.kind)


def _constant(call: Call) -> Value:
    value = call.op.attributes["value"]
    if not call.made:
        return constant(value.value, call.kind)
    return Known(call.kind, Table.of(constant_array(value).astype(dtype_of(call.kind)), call.made))


def _poison(call: Call) -> Value:
    return Pointer({}, constant(0)) if call.kind[0] == "*" else constant(0, call.kind)


def _counting(axes: Sequence[Axis]) -> list[Table]:
    return [Table.counting(axis) for axis in axes]


def _expanded(call: Call) -> Value:
    return call.moved(_counting([a for n, a in enumerate(call.made) if n != call["axis"]]))


def _transposed(call: Call) -> Value:
    order = list(call.op.attributes["order"])
    return call.moved(_counting([call.made[order.index(n)] for n in range(len(order))]))


def _reshaped(call: Call) -> Value:
    return call.moved(list(coordinates(Table.counting(*call.made), call.given).values()))


def _joined(call: Call) -> Value:
    is_second = known(mapped(lambda place: place == 1, Table.counting(call.made[-1])))
    return chosen(is_second, call.operands[1], call.operands[0])


def _concatenated(call: Call) -> Value:
    place, size = Table.counting(call.made[0]), call.given[0].size
    rest = _counting(call.made[1:])
    a, b = (call.moved([mapped(lambda at: at % size, place), *rest], n) for n in (0, 1))
    return chosen(known(mapped(lambda at: at < size, place)), a, b)


def _advanced(call: Call) -> Value:
    pointer, step = call.operands
    step = apply("extui", step, kind="i32") if step.type == "i1" else resized(step, "i32")
    return Pointer(pointer.targets, apply("addi", pointer.offset, step))


def _bitcast(call: Call) -> Value:
    (value,) = call.operands
    return value if isinstance(value, Pointer) else retyped(value, call.kind)


def _converted(call: Call) -> Value:
    (value,), kind = call.operands, call.kind
    nearest = resized(value, kind)
    if "rounding" not in call.op.attributes or call["rounding"] == _NEAREST_EVEN:
        return nearest
    bits = f"i{Element(kind).bits}"
    grew = apply(
        "cmpf ogt", *(apply("math.absf", x) for x in (resized(nearest, value.type), value))
    )
    return select(
        grew, retyped(apply("subi", retyped(nearest, bits), constant(1, bits)), kind), nearest
    )


def _clamped(call: Call) -> Value:
    x, low, high = call.operands
    most, least = ("maximumf", "minimumf") if call["propagateNan"] else ("maxnumf", "minnumf")
    return apply(least, apply(most, x, low), high)


def _load(call: Call) -> Value:
    _, mask, other = (*call.operands, None, None)[:3]
    value = other or constant(0, call.kind)
    places = call.places(mask)
    for here, place in places:
        value = select(here, place.load(other or constant(0, call.kind)), value)
    return value


def _store(call: Call) -> list[Value]:
    _, value, mask = [*call.operands, both()][:3]
    for _, place in call.places(mask):
        place.store(value)
    return []


def _atomic(call: Call) -> Value:
    _, value, mask = [*call.operands, both()][:3]
    op = _ATOMICS[call["atomic_rmw_op"]]
    if is_used(call.op.result):
        return _exchanged(call, mask, partial(apply, op) if op else lambda _, new: new, [value])
    for _, place in call.places(mask):
        if op:
            place.accumulate(f"arith.{op}", value)
        else:
            place.store(value)
    return constant(0, call.kind)


def _compare_and_swap(call: Call) -> Value:
    bits = f"i{Element(call.kind).bits}"

    def update(old: Node, expected: Node, new: Node) -> Node:
        return select(apply("cmpi eq", retyped(old, bits), retyped(expected, bits)), new, old)

    return _exchanged(call, None, update, call.operands[1:])


def _exchanged(call: Call, mask: Node | None, update: Update, operands: Sequence[Node]) -> Value:
    value: Node = constant(0, call.kind)
    for _, place in call.places(mask):
        value = select(place.mask, place.exchange(update, operands), value)
    return value


def _mapped(call: Call) -> list[Value]:
    if call["pack"] != 1:
        raise refusal("map_elementwise is supported only with pack=1")
    return call.region(call.operands)


def _dot(call: Call) -> Value:
    a, b, first = call.operands
    return blocks.dot(a, b, first, shape_of(call.op.result), call.given[-1].size)


def _histogram(call: Call) -> Value:
    values, mask = (*call.operands, both())[:2]
    return blocks.histogram(values, mask, call.given[0].size, call.made[0].size)


def _gather(call: Call) -> Value:
    source, indices = call.operands
    shape = shape_of(call.op.operands[0])
    return blocks.gathered(call.context, source, shape, indices, call["axis"])


OPERATIONS: dict[str, Callable[[Call], Value | Sequence[Value]]] = {
    "arith.constant": _constant,
    "arith.select": lambda call: chosen(*call.operands),
    "ub.poison": _poison,
    "tt.make_range": lambda call: known(Table.counting(*call.made) + call["start"]),
    **dict.fromkeys(("tt.splat", "tt.unsplat", "tt.broadcast"), lambda call: call.operands[0]),
    "tt.expand_dims": _expanded,
    "tt.trans": _transposed,
    "tt.reshape": _reshaped,
    "tt.join": _joined,
    "tt.split": lambda call: [call.moved([*_counting(call.made), Table.of(n)]) for n in (0, 1)],
    "tt.cat": _concatenated,
    "tt.addptr": _advanced,
    "tt.bitcast": _bitcast,
    "tt.fp_to_fp": _converted,
    "tt.clampf": _clamped,
    "tt.precise_sqrt": lambda call: apply("math.sqrt", *call.operands),
    "tt.precise_divf": lambda call: apply("divf", *call.operands),
    "tt.mulhiui": lambda call: libdevice.high_half(*call.operands),
    "tt.extern_elementwise": lambda call: libdevice.call(call["symbol"], call.operands, call.kind),
    "tt.map_elementwise": _mapped,
    "tt.load": _load,
    "tt.store": _store,
    "tt.atomic_rmw": _atomic,
    "tt.atomic_cas": _compare_and_swap,
    "tt.dot": _dot,
    "tt.reduce": lambda call: blocks.reduced(
        call.operands, shape_of(call.op.operands[0]), call["axis"], call.region
    ),
    "tt.scan": lambda call: blocks.scanned(
        call.operands, call.given[call["axis"]], call["reverse"], call.region
    ),
    "tt.histogram": _histogram,
    "tt.gather": _gather,
    # These are hints, or help with debugging on a GPU.
    **dict.fromkeys(
        ("llvm.intr.assume", "ttg.barrier", "gpu.barrier", "tt.assert", "tt.print"), lambda _: []
    ),
}
