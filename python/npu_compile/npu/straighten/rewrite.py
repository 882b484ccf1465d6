"""The pass that rewrites bodies and loops, and what it asks of an NPU."""

from collections import Counter
from dataclasses import dataclass
from typing import ClassVar

from torch_mlir import ir

from npu_compile.dialects import marks
from npu_compile.dialects.base import walk
from npu_compile.dialects.inexact import keep_math_unfolded, let_math_fold
from npu_compile.dialects.passes import Pass, run_upstream
from npu_compile.kernel.float_forms import cheapest_form, plain_form
from npu_compile.kernel.kernel import Kernel
from npu_compile.kernel.operations import OPERATIONS, spelling
from npu_compile.kernel.queries import has_units
from npu_compile.nest.nest import Nest
from npu_compile.nest.tables import Tensor
from npu_compile.nest.write import with_index_tables
from npu_compile.npu.pe_settings import vector_settings
from npu_compile.npu.straighten.bodies import straighten_body
from npu_compile.npu.straighten.masked import with_masked_terms
from npu_compile.npu.straighten.peel import as_scf_loops, forall_as_loops, peel_loops
from npu_compile.npu.straighten.picks import straighten_picks
from npu_compile.npu.straighten.places import without_tie_breaks
from npu_compile.npu.straighten.rows import TensorRaiser
from npu_compile.npu.straighten.rows_in_memory import MemrefRaiser
from npu_compile.pe.split import fits_some_pe, split_kernel
from npu_compile.target.description import Npu

MOST_PEELS = 5  # Each level of loops that is peeled doubles the code.


@dataclass(frozen=True)
class Straighten(Pass):
    """Turns loads and branches in bodies, and loops over slices, into ordinary generics."""

    name: ClassVar[str] = "straighten"

    def apply(self, module: ir.Module) -> None:
        straighten(module, None)


def straighten(module: ir.Module, npu: Npu | None) -> None:
    """Without `npu`, the hardware is still to be made for the result."""
    if any(marks.AS_WRITTEN in op.attributes for op in walk(module, "func.func")):
        return
    for op in reversed(walk(module, "scf.forall")):
        if walk(op, "linalg.generic", "tensor.parallel_insert_slice"):
            forall_as_loops(op)
    for op in reversed(walk(module, "affine.for", "scf.parallel")):
        if walk(op, "linalg.generic", "memref.copy", "tensor.insert_slice"):
            as_scf_loops(op)
    for _ in range(MOST_PEELS):
        if not peel_loops(module.operation):
            break
        keep_math_unfolded(module)
        run_upstream(module, "canonicalize")  # It puts the constant sizes into the types.
        let_math_fold(module)
    fit, gathers = Fit(npu), npu is None or npu.dma.gathers
    for op in _plain_generics(module):
        straighten_body(op, fit.needs_no_core, gathers)
    for op in _plain_generics(module) if gathers else ():
        straighten_picks(op)
    for op in _plain_generics(module):
        with_masked_terms(op, fit.needs_no_core, fit.is_one_job)
    for op in walk(module, "linalg.generic"):
        without_tie_breaks(op, fit.is_one_job)
    for loop in reversed(walk(module, "scf.for")):
        (TensorRaiser if len(loop.results) else MemrefRaiser).replace(loop, fit.is_one_job)


def _plain_generics(module: ir.Module) -> list[ir.Operation]:
    """Those that neither hold another nor lie in one."""
    outer = (
        op for op in walk(module, "linalg.generic") if not op.parent.name.startswith("linalg.")
    )
    return [op for op in outer if walk(op, "linalg.generic") == [op]]


@dataclass(frozen=True)
class Fit:
    """Says what an NPU can run, before fusion has shown which bodies it will be asked for."""

    npu: Npu | None

    def needs_no_core(self, nest: Nest[Tensor]) -> bool:
        kernel = _kernel(nest)
        if not has_units(kernel) or self.npu is None or self.is_one_job(nest):
            return has_units(kernel)
        vector = self.npu.vector
        return vector is not None and not any(
            piece.on_core for piece in split_kernel(vector.datapath, kernel).pieces
        )

    def is_one_job(self, nest: Nest[Tensor]) -> bool:
        """A PE that was made for a larger body counts, since fusion may give that body again."""
        kernel = _kernel(nest)
        if self.npu is None or not has_units(kernel):
            return fits_some_pe(kernel)
        vector, matrix = self.npu.vector, self.npu.matrix
        known = (each.kernel for each in vector.datapath.kernels) if vector else ()
        bodies = [_work(each) for each in known if len(each.results) >= len(kernel.results)]
        if matrix and len(kernel.results) == 1:
            bodies += [
                _work(combine.kernel) + _work(reduce.kernel)
                for combine in matrix.combine.kernels
                for reduce in matrix.reduce.kernels
            ]
        made_for = any(_work(cheapest_form(kernel)) <= body for body in bodies)
        return made_for or vector_settings(vector, kernel) is not None


def _kernel(nest: Nest[Tensor]) -> Kernel:
    return plain_form(with_index_tables(nest.simplified()).kernel)


def _work(kernel: Kernel) -> Counter[tuple[str, str]]:
    found = ((spelling(operation), operation.type) for operation in kernel.operations)
    return Counter(
        key for key in found if key[0] not in OPERATIONS or OPERATIONS[key[0]].mode != "cast"
    )
