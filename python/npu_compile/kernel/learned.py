"""Tells the constants that retraining a model would change from those of its formulas."""

from dataclasses import replace

from npu_compile.kernel.kernel import Constant, Kernel, KernelBuilder, Operation, rewritten

_EITHER = """
    addi subi muli minsi maxsi minui maxui addf subf mulf divf minimumf maximumf minnumf maxnumf
"""
# Models keep their scales, zero points and clamps in these operands of these operations.
PARAMETERS = (
    {f"arith.{name}": (0, 1) for name in _EITHER.split()}
    | dict.fromkeys(("arith.shli", "arith.shrsi", "arith.shrui"), (1,))
    | {"math.fma": (0, 1, 2)}
)
BYTE_HEADROOM = 16  # No scale shifts a byte so far to the left before it is multiplied.


def with_learned_constants(kernel: Kernel) -> Kernel:
    return rewritten(kernel, _marked)


def _marked(builder: KernelBuilder, op: Operation) -> int:
    operands = list(op.operands)
    for place in PARAMETERS.get(op.name, ()):
        node = builder.nodes[operands[place]]
        # Halving by a shift is part of a formula, not a scale.
        if isinstance(node, Constant) and (op.name, node.bits) != ("arith.shrui", 1):
            operands[place] = builder.add(replace(node, learned=True))
    return builder.add(replace(op, operands=tuple(operands)))


def with_wired_headroom(kernel: Kernel) -> Kernel:
    """Unmarks the shift that gives a byte room for fractions before it is scaled.

    A quantised sum takes `(x - zero) << 20` whatever its scales are. With that shift as wiring, the
    term's multiplier has 12 rows, not 32. A body with one product gains nothing, since it shares
    the multiplier that requantises.
    """
    products = [op for op in kernel.operations if op.name == "arith.muli"]
    if len(products) < 2:
        return kernel
    factors = {_unextended(kernel, number) for op in products for number in op.operands}
    builder, numbers = KernelBuilder(), list[int]()
    for number, node in enumerate(kernel.nodes):
        if isinstance(node, Operation):
            operands = [numbers[operand] for operand in node.operands]
            if number in factors and (amount := _headroom(kernel, node)):
                operands[1] = builder.add(replace(amount, learned=False))
            node = replace(node, operands=tuple(operands))
        numbers.append(builder.add(node))
    return builder.finish([numbers[result] for result in kernel.results])


def _headroom(kernel: Kernel, op: Operation) -> Constant | None:
    if op.name != "arith.shli":
        return None
    number, amount = op.operands[0], kernel.nodes[op.operands[1]]
    if isinstance(offset := kernel.nodes[number], Operation) and offset.name == "arith.subi":
        number = offset.operands[0]
    if kernel.nodes[_unextended(kernel, number)].type != "i8":
        return None
    return amount if isinstance(amount, Constant) and amount.bits >= BYTE_HEADROOM else None


def _unextended(kernel: Kernel, number: int) -> int:
    node = kernel.nodes[number]
    if isinstance(node, Operation) and node.name in ("arith.extsi", "arith.extui"):
        return _unextended(kernel, node.operands[0])
    return number
