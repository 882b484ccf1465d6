// RUN: npu-compile --ops %S/Inputs/ops.mlir --matrix 4x4x4 --set scratchpad.kib=4 -o %t
// RUN: npu-opt %s --npu %t --normalise --dispatch --split-input-file | FileCheck %s

!V = tensor<64xi32>
// CHECK-LABEL: func.func @fuses_what_maps
// CHECK:       %[[Y:\w+]] = linalg.generic {{.*}}npu.fused = ["add"], npu.name = "mul"{{.*}}npu.unit = "vector"
// CHECK:       %[[SUM:\w+]] = arith.addi
// CHECK-NEXT:  arith.muli {{.*}}%[[SUM]]
// CHECK-NOT:   linalg.generic
// CHECK:       return %[[Y]]
func.func @fuses_what_maps(%x: !V, %y: !V) -> !V {
  %a = linalg.add ins(%x, %y : !V, !V) outs(%x : !V) -> !V
  %b = linalg.mul ins(%a, %y : !V, !V) outs(%x : !V) -> !V
  return %b : !V
}

// -----

!V = tensor<64xi32>
#each = affine_map<(i) -> (i)>
// CHECK-LABEL: func.func @splits_what_does_not
// CHECK:       %[[A:\w+]] = linalg.generic {{.*}}"generic/1", npu.reason = "its body takes several jobs"
// CHECK:       %[[B:\w+]] = linalg.generic {{.*}}ins({{.*}}%[[A]]{{.*}}"generic/2", npu.reason = "this NPU has no unit for arith.divui on i32", npu.unit = "core"
// CHECK:       linalg.generic {{.*}}ins({{.*}}%[[B]]{{.*}}"generic/3"{{.*}}npu.unit = "vector"
func.func @splits_what_does_not(%x: !V, %y: !V) -> !V {
  %z = linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel"]}
    ins(%x : !V) outs(%y : !V) {
  ^bb0(%a: i32, %b: i32):
    %m = arith.muli %a, %b : i32
    %d = arith.divui %m, %b : i32
    %s = arith.addi %d, %a : i32
    linalg.yield %s : i32
  } -> !V
  return %z : !V
}

// -----

!A = tensor<8x8xi8>
!C = tensor<8x8xi32>
// CHECK-LABEL: func.func @contraction_and_copy
// CHECK:       npu.name = "matmul", npu.reason = "it is a contraction"{{.*}}npu.unit = "matrix"
// CHECK:       npu.name = "transpose", npu.reason = "it only moves data", npu.unit = "dma"
func.func @contraction_and_copy(%a: !A, %c: !C) -> (!C, !A) {
  %y = linalg.matmul ins(%a, %a : !A, !A) outs(%c : !C) -> !C
  %t = linalg.transpose ins(%a : !A) outs(%a : !A) permutation = [1, 0]
  return %y, %t : !C, !A
}

// -----

// CHECK-LABEL: func.func @a_slice_is_an_access
// CHECK-SAME:  (%[[X:\w+]]: tensor<200xi32>
// CHECK-NOT:   tensor.extract_slice
// CHECK:       linalg.generic {{.*}}ins({{.*}}%[[X]]
func.func @a_slice_is_an_access(%x: tensor<200xi32>, %y: tensor<64xi32>) -> tensor<64xi32> {
  %part = tensor.extract_slice %x[5] [64] [3] : tensor<200xi32> to tensor<64xi32>
  %sum = arith.addi %part, %y : tensor<64xi32>
  return %sum : tensor<64xi32>
}

// -----

// CHECK-LABEL: func.func @tiny_beside_large
// CHECK:       npu.reason = "it is elementwise"
// CHECK:       npu.reason = "it has only 2 iterations", npu.unit = "core"
func.func @tiny_beside_large(%x: tensor<999xi32>, %y: tensor<2xi32>)
    -> (tensor<999xi32>, tensor<2xi32>) {
  %a = arith.muli %x, %x : tensor<999xi32>
  %b = arith.muli %y, %y : tensor<2xi32>
  return %a, %b : tensor<999xi32>, tensor<2xi32>
}

// -----

// CHECK-LABEL: func.func @results_of_two_ranks
// CHECK:       npu.reason = "its results are not reduced over the same loops", npu.unit = "core"
func.func @results_of_two_ranks(%x: tensor<8x8xi32>, %sums: tensor<8xi32>)
    -> (tensor<8x8xi32>, tensor<8xi32>) {
  %y:2 = linalg.generic {
    indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>],
    iterator_types = ["parallel", "reduction"]} outs(%x, %sums : tensor<8x8xi32>, tensor<8xi32>) {
  ^bb0(%a: i32, %sum: i32):
    %next = arith.addi %sum, %a : i32
    linalg.yield %next, %next : i32, i32
  } -> (tensor<8x8xi32>, tensor<8xi32>)
  return %y#0, %y#1 : tensor<8x8xi32>, tensor<8xi32>
}

// -----

!V = memref<8xi32>
// CHECK-LABEL: func.func @nested
// CHECK:       npu.reason = "its body has control flow or side effects"
// CHECK:       npu.reason = "it is inside another operation's body"
func.func @nested(%x: !V, %y: !V) {
  linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
    outs(%x : !V) {
  ^bb0(%a: i32):
    linalg.add ins(%y, %y : !V, !V) outs(%y : !V)
    linalg.yield %a : i32
  }
  return
}
