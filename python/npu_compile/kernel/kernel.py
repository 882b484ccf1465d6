"""A scalar body as plain data: what is merged into a PE, mapped onto one, fused and split."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from npu_compile.support.errors import Location


@dataclass(frozen=True)
class Input:
    type: str
    uniform: bool = False  # It has one value for the whole job, so it needs no stream.


@dataclass(frozen=True)
class Constant:
    type: str
    bits: int  # They are unsigned, and a float gives its bit pattern.
    learned: bool = False  # Retraining the model would change it, so hardware never wires it in.


@dataclass(frozen=True)
class Operation:
    """Any pure operation with one result and no region, whether or not a PE can do it."""

    name: str
    operands: tuple[int, ...]
    type: str
    # A predicate, a dimension or a rounding mode is a number. Any other attribute is MLIR's text,
    # which is only carried along. They are sorted by name.
    attributes: tuple[tuple[str, int | str], ...] = ()
    location: Location | None = field(default=None, compare=False)
    fastmath: tuple[str, ...] = ()  # These are single flags, such as "reassoc", never "fast".


Node = Input | Constant | Operation


@dataclass(frozen=True)
class Kernel:
    """Nodes in order of definition, inputs first. Operands and results are node numbers."""

    nodes: tuple[Node, ...]
    results: tuple[int, ...]

    @property
    def inputs(self) -> tuple[Input, ...]:
        return tuple(node for node in self.nodes if isinstance(node, Input))

    @property
    def operations(self) -> tuple[Operation, ...]:
        return tuple(node for node in self.nodes if isinstance(node, Operation))

    @property
    def operations_by_number(self) -> dict[int, Operation]:
        return {n: node for n, node in enumerate(self.nodes) if isinstance(node, Operation)}

    def cone(self, roots: Sequence[int]) -> set[int]:
        """The nodes that `roots` are computed from, with themselves."""
        needed = set(roots)
        for number in reversed(range(len(self.nodes))):
            node = self.nodes[number]
            if number in needed and isinstance(node, Operation):
                needed.update(node.operands)
        return needed


class KernelBuilder:
    """Collects nodes in any order of kinds. Equal constants and operations become one node."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._known: dict[Node, int] = {}

    def add(self, node: Node) -> int:
        if node in self._known:
            return self._known[node]
        if not isinstance(node, Input):
            self._known[node] = len(self.nodes)
        self.nodes.append(node)
        return len(self.nodes) - 1

    def inline(self, kernel: Kernel, arguments: Sequence[int]) -> list[int]:
        """Adds `kernel` applied to `arguments`, and returns its results."""
        numbers = list(arguments)
        for node in kernel.nodes[len(arguments) :]:
            numbers.append(self.add(_renumbered(node, numbers)))
        return [numbers[result] for result in kernel.results]

    def finish(self, results: Sequence[int]) -> Kernel:
        """Drops dead nodes, but keeps every input, in the order in which they were added."""
        live = Kernel(tuple(self.nodes), ()).cone(results)
        inputs = [n for n, node in enumerate(self.nodes) if isinstance(node, Input)]
        order = inputs + sorted(live.difference(inputs))
        numbers = [0] * len(self.nodes)
        for new, old in enumerate(order):
            numbers[old] = new
        nodes = tuple(_renumbered(self.nodes[old], numbers) for old in order)
        return Kernel(nodes, tuple(numbers[result] for result in results))


def rewritten(kernel: Kernel, rule: Callable[[KernelBuilder, Operation], int | None]) -> Kernel:
    """For each operation, `rule` either adds a replacement and returns its number, or declines."""
    builder = KernelBuilder()
    numbers: list[int] = []
    for node in kernel.nodes:
        node = _renumbered(node, numbers)
        made = rule(builder, node) if isinstance(node, Operation) else None
        numbers.append(builder.add(node) if made is None else made)
    return builder.finish([numbers[result] for result in kernel.results])


def _renumbered(node: Node, numbers: Sequence[int]) -> Node:
    """Most rewrites move few nodes, and a copy is slow to make."""
    if not isinstance(node, Operation):
        return node
    operands = tuple([numbers[operand] for operand in node.operands])
    return node if operands == node.operands else replace(node, operands=operands)
