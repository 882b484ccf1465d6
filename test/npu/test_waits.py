"""Every wait that the compiler places is needed, and `--stress` would notice its loss."""

import pytest
from torch_mlir import ir

from npu_compile import simulation
from npu_compile.dialects import marks
from npu_compile.dialects.base import walk
from npu_compile.npu.flags import PlaceFlags
from npu_compile.support.errors import CompileError

# Results are scattered, so copy-out is the slowest stage and each earlier one could overtake it.
ADD = """
!In = memref<384xi32>
!Out = memref<384xi32, strided<[2]>>
func.func @kernel(%a: !In, %b: !In, %c: memref<768xi32>) {
  %out = memref.subview %c[0] [384] [2] : memref<768xi32> to !Out
  linalg.add ins(%a, %b : !In, !In) outs(%out : !Out)
  return
}"""
MATMUL = """
!Out = memref<48x6xi32, strided<[12, 2]>>
func.func @kernel(%a: memref<48x8xi8>, %b: memref<8x6xi8>, %c: memref<48x12xi32>) {
  %out = memref.subview %c[0, 0] [48, 6] [1, 2] : memref<48x12xi32> to !Out
  linalg.matmul ins(%a, %b : memref<48x8xi8>, memref<8x6xi8>) outs(%out : !Out)
  return
}"""
DOUBLE = {operand: {"buffers": 2} for operand in ("in0", "out0")}
PIPELINES = {
    "vector": (ADD, {"add": {"tile": {"d0": 64}, "in1": {"buffers": 2}, **DOUBLE}}),
    "matrix": (MATMUL, {"matmul": {"tile": {"d0": 8}, "init0": {"buffers": 2}, **DOUBLE}}),
}


def waits(module):
    return [
        (op, key, unit)
        for op in walk(module)
        for key in (marks.AFTER, marks.AFTER_AT_START, marks.WAIT)
        if key in op.attributes
        for unit, lag in enumerate(op.attributes[key])
        if lag
    ]


def fails(folder, seed):
    try:
        return not simulation.run(folder, stress=True, seed=seed).match
    except CompileError:
        return True


@pytest.mark.parametrize("name", PIPELINES)
def test_leaving_out_any_one_wait_fails(compiler, roomy, monkeypatch, name):
    (text, schedule), place, placed = PIPELINES[name], PlaceFlags.apply, []

    def compile_without(dropped):
        def apply(self, module):
            place(self, module)
            placed[:] = [f"{op.name} on unit {unit}" for op, _, unit in waits(module)]
            if dropped is not None:
                op, key, unit = waits(module)[dropped]
                lags = [lag * (n != unit) for n, lag in enumerate(op.attributes[key])]
                op.attributes[key] = ir.DenseI64ArrayAttr.get(lags)

        monkeypatch.setattr(PlaceFlags, "apply", apply)
        return compiler(text, roomy, schedule).folder

    whole = compile_without(None)
    assert not any(fails(whole, seed) for seed in range(3))
    assert len(placed) >= 5  # both ways between the three stages, and the return
    folders = [compile_without(number) for number in range(len(placed))]
    missed = [
        (number, placed[number])
        for number, folder in enumerate(folders)
        if not any(fails(folder, seed) for seed in range(4))
    ]
    assert not missed
