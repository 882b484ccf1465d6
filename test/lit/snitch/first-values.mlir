// RUN: npu-opt %s --linalg-generalize-named-ops --linalg-to-stream --snitch-fuse-first-values | FileCheck %s

!M = memref<4x4xf64>
// CHECK-LABEL: func.func @bias
// CHECK-SAME:  %[[BIAS:\w+]]: memref<4xf64>
// CHECK-NOT:   stream.generic
// CHECK:       "stream.strided_read"(%[[BIAS]]) {bounds = array<i64: 4, 4>, offset = 0 : i64, strides = array<i64: 0, 1>}
// CHECK:       stream.generic
// CHECK-NOT:   stream.generic
func.func @bias(%a: !M, %c: !M, %bias: memref<4xf64>) {
  linalg.broadcast ins(%bias : memref<4xf64>) outs(%c : !M) dimensions = [0]
  linalg.matmul ins(%a, %a : !M, !M) outs(%c : !M)
  return
}

// CHECK-LABEL: func.func @read_in_between
// CHECK-COUNT-3: "stream.generic"
func.func @read_in_between(%a: !M, %b: !M, %c: !M, %first: f64) {
  linalg.fill ins(%first : f64) outs(%c : !M)
  linalg.copy ins(%c : !M) outs(%b : !M)
  linalg.matmul ins(%a, %a : !M, !M) outs(%c : !M)
  return
}
