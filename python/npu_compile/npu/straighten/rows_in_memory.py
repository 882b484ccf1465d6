"""
Raises a loop on memrefs.

Each nest then runs for all steps before the next nest starts. That keeps the result if the steps
share nothing that one of them writes. A nest may also accumulate in one place, or compute each
slice from the one before it, if no other nest touches that memory.
"""

from dataclasses import replace

from torch_mlir import ir

from npu_compile.dialects.base import behind, defining_op, walk
from npu_compile.lowering.memrefs import share_memory
from npu_compile.lowering.overlap import is_out_of_step
from npu_compile.nest.access import Access
from npu_compile.nest.nest import Nest, Operand
from npu_compile.nest.read import lies_apart, shape_of
from npu_compile.nest.tables import Tensor
from npu_compile.npu.straighten.indices import element_at
from npu_compile.npu.straighten.scans import Scan
from npu_compile.npu.straighten.steps import Raiser, require


class MemrefRaiser(Raiser):
    allowed = ("memref.subview", "memref.copy", "memref.alloc")

    def results(self) -> list[ir.Value]:
        for op in walk(self.loop, "memref.alloc"):
            require(
                op.result.type
                == ir.MemRefType.get(shape_of(op.result), op.result.type.element_type)
            )
            self.raised[op.result] = self._room_for(op.result)
        nests = {op: self._raised(nest) for op, nest in self.nests.items()}
        for op, nest in nests.items():
            written = [output.source for output in self.nests[op].outputs]
            if all(map(self._is_private, written)):
                self._write(nest, op)
            else:
                others = (each for key, each in self.nests.items() if key != op)
                touched = (o.source for each in others for o in each.inputs + each.outputs)
                require(not any(share_memory(a, b) for a in touched for b in written))
                self._write_recurrence(op, nest)
        return []

    def _raised(self, step: Nest[Tensor]) -> Nest[Tensor]:
        nest = self._with_steps(step)
        outputs = tuple(self._operand(o.source, o.access, nest.bounds) for o in nest.outputs)
        nest = replace(nest, outputs=outputs)
        for number, operand in enumerate(step.inputs):  # Equal operands must stay equal.
            if operand in step.outputs:
                nest = nest.with_input(number, outputs[step.outputs.index(operand)])
        return nest.with_accesses(lambda access: access.within(nest.bounds))

    def _is_private(self, value: ir.Value) -> bool:
        """Says whether no other step touches the memory that `value` has in one step."""
        if behind(value, ["memref.subview"]) in self.raised:
            return True
        view = defining_op(value)
        if not view or view.name != "memref.subview" or value not in self.indices.inside:
            return False
        whole, (bounds, dense) = view.operands[0], self._all_of(value)
        at = self._place(view, shape_of(whole), dense, bounds)
        placed = element_at(shape_of(whole), [index.access for index in at], len(bounds))
        apart = placed.strides[0] and placed.is_injective(bounds) and lies_apart(whole)
        operands = (o.source for nest in self.nests.values() for o in nest.inputs + nest.outputs)
        makers = [defining_op(other) for other in operands if share_memory(other, value)]
        return bool(apart and whole not in self.indices.inside) and all(
            maker
            and (maker.name, list(maker.operands)[:1]) == (view.name, [whole])
            and self._slice(maker) == self._slice(view)
            for maker in makers
        )

    def _write_recurrence(self, op: ir.Operation, nest: Nest[Tensor]) -> None:
        output, step = nest.outputs[0], self.nests[op]
        reads = [n for n, o in enumerate(nest.inputs) if share_memory(o.source, output.source)]
        require(len(nest.outputs) == len(reads) == 1 and nest.accumulators[0] in (None, reads[0]))
        require(output.access.is_injective(nest.bounds) and lies_apart(output.source))
        before = replace(output.access, offset=output.access.offset - output.access.strides[0])
        require(nest.inputs[reads[0]] == Operand(output.source, before))
        nest = replace(nest, reduced=nest.reduced | {0}, accumulators=(reads[0],))
        require(self.is_one_job(nest))
        if not output.access.strides[0]:
            require(not is_out_of_step(nest))
            self._write(nest, op)
            return
        require(self.limit is None)  # A scan has no loop over the steps to limit.
        one = step.outputs[0]
        like = Operand[Tensor](one.source, Access(one.access.offset, (0, *one.access.strides)))
        scan = Scan(replace(nest, outputs=(like,)), lambda made: self._write(made, op))
        scan.into([output])
