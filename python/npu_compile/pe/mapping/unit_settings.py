"""How a unit can be set so that its result has certain bits of a graph."""

from collections.abc import Container, Iterator

from npu_compile.kernel.bits import (
    ONE,
    ZERO,
    Bits,
    index_of,
    inverted,
    literal,
    ones,
    resized,
    source_of,
    trimmed,
    value_of,
)
from npu_compile.kernel.formats import FORMATS
from npu_compile.pe.unit_graph import UnitGraph, UnitNode
from npu_compile.pe.units import (
    EVERY_BIT,
    KINDS,
    NEUTRAL,
    OPPOSITE,
    SCALARS,
    Form,
    Need,
    forms,
    narrowed,
)

Wanted = tuple[int | None, ...]  # It ends at the last bit that matters, and None means any bit.
ANYTHING = Need((ZERO,), 0)
_WITH_TIES = {"lt": "le", "le": "lt", "gt": "ge", "ge": "gt"}


def settings_for(graph: UnitGraph, wanted: Wanted, modes: Container[str]) -> list[Form]:
    """Lists the forms that compute the wanted bits, and those that only move or mask them."""
    found = list(_passing(wanted, modes))
    if (position := first_wire(wanted)) is not None:
        bit = filled(wanted)[position]
        node = graph.nodes[source_of(bit)]
        found += _computing(node, wanted)
        found += _shifting(wanted, index_of(bit) - position)
        found += _masking(wanted)
        found += _negating(wanted, modes)
        found += _deciding(node, wanted, bit)
    return list(dict.fromkeys(found))


def first_wire(wanted: Wanted) -> int | None:
    return next((k for k, bit in enumerate(wanted) if bit is not None and bit > ONE), None)


def mask_of(wanted: Wanted) -> int:
    return sum(1 << index for index, bit in enumerate(wanted) if bit is not None)


def gives(value: Bits, wanted: Wanted) -> bool:
    pairs = zip(resized(value, len(wanted)), wanted, strict=True)
    return all(want is None or have == want for have, want in pairs)


def filled(wanted: Wanted) -> Bits:
    """Gaps take the bit above them, so that a sign's copies still look like its copies."""
    bits = [ZERO]
    for bit in reversed(wanted):
        bits.append(bits[-1] if bit is None else bit)
    return tuple(reversed(bits[1:]))


def _need(wanted: Wanted) -> Need:
    return narrowed(filled(wanted), mask_of(wanted))


def _computing(node: UnitNode, wanted: Wanted) -> Iterator[Form]:
    if node.mode not in OPPOSITE:
        if node.operands and gives(node.value, wanted):
            yield from forms(node.mode, node.operands, mask_of(wanted))
        return
    for mode, value in ((node.mode, node.value), (OPPOSITE[node.mode], inverted(node.value))):
        if gives(value, wanted):
            yield from _comparing(mode, node.operands[0], node.operands[1], node.any_tie)


def _comparing(mode: str, a: Bits, b: Bits, any_tie: bool = False) -> Iterator[Form]:
    yield from forms(mode, (a, b), 1)
    if any_tie:
        yield from forms(_WITH_TIES[mode], (a, b), 1)
    if mode in _WITH_TIES and (limit := value_of(b)) is not None:
        nearest = literal(limit - 1 if mode in ("lt", "ge") else limit + 1)
        yield from forms(_WITH_TIES[mode], (a, nearest), 1)


def _passing(wanted: Wanted, modes: Container[str]) -> Iterator[Form]:
    """One operand goes through unchanged: x + 0, x * 1."""
    need, below = _need(wanted), ones(len(wanted))
    for mode, options in NEUTRAL.items():
        for through, constants in options if mode in modes else ():
            modular = KINDS[mode] in ("adder", "multiplier", "logic")
            operands = [ANYTHING] * SCALARS[mode].arity
            operands[through] = need
            for number, constant in constants.items():
                operands[number] = Need(literal(constant), below if modular else EVERY_BIT)
            yield Form(mode, tuple(operands))


def _shifting(wanted: Wanted, right: int) -> Iterator[Form]:
    """The wanted bits are out of place by so many positions."""
    if right > 0:
        need = _need((None,) * right + wanted)
        yield Form("shr", (need, Need(literal(right))))
    elif right < 0 and not any(wanted[:-right]):
        need, factor = _need(wanted[-right:]), narrowed(literal(1 << -right), ones(len(wanted)))
        yield Form("shl", (need, Need(literal(-right))))
        yield from (Form("mul", (need, factor)), Form("mul", (factor, need)))


def _masking(wanted: Wanted) -> Iterator[Form]:
    """Some of the wanted bits are cleared, set or inverted."""
    wires = [bit is not None and bit > ONE for bit in wanted]
    flips = [int(wire and bool(bit and bit & 1)) for wire, bit in zip(wires, wanted, strict=True)]
    rows: list[tuple[str, list[tuple[int | None, int]]]] = [
        ("and", [(None, ZERO) if bit == ZERO else (bit, ONE) for bit in wanted]),
        ("or", [(None, ONE) if bit == ONE else (bit, ZERO) for bit in wanted]),
        ("xor", [(bit and bit ^ flip, flip) for bit, flip in zip(wanted, flips, strict=True)]),
    ]
    for mode, columns in rows:
        variable, constant = zip(*columns, strict=True)
        if variable != wanted:
            operands = _need(variable), narrowed(constant, mask_of(wanted))
            yield from (Form(mode, operands), Form(mode, operands[::-1]))


def _negating(wanted: Wanted, modes: Container[str]) -> Iterator[Form]:
    """A float's sign is flipped by x * -1.0, which alters no other bit."""
    for form in FORMATS.values():
        if len(wanted) == form.width and (mode := f"{form.name}.mul") in modes:
            flipped = _need((*wanted[:-1], filled(wanted)[-1] ^ 1))
            operands = flipped, Need(literal(form.one - form.sign))
            yield from (Form(mode, operands), Form(mode, operands[::-1]))


def _deciding(node: UnitNode, wanted: Wanted, bit: int) -> Iterator[Form]:
    """If the wanted bits all follow from one bit, a sign test or a selector can give them."""
    bits = filled(wanted)
    if any(each > ONE and each | 1 != bit | 1 for each in bits):
        return
    if len(bits) == 1:
        number = trimmed(node.value[: index_of(bit) + 1])
        yield from _comparing("ge" if bit & 1 else "lt", number, (ZERO,))
    if_set, if_clear = (tuple(b if b <= ONE else b ^ bit ^ on for b in bits) for on in (1, 0))
    yield from forms("select", ((bit,), trimmed(if_set), trimmed(if_clear)), mask_of(wanted))
