// RUN: npu-compile --ops %S/Inputs/ops.mlir --matrix 4x4x4 --set scratchpad.kib=4 -o %t
// RUN: npu-opt %s --npu %t --normalise --dispatch --bufferize --plan --split-input-file \
// RUN:   | FileCheck %s

// CHECK-LABEL: func.func @generated
// CHECK:       npu.reason = "it computes its elements one by one", npu.unit = "core"
func.func @generated(%x: tensor<60xindex>) -> tensor<64xindex> {
  %y = tensor.pad %x low[1] high[3] {
  ^bb0(%i: index):
    %square = arith.muli %i, %i : index
    tensor.yield %square : index
  } : tensor<60xindex> to tensor<64xindex>
  return %y : tensor<64xindex>
}

// -----

!F = memref<4xf32>
// CHECK-LABEL: func.func @small_copy
// CHECK:       npu.reason = "it moves a few elements for the core", npu.unit = "core"
func.func @small_copy(%x: !F, %y: !F) {
  memref.copy %x, %y : !F to !F
  linalg.add ins(%x, %y : !F, !F) outs(%y : !F)
  return
}

// -----

!V = memref<64xi32>
// CHECK-LABEL: func.func @recursion
// CHECK:       npu.reason = "its function calls itself", npu.unit = "core"
func.func @recursion(%x: !V, %more: i1) {
  func.call @again(%x, %more) : (!V, i1) -> ()
  return
}
func.func private @again(%x: !V, %more: i1) {
  linalg.add ins(%x, %x : !V, !V) outs(%x : !V)
  scf.if %more {
    %no = arith.constant false
    func.call @again(%x, %no) : (!V, i1) -> ()
  }
  return
}
