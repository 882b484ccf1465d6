// RUN: npu-opt %s --split-input-file --allocate | FileCheck %s

// CHECK:       memref.global "private" @npu_arena : memref<228xi8> = uninitialized
// CHECK-LABEL: func.func @chain
// CHECK:         arith.constant 0 : index
// CHECK:         arith.constant 128 : index
// CHECK:         arith.constant 0 : index
// CHECK-NOT:     memref.dealloc
func.func @chain(%in: memref<100xi8>) {
  %a = memref.alloc() : memref<100xi8>
  %b = memref.alloc() : memref<100xi8>
  %c = memref.alloc() : memref<100xi8>
  memref.copy %in, %a : memref<100xi8> to memref<100xi8>
  memref.copy %a, %b : memref<100xi8> to memref<100xi8>
  memref.copy %b, %c : memref<100xi8> to memref<100xi8>
  memref.dealloc %a : memref<100xi8>
  return
}

// -----

// %a lives through every step, though its last use comes before the first of %b.
// CHECK:       @npu_arena : memref<132xi8>
// CHECK-LABEL: func.func @loop
func.func @loop(%in: memref<4xi8>, %n: index) {
  %a = memref.alloc() : memref<4xi8>
  memref.copy %in, %a : memref<4xi8> to memref<4xi8>
  scf.for %i = %n to %n step %n {
    memref.copy %a, %in : memref<4xi8> to memref<4xi8>
    %b = memref.alloc() : memref<4xi8>
    memref.copy %in, %b : memref<4xi8> to memref<4xi8>
  }
  return
}

// -----

// %a lives on in a view of a branch's result.
// CHECK:       @npu_arena : memref<132xi8>
// CHECK-LABEL: func.func @alias
func.func @alias(%in: memref<4xi8>, %p: i1, %x: i8) {
  %chosen = scf.if %p -> memref<4xi8> {
    %a = memref.alloc() : memref<4xi8>
    memref.copy %in, %a : memref<4xi8> to memref<4xi8>
    scf.yield %a : memref<4xi8>
  } else {
    scf.yield %in : memref<4xi8>
  }
  %view = memref.subview %chosen[0] [2] [1] : memref<4xi8> to memref<2xi8, strided<[1]>>
  %b = memref.alloc() : memref<4xi8>
  memref.copy %in, %b : memref<4xi8> to memref<4xi8>
  linalg.fill ins(%x : i8) outs(%view : memref<2xi8, strided<[1]>>)
  return
}

// -----

// CHECK-LABEL: func.func @stack
// CHECK:         memref.alloca() : memref<4xi32>
// CHECK:         memref.view {{.*}} to memref<400xi32>
func.func @stack() {
  %small = memref.alloca() : memref<4xi32>
  %large = memref.alloca() : memref<400xi32>
  return
}
