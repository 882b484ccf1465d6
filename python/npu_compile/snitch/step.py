"""One step of a job as the instructions that run, with the moves that streams need."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from npu_compile.dialects.snitch import MOVERS
from npu_compile.kernel.kernel import Kernel, Node, Operation
from npu_compile.nest.nest import Nest, Source
from npu_compile.snitch.fpu import MOVE, REORDER

LOAD, STORE = "fld", "fsd"

# This maps an instruction and the accumulator's place in it to what joins its partial results.
_COMBINED = {
    ("fadd.d", 0): "fadd.d", ("fadd.d", 1): "fadd.d", ("fsub.d", 0): "fadd.d",
    ("fmadd.d", 2): "fadd.d", ("fnmsub.d", 2): "fadd.d",
    ("fmul.d", 0): "fmul.d", ("fmul.d", 1): "fmul.d",
}  # fmt: skip


@dataclass(frozen=True)
class Step:
    """Operands are numbered through a job's inputs and on through its outputs.

    The first three that stream get a mover each, and the others are loaded and stored.
    """

    kernel: Kernel
    movers: tuple[int, ...]  # Each mover serves this operand.
    accumulators: tuple[int, ...]  # In a reduction, each output accumulates in this input.

    @cached_property
    def instructions(self) -> dict[int, Operation]:
        return self.kernel.operations_by_number

    @cached_property
    def uses(self) -> Counter[int]:
        """Counts the instructions that read each node. Naming a stream twice takes one element."""
        return Counter(n for op in self.instructions.values() for n in set(op.operands))

    @cached_property
    def registers(self) -> int:
        """The most values that are alive at once, beside those that never change."""
        last = {n: at for at, op in self.instructions.items() for n in op.operands}
        results = self.kernel.results if self.accumulators else ()
        temporaries = [n for n in self.instructions if n in last and n not in results]
        alive = (sum(n <= at < last[n] for n in temporaries) for at in temporaries)
        return len(self.accumulators) + max(alive, default=0)

    @cached_property
    def combiner(self) -> str | None:
        """The instruction that joins partial results, if the reduction may be taken apart."""
        if len(self.accumulators) != 1 or self.uses[self.accumulators[0]] != 1:
            return None
        last = self.instructions[self.kernel.results[0]]
        if last.operands.count(self.accumulators[0]) != 1:
            return None
        if last.name in ("fmax.d", "fmin.d"):  # These are exact in any order.
            return last.name
        place = last.operands.index(self.accumulators[0])
        return _COMBINED.get((last.name, place)) if last.attributes == REORDER else None

    def writes_directly(self, output: int) -> bool:
        """Whether a reduction's last step can put this result straight into its stream."""
        streams = len(self.kernel.inputs) + output in self.movers
        return streams and not self.uses[self.kernel.results[output]]


def step_of(job: Nest[Source], *, reread: bool, in_place: bool) -> Step:
    """With `reread`, a stream delivers an element again for each instruction that uses it."""
    outputs = range(len(job.inputs), len(job.inputs) + len(job.outputs))
    movers = (*job.streamed, *outputs)[:MOVERS]
    accumulators = tuple(n for n in job.accumulators if n is not None)
    kernel, endings = job.kernel, {}
    # What goes into a stream cannot be read back, and in place it must wait for every read.
    held = {n for op in kernel.operations for n in op.operands}
    held.update(kernel.results if in_place and len(outputs) > 1 else ())
    for number, (output, result) in enumerate(zip(outputs, kernel.results, strict=True)):
        own = isinstance(kernel.nodes[result], Operation) and kernel.results.count(result) == 1
        if not accumulators and output not in movers:
            endings[number] = STORE
        elif not own or (not accumulators and result in held):
            endings[number] = MOVE
    plain = Step(with_endings(kernel, endings), movers, accumulators)
    stored = {op.operands[0] for op in plain.instructions.values() if op.name == STORE}
    taken = {
        n: MOVE if n in movers else LOAD
        for n in job.streamed
        if n not in movers or n in stored or (plain.uses[n] > 1 and not reread)
    }
    # An accumulator's next value takes its register, so later readers need a copy.
    copied = [
        carried
        for carried, result in zip(accumulators, plain.kernel.results, strict=False)
        if any(at > result and carried in op.operands for at, op in plain.instructions.items())
    ]
    return replace(plain, kernel=_with_openings(plain.kernel, taken, copied))


def with_endings(kernel: Kernel, endings: Mapping[int, str]) -> Kernel:
    """Passes some results through one more instruction each."""
    nodes, results = list(kernel.nodes), list(kernel.results)
    for number, name in endings.items():
        nodes.append(Operation(name, (results[number],), "f64"))
        results[number] = len(nodes) - 1
    return Kernel(tuple(nodes), tuple(results))


def _with_openings(kernel: Kernel, taken: Mapping[int, str], copied: list[int]) -> Kernel:
    """Brings inputs into registers: those `copied` at once, and those `taken` when first needed."""
    nodes: list[Node] = list(kernel.inputs)
    numbers = {n: n for n in range(len(nodes)) if n not in taken}

    def add(number: int, node: Node) -> None:
        numbers[number] = len(nodes)
        nodes.append(node)

    for number in copied:
        add(number, Operation(MOVE, (number,), "f64"))
    for number, node in list(enumerate(kernel.nodes))[len(kernel.inputs) :]:
        if isinstance(node, Operation):
            for operand in node.operands:
                if operand not in numbers:
                    add(operand, Operation(taken[operand], (operand,), "f64"))
            node = replace(node, operands=tuple(numbers[n] for n in node.operands))
        add(number, node)
    return Kernel(tuple(nodes), tuple(numbers[n] for n in kernel.results))
