// RUN: npu-opt %s --split-input-file --bufferize | FileCheck %s

// A result is computed in its parameter, also through a reshape, and attributes survive.
// CHECK-LABEL: func.func @in_place
// CHECK-SAME:    (%[[A:.*]]: memref<2x3xi32>, %[[OUT:.*]]: memref<6xi32>) {
// CHECK-NEXT:    %[[VIEW:.*]] = memref.expand_shape %[[OUT]]
// CHECK-NEXT:    linalg.add {npu.mark} ins(%[[A]], %[[A]] : {{.*}}) outs(%[[VIEW]] :
// CHECK-NEXT:    return
func.func @in_place(%a: tensor<2x3xi32>) -> tensor<6xi32> {
  %empty = tensor.empty() : tensor<2x3xi32>
  %sum = linalg.add {npu.mark} ins(%a, %a : tensor<2x3xi32>, tensor<2x3xi32>)
      outs(%empty : tensor<2x3xi32>) -> tensor<2x3xi32>
  %flat = tensor.collapse_shape %sum [[0, 1]] : tensor<2x3xi32> into tensor<6xi32>
  return %flat : tensor<6xi32>
}

// -----

// CHECK-LABEL: func.func @arguments_are_not_written
// CHECK-SAME:    (%[[A:.*]]: memref<4x4xi32>, %[[OUT:.*]]: memref<4x4xi32>) {
// CHECK-NEXT:    memref.copy %[[A]], %[[OUT]]
// CHECK-NEXT:    linalg.matmul ins(%[[A]], %[[A]] : {{.*}}) outs(%[[OUT]] :
// CHECK-NEXT:    return
func.func @arguments_are_not_written(%a: tensor<4x4xi32>) -> tensor<4x4xi32> {
  %y = linalg.matmul ins(%a, %a : tensor<4x4xi32>, tensor<4x4xi32>)
      outs(%a : tensor<4x4xi32>) -> tensor<4x4xi32>
  return %y : tensor<4x4xi32>
}

// -----

// CHECK-LABEL: func.func @producer_writes_into_the_padding
// CHECK-SAME:    (%[[A:.*]]: memref<4xi8>, %[[OUT:.*]]: memref<7xi8>) {
// CHECK-NOT:     memref.alloc
// CHECK:         linalg.fill ins({{.*}}) outs(%[[OUT]] :
// CHECK-NEXT:    %[[MIDDLE:.*]] = memref.subview %[[OUT]][1] [4] [1]
// CHECK-NEXT:    linalg.add ins({{.*}}) outs(%[[MIDDLE]] :
// CHECK-NEXT:    return
func.func @producer_writes_into_the_padding(%a: tensor<4xi8>) -> tensor<7xi8> {
  %empty = tensor.empty() : tensor<4xi8>
  %sum = linalg.add ins(%a, %a : tensor<4xi8>, tensor<4xi8>) outs(%empty : tensor<4xi8>) -> tensor<4xi8>
  %padded = tensor.pad %sum low[1] high[2] {
  ^bb0(%i: index):
    %c5 = arith.constant 5 : i8
    tensor.yield %c5 : i8
  } : tensor<4xi8> to tensor<7xi8>
  return %padded : tensor<7xi8>
}

// -----

// CHECK-LABEL: func.func @concat
// CHECK-NOT:     memref.alloc
// CHECK:         %[[HEAD:.*]] = memref.subview %arg1[0] [4] [1]
// CHECK:         linalg.add ins({{.*}}) outs(%[[HEAD]] :
// CHECK-NOT:     memref.copy
// CHECK:         %[[TAIL:.*]] = memref.subview %arg1[4] [4] [1]
// CHECK-NEXT:    linalg.mul ins({{.*}}) outs(%[[TAIL]] :
// CHECK-NEXT:    return
func.func @concat(%a: tensor<4xi8>) -> tensor<8xi8> {
  %empty = tensor.empty() : tensor<4xi8>
  %sum = linalg.add ins(%a, %a : tensor<4xi8>, tensor<4xi8>) outs(%empty : tensor<4xi8>) -> tensor<4xi8>
  %product = linalg.mul ins(%a, %a : tensor<4xi8>, tensor<4xi8>) outs(%empty : tensor<4xi8>) -> tensor<4xi8>
  %both = tensor.concat dim(0) %sum, %product : (tensor<4xi8>, tensor<4xi8>) -> tensor<8xi8>
  return %both : tensor<8xi8>
}

// -----

// CHECK-LABEL: func.func @shared_fill
// CHECK-NOT:     memref.{{alloc|copy}}
// CHECK-COUNT-2: linalg.fill
// CHECK-NOT:     memref.{{alloc|copy}}
// CHECK:         return
func.func @shared_fill(%a: tensor<4xi8>, %s: i8) -> (tensor<i8>, tensor<i8>) {
  %empty = tensor.empty() : tensor<i8>
  %start = linalg.fill ins(%s : i8) outs(%empty : tensor<i8>) -> tensor<i8>
  %sum = linalg.reduce { arith.addi } ins(%a : tensor<4xi8>) outs(%start : tensor<i8>) dimensions = [0]
  %max = linalg.reduce { arith.maxsi } ins(%a : tensor<4xi8>) outs(%start : tensor<i8>) dimensions = [0]
  return %sum, %max : tensor<i8>, tensor<i8>
}

// -----

// CHECK:       memref.global "private" constant @[[K:.*]] : memref<2xi8> = dense<[1, 2]>
// CHECK-LABEL: func.func @scalar_and_constant
// CHECK-SAME:    (%[[S:.*]]: i8, %[[FIRST:.*]]: memref<i8>, %[[SECOND:.*]]: memref<2xi8>) {
// CHECK-NEXT:    %[[VALUES:.*]] = memref.get_global
// CHECK-NEXT:    memref.store %[[S]], %[[FIRST]][]
// CHECK-NEXT:    memref.copy %[[VALUES]], %[[SECOND]]
func.func @scalar_and_constant(%s: i8) -> (i8, tensor<2xi8>) {
  %k = arith.constant dense<[1, 2]> : tensor<2xi8>
  return %s, %k : i8, tensor<2xi8>
}

// -----

// The loop carries no buffer: its tensor stays in the result's parameter.
// CHECK-LABEL: func.func @loop
// CHECK:         memref.copy %arg0, %[[OUT:arg2]]
// CHECK-NEXT:    scf.for %{{.*}} step %c1 {
// CHECK-NEXT:      %[[NEW:.*]] = memref.alloc
// CHECK-NEXT:      linalg.transpose ins(%[[OUT]] : {{.*}}) outs(%[[NEW]] :
// CHECK-NEXT:      memref.copy %[[NEW]], %[[OUT]]
// CHECK-NEXT:    }
// CHECK-NEXT:    return
func.func @loop(%a: tensor<4x4xi8>, %n: index) -> tensor<4x4xi8> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %y = scf.for %i = %c0 to %n step %c1 iter_args(%x = %a) -> tensor<4x4xi8> {
    %empty = tensor.empty() : tensor<4x4xi8>
    %t = linalg.transpose ins(%x : tensor<4x4xi8>) outs(%empty : tensor<4x4xi8>) permutation = [1, 0]
    scf.yield %t : tensor<4x4xi8>
  }
  return %y : tensor<4x4xi8>
}

// -----

// A loop that updates a tile in each step needs no copies.
// CHECK-LABEL: func.func @tiled_loop
// CHECK-NOT:     memref.{{alloc|copy}}
// CHECK:         return
func.func @tiled_loop(%a: tensor<8xi8>, %b: tensor<8xi8>) -> (tensor<8xi8>, tensor<8xi8>) {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %c8 = arith.constant 8 : index
  %empty = tensor.empty() : tensor<8xi8>
  %y:2 = scf.for %i = %c0 to %c8 step %c2 iter_args(%p = %empty, %q = %empty) -> (tensor<8xi8>, tensor<8xi8>) {
    %in = tensor.extract_slice %a[%i] [2] [1] : tensor<8xi8> to tensor<2xi8>
    %out = tensor.extract_slice %p[%i] [2] [1] : tensor<8xi8> to tensor<2xi8>
    %sum = linalg.add ins(%in, %in : tensor<2xi8>, tensor<2xi8>) outs(%out : tensor<2xi8>) -> tensor<2xi8>
    %p2 = tensor.insert_slice %sum into %p[%i] [2] [1] : tensor<2xi8> into tensor<8xi8>
    %one = tensor.extract %b[%i] : tensor<8xi8>
    %q2 = tensor.insert %one into %q[%i] : tensor<8xi8>
    scf.yield %p2, %q2 : tensor<8xi8>, tensor<8xi8>
  }
  return %y#0, %y#1 : tensor<8xi8>, tensor<8xi8>
}
