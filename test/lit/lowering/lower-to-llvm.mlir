// RUN: npu-opt %s --split-input-file --verify-diagnostics --lower-to-llvm | FileCheck %s

// The accumulator is stored once, after its loop; indices have 32 bits.
// CHECK-LABEL: llvm.func @sum(%arg0: !llvm.ptr, %arg1: !llvm.ptr)
// CHECK:       ^[[LOOP:bb[0-9]+]](%{{.*}}: i32, %[[TOTAL:.*]]: i8):
// CHECK-NOT:     llvm.store
// CHECK:         llvm.br ^[[LOOP]]
// CHECK:         llvm.store %[[TOTAL]]
func.func @sum(%a: memref<8xi8>, %y: memref<i8>) {
  linalg.reduce { arith.addi } ins(%a : memref<8xi8>) outs(%y : memref<i8>) dimensions = [0]
  return
}

// -----

// CHECK-LABEL: llvm.func @floats
// CHECK:         %[[BITS:.*]] = llvm.mlir.constant(1036831949 : i32)
// CHECK-NEXT:    llvm.freeze %[[BITS]]
// CHECK:         llvm.call @math.exp.f32(
// CHECK:         llvm.call @npu_math_atanf
// CHECK-NOT:     fast
// CHECK:         llvm.call @npu_assert_failed
func.func @floats(%x: f32, %y: memref<f32>, %fine: i1) {
  %tenth = arith.constant 0.1 : f32
  %e = math.exp %x : f32
  %a = math.atan %e : f32
  %sum = arith.addf %a, %tenth fastmath<fast> : f32
  memref.store %sum, %y[] : memref<f32>
  cf.assert %fine, "not fine"
  return
}

// -----

func.func @left_over(%y: memref<index>) {
  // expected-error @+1 {{'gpu.thread_id' cannot be compiled for the control core}}
  %id = gpu.thread_id x
  memref.store %id, %y[] : memref<index>
  return
}
