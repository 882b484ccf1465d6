"""Cheaper forms of a body with floats: those that are exact, and those that its flags allow."""

import re
from collections import Counter
from dataclasses import replace

from torch_mlir import ir

from npu_compile.dialects.base import walk
from npu_compile.phs.formats import FORMATS
from npu_compile.phs.kernel import Constant, Kernel, KernelBuilder, Node, Operation

SUMS = ("arith.addf", "arith.subf")


def allow_fast_math(module: ir.Module) -> None:
    """Infinities, NaNs and signed zeros keep their meaning."""
    for op in walk(module, *SUMS, "arith.mulf"):
        op.attributes["fastmath"] = ir.Attribute.parse("#arith.fastmath<reassoc,contract>")


def cheapest_form(kernel: Kernel) -> Kernel:
    return _contracted(_with_reciprocals(kernel))


def _with_reciprocals(kernel: Kernel) -> Kernel:
    """To divide by a power of two, as a mean often does, is to multiply by another."""
    builder = KernelBuilder()
    numbers: list[int] = []
    for node in kernel.nodes:
        if isinstance(node, Operation):
            node = replace(node, operands=tuple(numbers[n] for n in node.operands))
            if node.name == "arith.divf" and (factor := _inverse(builder.nodes[node.operands[1]])):
                operands = node.operands[0], builder.add(factor)
                node = replace(node, name="arith.mulf", operands=operands)
        numbers.append(builder.add(node))
    return builder.finish([numbers[result] for result in kernel.results])


def _inverse(node: Node) -> Constant | None:
    """Of a power of two above 1, if that is a normal number."""
    if not isinstance(node, Constant) or (form := FORMATS.get(node.type)) is None:
        return None
    is_exact = form.one < node.bits < 2 * form.one and node.bits % (1 << form.fraction) == 0
    return replace(node, bits=2 * form.one - node.bits) if is_exact else None


def _contracted(kernel: Kernel) -> Kernel:
    """With an `fma` for each product that only one sum reads, where both allow it."""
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
    if not isinstance(node, Operation) or node.name not in names:
        return False
    return bool(re.search("contract|<fast>", dict(node.attributes).get("fastmath", "")))
