// RUN: npu-opt %s --snitch-dispatch | FileCheck %s
// RUN: npu-opt %s --snitch-dispatch=strict --verify-diagnostics

!Low = memref<7xf64, strided<[1]>>
!High = memref<7xf64, strided<[1], offset: 1>>
// CHECK: npu.reason = "it streams through the FPU", npu.unit = "vector"
// CHECK: npu.reason = "Snitch streams only f64, not i32", npu.unit = "core"
// CHECK: npu.reason = "Snitch's FPU has no divider", npu.unit = "core"
// CHECK: npu.reason = "it reads and writes the same memory out of step", npu.unit = "core"
func.func @reasons(%x: memref<8xf64>, %n: memref<8xi32>, %m: memref<8xi32>) {
  linalg.add ins(%x, %x : memref<8xf64>, memref<8xf64>) outs(%x : memref<8xf64>)
  // expected-error @+1 {{'copy' cannot stream: Snitch streams only f64, not i32}}
  memref.copy %n, %m : memref<8xi32> to memref<8xi32>
  linalg.div ins(%x, %x : memref<8xf64>, memref<8xf64>) outs(%x : memref<8xf64>)
  %low = memref.subview %x[0] [7] [1] : memref<8xf64> to !Low
  %high = memref.subview %x[1] [7] [1] : memref<8xf64> to !High
  linalg.copy ins(%low : !Low) outs(%high : !High)
  return
}
