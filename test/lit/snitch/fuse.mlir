// RUN: npu-opt %s --normalise --fuse-for-snitch --split-input-file | FileCheck %s

!T = tensor<8xf64>
// Two inputs and the result take the three streams, so the third input gets a job of its own.
// CHECK-LABEL: func.func @three_streams
// CHECK:       linalg.generic {{.*}}npu.name = "mulf"
// CHECK:       linalg.generic {{.*}}npu.fused = ["addf"], npu.name = "negf"
// CHECK-NOT:   linalg.generic
func.func @three_streams(%a: !T, %b: !T, %c: !T) -> !T {
  %product = arith.mulf %a, %b : !T
  %sum = arith.addf %product, %c : !T
  %result = arith.negf %sum : !T
  return %result : !T
}

// -----

!T = tensor<8xf64>
// What streams stays apart from what does not.
// CHECK-LABEL: func.func @division
// CHECK-COUNT-2: linalg.generic
func.func @division(%a: !T, %b: !T) -> !T {
  %square = arith.mulf %a, %a : !T
  %result = arith.divf %square, %b : !T
  return %result : !T
}
