"""Kernels on the host reference: the one that `npu-run` compares with."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from torch_mlir import ir
from torch_mlir.dialects import func, linalg, tensor

from npu_compile.dialects.base import context
from npu_compile.dialects.elements import Array, Element
from npu_compile.kernel.bits import ones
from npu_compile.kernel.bodies import build_body
from npu_compile.kernel.kernel import Kernel
from npu_compile.kernel.operations import bit_width
from npu_compile.lowering.signature import read_signature
from npu_compile.reference.host import Reference
from npu_compile.simulation.program import SOURCE, save_program
from npu_compile.target.architecture import Memory


class Host:
    def __init__(self, kernel: Kernel, count: int, folder: Path) -> None:
        with context():
            module = _elementwise(kernel, count)
            signature = read_signature(module, "check")
            save_program(module, signature, folder, Memory(mib=1024))
        self.kernel, self.reference = kernel, Reference(folder / SOURCE, signature)

    def run(self, inputs: Sequence[Array]) -> list[tuple[Array, Array]]:
        """For each result, its bits and where the source defines them."""
        elements = (Element(each.type) for each in self.kernel.inputs)
        arrays = [e.loaded(b.astype(f"u{e.bytes}").view("u1")) for e, b in zip(elements, inputs)]
        expected = self.reference.evaluate(arrays)
        widths = (bit_width(self.kernel.nodes[result].type) for result in self.kernel.results)
        return [
            (values.view(f"u{values.itemsize}") & np.uint64(ones(width)), ~undefined)
            for values, undefined, width in zip(expected.outputs, expected.undefined, widths)
        ]


def _elementwise(kernel: Kernel, count: int) -> ir.Module:
    given = [ir.Type.parse(each.type) for each in kernel.inputs]
    results = [ir.Type.parse(kernel.nodes[result].type) for result in kernel.results]
    module = ir.Module.create()
    with ir.InsertionPoint(module.body):
        ins, outs = (
            [ir.RankedTensorType.get([count], each) for each in side] for side in (given, results)
        )
        entry = func.FuncOp("check", (ins, outs)).add_entry_block()
    with ir.InsertionPoint(entry):
        empties = [tensor.empty([count], each) for each in results]
        maps = [ir.AffineMap.get_identity(1)] * (len(ins) + len(outs))
        generic = linalg.GenericOp(outs, list(entry.arguments), empties, maps, ["parallel"])
        func.ReturnOp(generic.results)
    body = generic.regions[0].blocks.append(*given, *results)
    with ir.InsertionPoint(body):
        linalg.YieldOp(build_body(kernel, list(body.arguments)[: len(given)]))
    return module
