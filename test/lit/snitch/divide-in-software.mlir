// RUN: npu-opt %s --snitch-divide-in-software | FileCheck %s

// CHECK:         llvm.call @npu_sqrt_double
// CHECK:         llvm.fpext
// CHECK:         llvm.call @npu_divide_float
// CHECK-NEXT:    llvm.fptrunc
// CHECK-COUNT-2: llvm.call @npu_divide_double
llvm.func @divisions(%x: f64, %half: f16, %pair: vector<2xf64>) {
  %root = llvm.intr.sqrt(%x) : (f64) -> f64
  %one = llvm.fdiv %half, %half : f16
  %ones = llvm.fdiv %pair, %pair : vector<2xf64>
  llvm.return
}
