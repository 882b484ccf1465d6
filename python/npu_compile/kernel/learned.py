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
