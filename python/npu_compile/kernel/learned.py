"""Tells the constants that retraining a model would change from those of its formulas."""

from dataclasses import replace

from npu_compile.kernel.kernel import Constant, Kernel, KernelBuilder, Operation

_EITHER = """
    addi subi muli minsi maxsi minui maxui addf subf mulf divf minimumf maximumf minnumf maxnumf
"""
# Where models keep their scales, zero points and clamps: by operation, which operands.
PARAMETERS = (
    {f"arith.{name}": (0, 1) for name in _EITHER.split()}
    | dict.fromkeys(("arith.shli", "arith.shrsi", "arith.shrui"), (1,))
    | {"math.fma": (0, 1, 2)}
)


def with_learned_constants(kernel: Kernel) -> Kernel:
    builder = KernelBuilder()
    numbers: list[int] = []
    for node in kernel.nodes:
        if isinstance(node, Operation):
            operands = [numbers[operand] for operand in node.operands]
            for place in PARAMETERS.get(node.name, ()):
                constant = kernel.nodes[node.operands[place]]
                if isinstance(constant, Constant) and not _is_structure(node, constant):
                    operands[place] = builder.add(replace(constant, learned=True))
            node = replace(node, operands=tuple(operands))
        numbers.append(builder.add(node))
    return builder.finish([numbers[result] for result in kernel.results])


def _is_structure(operation: Operation, constant: Constant) -> bool:
    """Halving by a shift is part of a formula, not a scale."""
    return operation.name == "arith.shrui" and constant.bits == 1
