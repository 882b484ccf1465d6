"""Other forms of a body with floats: those that are exact, and those that its flags allow."""

from collections import Counter
from dataclasses import replace
from functools import reduce

from npu_compile.kernel.evaluate import evaluate
from npu_compile.kernel.formats import FORMATS
from npu_compile.kernel.kernel import Constant, Kernel, KernelBuilder, Node, Operation, rewritten
from npu_compile.kernel.math.powers import POWERS, power, small_exponent
from npu_compile.kernel.operations import uses_floats

SUMS = ("arith.addf", "arith.subf")


def plain_form(kernel: Kernel) -> Kernel:
    """Expands small powers. It folds first, to reveal constant exponents, and again after."""
    return reduce(rewritten, (_folded, _expanded_power, _folded), kernel)


def cheapest_form(kernel: Kernel) -> Kernel:
    """Gives the form to build hardware for. An existing NPU may suit only the plain form."""
    return _contracted(rewritten(kernel, _as_product))


def _folded(builder: KernelBuilder, op: Operation) -> int | None:
    """Upstream leaves an operation on constants that must round, such as a `truncf` of 1e-5."""
    constants = [builder.nodes[operand] for operand in op.operands]
    if not all(isinstance(each, Constant) for each in constants):
        return None
    count = len(constants)
    alone = Kernel((*constants, replace(op, operands=tuple(range(count)))), (count,))
    values = evaluate(alone, []) if uses_floats(alone) else None
    return builder.add(Constant(op.type, int(values[0]))) if values else None


def _expanded_power(builder: KernelBuilder, op: Operation) -> int | None:
    exponent = builder.nodes[op.operands[1]] if op.name in POWERS and op.type in FORMATS else None
    small = small_exponent(exponent) if isinstance(exponent, Constant) else None
    return None if small is None else builder.inline(power(op.type, small), op.operands[:1])[0]


def _as_product(builder: KernelBuilder, op: Operation) -> int | None:
    """To divide by a power of two, as a mean often does, is to multiply by another."""
    divisor = builder.nodes[op.operands[1]] if op.name == "arith.divf" else None
    if not isinstance(divisor, Constant) or (form := FORMATS.get(op.type)) is None:
        return None
    if divisor.bits % (1 << form.fraction) or not form.one < divisor.bits < 2 * form.one:
        return None
    factor = builder.add(replace(divisor, bits=2 * form.one - divisor.bits))
    return builder.add(replace(op, name="arith.mulf", operands=(op.operands[0], factor)))


def _contracted(kernel: Kernel) -> Kernel:
    """Fuses each product that only one sum reads into an `fma`, if both have `contract`."""
    reads = Counter([*kernel.results, *(n for op in kernel.operations for n in op.operands)])
    builder = KernelBuilder()
    numbers: list[int] = []

    def factors(number: int) -> list[int]:
        node = kernel.nodes[number]
        fuses = _may_contract(node, "arith.mulf") and reads[number] == 1
        return [numbers[n] for n in node.operands] if isinstance(node, Operation) and fuses else []

    for node in kernel.nodes:
        if isinstance(node, Operation):
            left, right = map(factors, node.operands) if _may_contract(node, *SUMS) else ([], [])
            operands = [numbers[n] for n in node.operands]
            if left or right:
                operands = [*left, operands[1]] if left else [*right, operands[0]]
                if node.name == "arith.subf":
                    minus = 2 if left else 0
                    negation = Operation("arith.negf", (operands[minus],), node.type)
                    operands[minus] = builder.add(negation)
                node = replace(node, name="math.fma")
            node = replace(node, operands=tuple(operands))
        numbers.append(builder.add(node))
    return builder.finish([numbers[result] for result in kernel.results])


def _may_contract(node: Node, *names: str) -> bool:
    return isinstance(node, Operation) and node.name in names and "contract" in node.fastmath
