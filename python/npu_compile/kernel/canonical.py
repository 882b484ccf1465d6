"""One form for kernels that differ only in order, and in constants that firmware sets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from npu_compile.dialects.elements import storage_bits
from npu_compile.kernel.bits import as_signed, ones, signed_width
from npu_compile.kernel.kernel import Constant, Input, Kernel, KernelBuilder, Node, Operation
from npu_compile.kernel.operations import OPERATIONS, PORT_BITS, bit_width, spelled, spelling

LEAST_LEARNED_BITS = 16  # These hold an 8-bit zero point of either sign.


@dataclass(frozen=True)
class Canonical:
    kernel: Kernel
    inputs: tuple[int, ...]  # Each input had this number in the original.
    results: tuple[int, ...]  # Each result had this position in the original.


def canonical(kernel: Kernel, fixed_inputs: bool = False) -> Canonical:
    """Sorts the kernel and drops unused inputs. With `fixed_inputs`, the first two stay put."""
    pinned = range(min(2, len(kernel.inputs)) if fixed_inputs else 0)
    colours = _colours(kernel, pinned)
    results = sorted(range(len(kernel.results)), key=lambda k: colours[kernel.results[k]])
    builder = KernelBuilder()
    numbers = {number: builder.add(kernel.nodes[number]) for number in pinned}
    stack = [kernel.results[k] for k in reversed(results)]
    while stack:
        number = stack[-1]
        node = kernel.nodes[number]
        operands = _ordered(node, colours)
        if waiting := [operand for operand in operands if operand not in numbers]:
            stack += reversed(waiting)
        elif stack.pop() not in numbers:
            numbers[number] = builder.add(_plain(node, [numbers[n] for n in operands]))
    inputs = tuple(number for number in numbers if isinstance(kernel.nodes[number], Input))
    form = builder.finish([numbers[kernel.results[k]] for k in results])
    return Canonical(form, inputs, tuple(results))


def _plain(node: Node, operands: Sequence[int]) -> Node:
    """The node without its location and flags."""
    if isinstance(node, Operation):
        return spelled(spelling(node), tuple(operands), node.type)
    return Constant(node.type, node.bits) if isinstance(node, Constant) else node


def _commutes(node: Operation) -> bool:
    return OPERATIONS[spelling(node)].commutative


def _ordered(node: Node, colours: dict[int, int]) -> Sequence[int]:
    if not isinstance(node, Operation):
        return ()
    return sorted(node.operands, key=colours.__getitem__) if _commutes(node) else node.operands


def _colours(kernel: Kernel, pinned: range) -> dict[int, int]:
    """Ranks the live nodes regardless of their order, by colour refinement: nodes start with a
    colour for what they are, and those whose neighbours' colours differ are told apart in turn."""
    live = {number: kernel.nodes[number] for number in sorted(kernel.cone(kernel.results))}
    edges = [
        (number, operand, 0 if _commutes(node) else place)
        for number, node in live.items()
        if isinstance(node, Operation)
        for place, operand in enumerate(node.operands)
    ]
    colours = _ranks(
        {
            number: (repr(_plain(node, ())), kernel.results.count(number), number in pinned)
            + ((number,) if number in pinned else ())
            for number, node in live.items()
        }
    )
    while True:
        around: dict[int, list[tuple[int, ...]]] = {number: [] for number in live}
        for user, operand, place in edges:
            around[user].append((0, place, colours[operand]))
            around[operand].append((1, place, colours[user]))
        refined = _ranks({n: (colours[n], *sorted(around[n])) for n in live})
        if len(set(refined.values())) == len(set(colours.values())):
            return refined
        colours = refined


def _ranks(labels: dict[int, Any]) -> dict[int, int]:
    ranks = {label: rank for rank, label in enumerate(sorted(set(labels.values())))}
    return {number: ranks[label] for number, label in labels.items()}


def template(kernel: Kernel, every_constant: bool = False) -> tuple[Kernel, list[int]]:
    """The kernel with a further uniform input for each use of a learned constant, and their bits.

    An input that nothing reads becomes an `i1`, so that a look-up table's type does no harm.
    """
    builder = KernelBuilder()
    live = kernel.cone(kernel.results)
    numbers = {
        number: builder.add(node if bit_width(node.type) else Input("i1"))
        for number, node in enumerate(kernel.inputs)
    }
    values: list[int] = []

    def use(number: int, partners: Sequence[int]) -> int:
        node = kernel.nodes[number]
        if not isinstance(node, Constant):
            return numbers[number]
        width = bit_width(node.type)
        if every_constant and width <= PORT_BITS:
            held = width
        elif node.learned or every_constant:
            held = _held_bits(kernel, node, partners)
        else:
            held = None
        if held is None or held > PORT_BITS:
            return builder.add(Constant(node.type, node.bits))
        values.append(node.bits & ones(held))
        made = builder.add(Input(node.type if held == width else f"i{held}", uniform=True))
        return made if held == width else builder.add(Operation("arith.extsi", (made,), node.type))

    for number, node in enumerate(kernel.nodes):
        if isinstance(node, Operation) and number in live:
            operands = [use(operand, node.operands) for operand in node.operands]
            plain = spelled(spelling(node), tuple(operands), node.type)
            # Only this flag matters to hardware: a reduction that has it may become a tree.
            flags = ("reassoc",) if "reassoc" in node.fastmath else ()
            numbers[number] = builder.add(replace(plain, fastmath=flags))
    return builder.finish([use(result, ()) for result in kernel.results]), values


def _held_bits(kernel: Kernel, constant: Constant, partners: Sequence[int]) -> int:
    """The register for a learned constant: as wide as it is, and as the values that it meets.

    A 32-bit scale that multiplies a 32-bit sum in i64 thus needs no 64-bit multiplier.
    """
    width = bit_width(constant.type)
    variables = [n for n in partners if not isinstance(kernel.nodes[n], Constant)]
    if not variables or not constant.type[1:].isdecimal() or constant.type[0] != "i":
        return width
    value = as_signed(constant.bits, width)
    met = max(_declared_bits(kernel, number) for number in variables)
    return min(width, storage_bits(max(signed_width(value), met, LEAST_LEARNED_BITS)))


def _declared_bits(kernel: Kernel, number: int) -> int:
    """The width of a value before it was extended."""
    node = kernel.nodes[number]
    while isinstance(node, Operation) and node.name in ("arith.extsi", "arith.extui"):
        node = kernel.nodes[node.operands[0]]
    return bit_width(node.type)
