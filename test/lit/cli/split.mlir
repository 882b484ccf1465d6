// A fault in one piece has its true line, and does not stop the others.
// RUN: not npu-opt %s --split-input-file 2> %t | FileCheck %s
// RUN: FileCheck %s --check-prefix=ERROR < %t

// CHECK: func.func private @same()
func.func private @same()

// -----

// ERROR: split.mlir:11:{{[0-9]+}}: error: custom op
func.func private same()

// -----

// CHECK: // ---{{--}}
// CHECK: func.func private @same(i8)
func.func private @same(i8)
