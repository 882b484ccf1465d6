// RUN: npu-compile --ops %S/Inputs/ops.mlir --matrix 4x4x4 --set scratchpad.kib=4 -o %t
// RUN: npu-opt %s --npu %t --operands-on-chip --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s

// CHECK-LABEL: func.func @buffers_alone
// CHECK-SAME:  memref<17xi8> {npu.scratchpad_offset = 0 : i64}, %{{\w+}}: i32,
// CHECK-SAME:  memref<4xi32> {npu.scratchpad_offset = {{[1-9][0-9]+}} : i64})
func.func @buffers_alone(%x: memref<17xi8>, %scalar: i32, %y: memref<4xi32>) {
  return
}

// -----

// expected-error @+1 {{the arguments and results take 5 KiB, but the scratchpad holds 4 KiB}}
func.func @too_large(%x: memref<1024xi32>, %y: memref<1024xi8>) {
  return
}
