"""Short texts for wiring and kernels, as `npu.json` and `phs.pe`'s attributes hold them."""

import re
from dataclasses import replace

from npu_compile.kernel.bits import CONSTANT, MOST_BITS, Bits, Run, bit_of, literal, runs
from npu_compile.kernel.kernel import Constant, Input, Kernel, Node, Operation
from npu_compile.kernel.operations import OPERATIONS, bit_width, spelled, spelling


def wiring_text(bits: Bits) -> str:
    """Writes the top bit first, as Verilog does: `4'h0 ~3[7]*8 3[7:0]`, where 3 is a source."""
    return " ".join(_run_text(run) for run in reversed(list(runs(bits))))


def _run_text(run: Run) -> str:
    length = len(run.bits)
    if run.source == CONSTANT:
        return f"{length}'h{run.pattern:x}"
    span = f"[{run.low}]*{length}" if run.repeats else f"[{run.low + length - 1}:{run.low}]"
    return f"{'~' * run.inverts}{run.source}{span}"


def parse_wiring(text: str) -> Bits:
    return tuple(bit for part in reversed(text.split()) for bit in _parse_run(part))


def _parse_run(text: str) -> Bits:
    if match := re.fullmatch(r"(\d{1,3})'h([0-9a-f]+)", text):
        return literal(int(match[2], 16), int(match[1]))
    if match := re.fullmatch(r"(~?)(\d+)\[(\d+)(?:\]\*(\d{1,3})|:(\d+)\])", text):
        high = int(match[3])
        indices = [high] * int(match[4]) if match[4] else range(int(match[5]), high + 1)
        if high < MOST_BITS:
            return tuple(bit_of(int(match[2]), index) | len(match[1]) for index in indices)
    raise ValueError(f"'{text}' is not wiring")


def kernel_text(kernel: Kernel) -> str:
    """Writes the nodes in order, as in `i8 stream; i8 3; i8 arith.muli 0 1; yield 2`."""
    lines = [f"{node.type} {_node_text(node)}" for node in kernel.nodes]
    return "; ".join([*lines, " ".join(["yield", *map(str, kernel.results)])])


def _node_text(node: Node) -> str:
    if isinstance(node, Operation):
        flags = ["reassoc"] * ("reassoc" in node.fastmath)
        return " ".join([spelling(node), *map(str, node.operands), *flags])
    if isinstance(node, Constant):
        return str(node.bits)
    return "uniform" if node.uniform else "stream"


def parse_kernel(text: str) -> Kernel:
    *lines, last = text.split("; ")
    nodes = tuple(_parse_node(line, number) for number, line in enumerate(lines))
    if not re.fullmatch(r"yield( \d+)*", last):
        raise ValueError(f"a kernel ends in '{last}', not in its results")
    kernel = Kernel(nodes, tuple(map(int, last.split()[1:])))
    inputs = kernel.inputs
    if max(kernel.results, default=-1) >= len(nodes) or nodes[: len(inputs)] != inputs:
        raise ValueError(f"the kernel '{text}' is out of order")
    return kernel


def _parse_node(text: str, number: int) -> Node:
    scalar_type, _, rest = text.partition(" ")
    if bit_width(scalar_type):
        if rest in ("stream", "uniform"):
            return Input(scalar_type, rest == "uniform")
        if rest.isdecimal():
            return Constant(scalar_type, int(rest))
        match = re.fullmatch(r"(.+?)((?: \d+)+)( reassoc)?", rest)
        if match and match[1] in OPERATIONS:
            operands = tuple(map(int, match[2].split()))
            if len(operands) == OPERATIONS[match[1]].arity and max(operands) < number:
                operation = spelled(match[1], operands, scalar_type)
                return replace(operation, fastmath=("reassoc",)) if match[3] else operation
    raise ValueError(f"'{text}' is not a node of a kernel")
