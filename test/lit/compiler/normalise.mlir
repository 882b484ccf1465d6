// RUN: npu-opt %s --normalise --split-input-file --verify-diagnostics | FileCheck %s

!V = tensor<8xi32>
// CHECK-LABEL: func.func @names
// CHECK-SAME:  (%[[X:\w+]]: tensor<8xi32>)
// CHECK:       %[[A:\w+]] = linalg.generic {{.*}} ins(%[[X]], %[[X]] : {{.*}}npu.name = "add"
// CHECK:       %[[B:\w+]] = linalg.generic {{.*}} ins(%[[A]], %[[X]] : {{.*}}npu.name = "add#2"
// CHECK:       linalg.generic {{.*}} ins(%[[B]], %[[X]] : {{.*}}npu.name = "xori"
// CHECK:       arith.xori {{.*}} : i32
// CHECK-NOT:   arith.muli
// CHECK-NOT:   @helper
func.func @names(%x: !V) -> !V {
  %a = linalg.add ins(%x, %x : !V, !V) outs(%x : !V) -> !V
  %b = linalg.add ins(%a, %x : !V, !V) outs(%x : !V) -> !V
  %c = func.call @helper(%b, %x) : (!V, !V) -> !V
  %unused = arith.muli %c, %c : !V
  return %c : !V
}
func.func private @helper(%x: !V, %y: !V) -> !V {
  %z = arith.xori %x, %y : !V
  return %z : !V
}

// -----

!V = tensor<2x8xf32>
// CHECK-LABEL: func.func @softmax
// CHECK-NOT:   linalg.softmax
// CHECK:       math.exp
// CHECK:       arith.divf
func.func @softmax(%x: !V) -> !V {
  %y = linalg.softmax dimension(1) ins(%x : !V) outs(%x : !V) -> !V
  return %y : !V
}

// -----

!V = memref<2x8xf32>
func.func @softmax_on_memrefs(%x: !V, %y: !V) {
  // expected-error @+1 {{this 'linalg.softmax' cannot be decomposed}}
  linalg.softmax dimension(1) ins(%x : !V) outs(%y : !V)
  return
}
