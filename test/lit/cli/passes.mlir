// Ours and MLIR's, in order, with one dash or two, as flags or as a pipeline.
// RUN: npu-opt %s --lower-tosa -canonicalize | FileCheck %s
// RUN: npu-opt --pass-pipeline='builtin.module(lower-tosa, func.func(cse,canonicalize{top-down=1}))' %s | FileCheck %s
// RUN: npu-opt -pass-pipeline lower-tosa - < %s -o %t && FileCheck %s < %t
// A pass that works on functions is nested for us.
// RUN: npu-opt %s --tosa-to-linalg --canonicalize="top-down=false max-iterations=3" | FileCheck %s

// CHECK-LABEL: func.func @add
// CHECK:         linalg.generic
// CHECK:           arith.addi
func.func @add(%a: tensor<4xi32>) -> tensor<4xi32> {
  %y = tosa.add %a, %a : (tensor<4xi32>, tensor<4xi32>) -> tensor<4xi32>
  return %y : tensor<4xi32>
}

// RUN: npu-opt %s --cse --lower-tosa --mlir-print-ir-before=lower-tosa --mlir-print-ir-after-all --mlir-timing -o %t 2>&1 | FileCheck %s --check-prefix=DUMP
// DUMP-NOT: Before cse
// DUMP:     {{[0-9.]+}} s cse
// DUMP:     IR Dump After cse
// DUMP:     IR Dump Before lower-tosa
// DUMP:       tosa.add
// DUMP:     IR Dump After lower-tosa
// DUMP:       linalg.generic
