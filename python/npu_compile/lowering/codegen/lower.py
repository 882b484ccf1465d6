"""The pass that lowers what is left of a bufferized program to MLIR's LLVM dialect."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
from torch_mlir import ir
from torch_mlir.dialects import arith, llvm, memref
from torch_mlir.dialects.transform import interpreter

from npu_compile.dialects.base import defining_op, entry_function, error_at, replace_op, walk
from npu_compile.dialects.constants import constant_array
from npu_compile.dialects.elements import INDEX_BITS, Array
from npu_compile.dialects.inexact import keep_math_unfolded
from npu_compile.dialects.passes import Pass, run_upstream
from npu_compile.lowering.codegen.numerics import fix_numerics, rename
from npu_compile.lowering.codegen.reductions import lower_reductions
from npu_compile.lowering.memrefs import copy_with_linalg

TRIPLE = "riscv32-unknown-unknown-elf"
DATA_LAYOUT = "e-m:e-p:32:32-i64:64-n32-S128"
TO_LLVM = "convert-to-llvm{dynamic}"
ASSERT_HANDLER = "npu_assert_failed"


@dataclass(frozen=True)
class LowerToLlvm(Pass):
    """Lowers a bufferized program to the LLVM dialect, for rv32imc."""

    name: ClassVar[str] = "lower-to-llvm"

    def apply(self, module: ir.Module) -> None:
        attributes = module.operation.attributes
        attributes["llvm.target_triple"] = ir.StringAttr.get(TRIPLE)
        attributes["llvm.data_layout"] = ir.StringAttr.get(DATA_LAYOUT)
        attributes["dlti.dl_spec"] = ir.Attribute.parse(f"#dlti.dl_spec<index = {INDEX_BITS}>")
        entry_function(module).attributes["llvm.bareptr"] = ir.UnitAttr.get()
        run_upstream(module, "linalg-generalize-named-ops")
        lower_reductions(module)
        lower_to_loops(module)
        lower_loops(module)
        _report_assertions(module)
        for op in walk(module, "llvm.mlir.constant"):
            _hide_float_literal(op)


def _flatten_empty_arguments(entry: ir.Operation) -> None:
    """A bare pointer needs static strides, which a memref with an inner size of 0 lacks."""
    block = entry.regions[0].blocks[0]
    for argument in block.arguments:
        if isinstance(kind := argument.type, ir.MemRefType) and 0 in kind.shape[1:]:
            with ir.InsertionPoint.at_block_begin(block):
                argument.replace_all_uses_with(memref.alloca(kind, [], []))
            argument.set_type(ir.MemRefType.get([0], kind.element_type))
    kind = ir.FunctionType.get(
        [argument.type for argument in block.arguments], entry.opview.type.results
    )
    entry.attributes["function_type"] = ir.TypeAttr.get(kind)


def lower_to_loops(module: ir.Module) -> None:
    keep_math_unfolded(module)
    for function in walk(module, "func.func"):
        if "llvm.bareptr" in function.attributes:
            _flatten_empty_arguments(function)
    for op in walk(module, "memref.atomic_rmw"):
        _update_plainly(op)
    for copy in walk(module, "memref.copy"):
        if not all(_is_dense(value) for value in copy.operands):  # A dense one becomes memcpy.
            copy_with_linalg(copy)
    run_upstream(module, "convert-linalg-to-loops", "scf-forall-to-for")
    if _has_vectors(module):
        _simplify_vectors(module)


def _update_plainly(op: ir.Operation) -> None:
    """The core has no atomic instructions, and no other core to race with."""
    value, buffer, *indices = op.operands
    kind = arith.AtomicRMWKind(op.attributes["kind"].value).name
    with op.location, ir.InsertionPoint(op):
        old = memref.load(buffer, indices)
        if kind != "assign":
            name = f"arith.{kind}{'i' * kind.endswith(('s', 'u'))}"  # "maxs" is arith.maxsi.
            value = ir.Operation.create(name, [value.type], [old, value]).result
        memref.store(value, buffer, indices)
    replace_op(op, old)


def _has_vectors(module: ir.Module) -> bool:
    return any(op.name.startswith("vector.") for op in walk(module))


def _simplify_vectors(module: ir.Module) -> None:
    """Leaves only plain loads and stores as vectors' ways to memory."""
    run_upstream(module, "func.func(lower-vector-mask,lower-vector-multi-reduction)")
    script = ir.Module.parse((Path(__file__).parent / "vectors.mlir").read_text())
    for _ in range(2):  # Each of these steps makes work for the other.
        interpreter.apply_named_sequence(module, script.body.operations[0], script)
        run_upstream(module, "convert-vector-to-scf{full-unroll}")


def lower_loops(module: ir.Module) -> None:
    """Lowers to the LLVM dialect. The module's data layout gives the width of an index."""
    run_upstream(module, "memref-expand", "expand-strided-metadata", "lower-affine")
    fix_numerics(module)
    run_upstream(module, "convert-scf-to-cf", TO_LLVM)
    if _has_vectors(module):  # This pass assumes 64-bit indices, so it must see no memory access.
        run_upstream(module, "convert-vector-to-llvm", TO_LLVM)
    run_upstream(module, "reconcile-unrealized-casts")
    left = [op for op in walk(module)[1:] if not op.name.startswith("llvm.")]
    left += walk(module, "llvm.cmpxchg", "llvm.atomicrmw")
    if left:
        op = next((op for op in left if not op.name.startswith("builtin.")), left[0])
        raise error_at(
            op,
            f"'{op.name}' cannot be compiled for the control core",
            "write it with linalg, scf, arith and math operations",
        )


def _is_dense(buffer: ir.Value) -> bool:
    """Says whether upstream would copy it with memcpy: it has row-major strides, at any offset."""
    kind, maker = buffer.type, defining_op(buffer)
    if maker and maker.name == "memref.cast" and not _is_dense(maker.operands[0]):
        return False  # The copy will fold the cast away.
    if not kind.has_static_shape or 0 in kind.shape:
        return False
    strides, _ = kind.get_strides_and_offset()
    return all(stride == math.prod(kind.shape[axis + 1 :]) for axis, stride in enumerate(strides))


def _report_assertions(module: ir.Module) -> None:
    """Upstream turns a failed cf.assert into puts and abort, which firmware does not have."""
    for call in walk(module, "llvm.call"):
        if "callee" in call.attributes and call.attributes["callee"].value == "abort":
            call.erase()
    for function in walk(module, "llvm.func"):
        name = function.attributes["sym_name"].value
        if name == "puts":
            rename(module, function, ASSERT_HANDLER)
        elif name == "abort":
            function.erase()


def _hide_float_literal(op: ir.Operation) -> None:
    """MLIR's LLVM prints float literals in a form that llc 22 cannot read, so we give bits."""
    value = op.attributes["value"]
    if isinstance(value, ir.ArrayAttr):  # It is a complex number.
        parts = list(value)
        if not isinstance(parts[0], ir.FloatAttr):
            return
        floats = np.stack([_float_array(part) for part in parts])
    elif isinstance(value, ir.FloatAttr | ir.DenseFPElementsAttr):
        floats = _float_array(value)
    else:
        return
    with op.location, ir.InsertionPoint(op):
        replace_op(op, _from_bits(op.result.type, floats))


def _float_array(value: ir.Attribute) -> Array:
    if isinstance(value, ir.FloatAttr):
        value = ir.DenseElementsAttr.get_splat(ir.RankedTensorType.get([], value.type), value)
    return constant_array(value)


def _from_bits(kind: ir.Type, floats: Array) -> ir.Value:
    if floats.ndim > isinstance(kind, ir.VectorType):
        whole = llvm.mlir_poison(kind)
        part = kind.body[0] if isinstance(kind, llvm.StructType) else kind.element_type
        for number in range(len(floats)):
            whole = llvm.insertvalue(whole, _from_bits(part, floats[number, ...]), [number])
        return whole
    integer, bits = (
        ir.IntegerType.get_signless(8 * floats.itemsize),
        floats.view(f"i{floats.itemsize}"),
    )
    if floats.ndim:
        vector = ir.VectorType.get(floats.shape, integer)
        value = ir.DenseElementsAttr.get(np.ascontiguousarray(bits), type=vector)
    else:
        value = ir.IntegerAttr.get(integer, int(bits))
    return llvm.bitcast(kind, llvm.freeze(llvm.mlir_constant(value)))  # Unfrozen, it folds back.
