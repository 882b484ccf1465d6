"""The pass that cuts a long entry function into parts, which it calls one after another."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

from torch_mlir import ir
from torch_mlir.dialects import func

from npu_compile.dialects.base import defining_op, entry_function, erase_unused, is_used, walk
from npu_compile.dialects.passes import Pass

# These have no effect and read no memory, so each part may compute them again.
_PURE = (
    "arith.", "affine.apply", "llvm.inttoptr", "memref.get_global", "memref.view", "memref.cast",
    "memref.subview", "memref.reinterpret_cast", "memref.extract_", "memref.expand_shape",
    "memref.collapse_shape",
)  # fmt: skip


@dataclass(frozen=True)
class SplitEntry(Pass):
    """LLVM takes quadratic time for a function that inlines thousands of the runtime's calls."""

    name: ClassVar[str] = "split-entry"
    longest: int = 4_000  # A function with no more calls stays whole.
    part: int = 400  # A part ends once it has so many.

    def apply(self, module: ir.Module) -> None:
        entry = entry_function(module)
        blocks = entry.regions[0].blocks
        if len(blocks) > 1 or len(walk(entry, "func.call")) <= self.longest:
            return
        outer = {*blocks[0].arguments, *(v for op in blocks[0].operations for v in op.results)}
        for number, run in enumerate(list(self._runs(blocks[0]))):
            with run[0].location:
                _outline(entry, f"{entry.attributes['sym_name'].value}.part{number}", run, outer)
        erase_unused([op for op in blocks[0].operations if op.operation.name.startswith(_PURE)])

    def _runs(self, block: ir.Block) -> Iterator[list[ir.Operation]]:
        """A run has operations with effects. One whose result is used stays, and ends the run."""
        run: list[ir.Operation] = []
        calls = 0
        for op in (each.operation for each in block.operations):
            if op.name.startswith(_PURE):
                continue
            stays = op.name == "func.return" or any(map(is_used, op.results))
            if stays or calls >= self.part:
                yield from [run] if calls else []
                run, calls = [], 0
            if not stays:
                run.append(op)
                calls += len(walk(op, "func.call")) if len(op.regions) else op.name == "func.call"


def _outline(entry: ir.Operation, name: str, run: list[ir.Operation], outer: set[ir.Value]) -> None:
    with ir.InsertionPoint(entry.parent.regions[0].blocks[0]):
        part = func.FuncOp(name, ([], []), visibility="private")
    part.attributes["llvm.linkage"] = ir.Attribute.parse("#llvm.linkage<internal>")
    part.attributes["llvm.no_inline"] = ir.UnitAttr.get()
    body, given, own = part.add_entry_block(), list[ir.Value](), dict[ir.Value, ir.Value]()

    def bring_operands(op: ir.Operation) -> None:
        operands = op.operands
        for number, value in enumerate(operands):
            if value in outer:
                operands[number] = own.get(value) or brought(value)

    def brought(value: ir.Value) -> ir.Value:
        maker = defining_op(value)
        if maker and maker.name.startswith(_PURE):
            twin = maker.clone(ir.InsertionPoint(body)).operation
            bring_operands(twin)
            body.append(twin)  # It must follow its operands.
            own.update(zip(maker.results, twin.results, strict=True))
        else:
            given.append(value)
            own[value] = body.add_argument(value.type, ir.Location.current)
        return own[value]

    for op in run:
        for inner in walk(op) if len(op.regions) else [op]:
            bring_operands(inner)
    func.CallOp([], name, given, ip=ir.InsertionPoint.after(run[-1]))
    for op in run:
        body.append(op)
    func.ReturnOp([], ip=ir.InsertionPoint(body))
    kind = ir.FunctionType.get([value.type for value in given], [])
    part.attributes["function_type"] = ir.TypeAttr.get(kind)
