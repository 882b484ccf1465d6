// RUN: npu-opt %s --fuse-for-core | FileCheck %s

// The elementwise operations fuse. The product would compute each of them four times, so it does not.
// CHECK-LABEL: func.func @layer
// CHECK:         linalg.generic
// CHECK:           arith.xori
// CHECK-NEXT:      arith.subi
// CHECK-NEXT:      linalg.yield
// CHECK:         linalg.generic {{.*}}"reduction"
// CHECK-NOT:     linalg.generic
func.func @layer(%a: tensor<4x4xi32>, %b: tensor<4x4xi32>) -> tensor<4x4xi32> {
  %x = arith.xori %a, %b : tensor<4x4xi32>
  %s = arith.subi %x, %b : tensor<4x4xi32>
  %y = linalg.matmul ins(%s, %b : tensor<4x4xi32>, tensor<4x4xi32>)
      outs(%a : tensor<4x4xi32>) -> tensor<4x4xi32>
  return %y : tensor<4x4xi32>
}
