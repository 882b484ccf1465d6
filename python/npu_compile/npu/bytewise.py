"""
Rescales to more than 8 bits on lanes whose shifter only leads to a byte.

Those of an int8 model without sums are such lanes. `(x * m + c) >> s` then takes a job for each of
its bytes, with the shifts `s`, `s + 8` and so on, and further jobs add those up.

Often one byte will do. A quantised sum rescales `x = d << 20`, where `d` has 9 bits. If `s` is 33,
write `m` as `whole * 2**13 + part`. The result is exactly `d * whole` plus the rescale by `part`,
which is no larger than `d / 2`.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce

import numpy as np

from npu_compile.dialects.elements import Array
from npu_compile.fusion.weights import operands_of
from npu_compile.kernel.bits import as_signed, ones, signed_width
from npu_compile.kernel.evaluate import evaluate
from npu_compile.kernel.kernel import Constant, Kernel, KernelBuilder, Operation, rewritten
from npu_compile.kernel.operations import bit_width

NARROW = ("i8", "i16")  # Every value of such an input can be tried.
_WIDENS, _ENDS = ("arith.extsi", "i64"), ("arith.trunci", "i8")


def bytewise(kernel: Kernel) -> Kernel | None:
    """Gives an equal kernel whose rescales all end in bytes, if it has any others."""
    if all(bit_width(kernel.nodes[result].type) <= 8 for result in kernel.results):
        return None
    found = rewritten(kernel, _in_bytes)
    return found if len(found.operations) > len(kernel.operations) else None


def inside_rescales(kernel: Kernel) -> set[int]:
    """The nodes between a rescale's operand and its byte. No job should end at one."""
    operations = kernel.operations_by_number
    widened = {op.operands[0] for op in operations.values() if (op.name, op.type) == _WIDENS}
    found = {op.operands[0] for op in operations.values() if (op.name, op.type) == _ENDS}
    for number in reversed(operations):
        if number in found:
            found |= set(operations[number].operands) - widened
    return found


def _in_bytes(b: KernelBuilder, op: Operation) -> int | None:
    if (op.name, op.type) != ("arith.trunci", "i32") or b.nodes[op.operands[0]].type != "i64":
        return None
    body = Kernel((*b.nodes, op), (len(b.nodes),))
    if (shifted := _with_constant(body, op.operands[0], "arith.shrsi")) is None:
        return None
    total, shift = shifted
    rest, products = _without_whole(body, shift) or (body, [])
    wholes = [_apply(b, "muli", term, factor) for term, factor in products]
    (total,) = b.inline(replace(rest, results=(total,)), range(len(body.inputs)))
    first, *others = *wholes, *_bytes(b, total, shift, _length(rest))
    return reduce(lambda x, y: b.add(Operation("arith.addi", (x, y), "i32")), others, first)


def _without_whole(body: Kernel, shift: int) -> tuple[Kernel, list[tuple[int, int]]] | None:
    """The body with `part` as its factor, and the node `d` with `whole`."""
    for number in sorted(body.cone(body.results)):
        product = _with_constant(body, number, "arith.muli")
        narrow = operands_of(body, product[0], "arith.extsi") if product else ()
        scaled = _with_constant(body, narrow[0], "arith.shli") if narrow else None
        if product is None or scaled is None:
            continue
        factor, (term, zeros) = product[1], scaled
        if not 0 < zeros < shift or body.nodes[term].type != "i32":
            continue
        whole = factor + (1 << shift - zeros - 1) >> shift - zeros
        nodes, place = list(body.nodes), body.operations_by_number[number].operands[1]
        nodes[place] = Constant("i64", factor - (whole << shift - zeros) & ones(64))
        rest = replace(body, nodes=tuple(nodes))
        wanted, d, small = map(_values, (body, replace(body, results=(term,)), rest))
        if wanted is None or d is None or small is None:
            return None
        if (wanted == d.astype(np.int64) * whole + small).all():
            return rest, [(term, whole)]
    return None


def _values(body: Kernel) -> Array | None:
    """Its result for each value of its input, if it reads only one, which is narrow."""
    read = [n for n in body.cone(body.results) if n < len(body.inputs)]
    if len(read) != 1 or (kind := body.nodes[read[0]].type) not in NARROW:
        return None
    results = evaluate(body, [np.arange(1 << bit_width(kind))] * len(body.inputs))
    return results[0].view(np.int32) if results else None


def _length(body: Kernel) -> int:
    """So many bytes hold its result."""
    if (values := _values(body)) is None:
        return 4
    return -(-max(signed_width(int(end)) for end in (values.min(), values.max())) // 8)


def _bytes(b: KernelBuilder, total: int, shift: int, count: int) -> Iterator[int]:
    """Gives the terms of `total >> shift`. The lanes have clamps that they cannot pass by."""
    for place in range(count):
        shifted = _apply(b, "shrsi", total, min(shift + 8 * place, 63))
        word = b.add(Operation("arith.trunci", (shifted,), "i32"))
        most = 1 << (7 if count == 1 else 31)
        word = _apply(b, "minsi", _apply(b, "maxsi", word, -most), most - 1)
        byte = b.add(Operation("arith.trunci", (word,), "i8"))
        is_signed = place == count - 1 < 3
        term = b.add(Operation("arith.extsi" if is_signed else "arith.extui", (byte,), "i32"))
        yield _apply(b, "shli", term, 8 * place) if place else term


def _apply(b: KernelBuilder, name: str, x: int, constant: int) -> int:
    kind = b.nodes[x].type
    operands = x, b.add(Constant(kind, constant & ones(bit_width(kind))))
    return b.add(Operation(f"arith.{name}", operands, kind))


def _with_constant(kernel: Kernel, number: int, name: str) -> tuple[int, int] | None:
    """The first operand of such an operation, and the value of its second."""
    operands = operands_of(kernel, number, name)
    if operands and isinstance(node := kernel.nodes[operands[1]], Constant):
        return operands[0], as_signed(node.bits, bit_width(node.type))
    return None
