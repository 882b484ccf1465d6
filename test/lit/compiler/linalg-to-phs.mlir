// RUN: npu-opt %s --normalise --linalg-to-phs --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s
// RUN: npu-opt %s --normalise --linalg-to-phs=fuse=false --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s --check-prefix=APART

!V = tensor<?xi32>
// CHECK-LABEL: phs.pe @mul
// CHECK:       arith.addi
// CHECK-NOT:   phs.pe
// CHECK:       arith.muli
// APART-LABEL: phs.pe @add
// APART:       arith.addi
// APART-LABEL: phs.pe @mul
// APART-NOT:   arith.addi
// APART:       arith.muli
func.func @any_size(%x: !V, %y: !V) -> !V {
  %a = linalg.add ins(%x, %y : !V, !V) outs(%x : !V) -> !V
  %b = linalg.mul ins(%a, %y : !V, !V) outs(%x : !V) -> !V
  return %b : !V
}

// -----

!A = tensor<8x8xi8>
!C = tensor<8x8xi32>
// CHECK-LABEL: phs.pe @matmul
// CHECK-SAME:  combine
// CHECK:       arith.muli
// CHECK:       phs.pe @{{.*}}reduce
// CHECK:       arith.addi
func.func @contraction(%a: !A, %b: !A, %c: !C) -> !C {
  %y = linalg.matmul ins(%a, %b : !A, !A) outs(%c : !C) -> !C
  return %y : !C
}

// -----

!F = tensor<8x8xf32>
// Copies and floats need no PE.
// CHECK-LABEL: module {
// CHECK-NEXT:  }
func.func @nothing(%x: !F) -> !F {
  %t = linalg.transpose ins(%x : !F) outs(%x : !F) permutation = [1, 0]
  %y = arith.addf %t, %x : !F
  return %y : !F
}

// -----

!V = tensor<8xi32>
#each = affine_map<(i) -> (i)>
func.func @no_contraction(%x: !V) -> !V {
  // expected-error @+1 {{the matrix engine cannot run 'generic', which is no contraction}}
  %y = linalg.generic {indexing_maps = [#each], iterator_types = ["parallel"]}
    outs(%x : !V) attrs = {npu.unit = "matrix"} {
  ^bb0(%a: i32):
    %m = arith.muli %a, %a : i32
    linalg.yield %m : i32
  } -> !V
  return %y : !V
}
