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

// -----

// What depends on constants alone needs no unit, and neither does its assertion.
#each = affine_map<(i) -> (i)>
!F = tensor<2xf32>
// CHECK-NOT:   math.sqrt
// CHECK-LABEL: phs.pe @mulf
// CHECK-NOT:   arith.divf
func.func @batch_norm(%x: !F) -> !F {
  %variance = arith.constant dense<[2.0, 3.0]> : !F
  %zero = arith.constant 0.0 : f32
  %one = arith.constant 1.0 : f32
  %scale = linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel"]}
      ins(%variance : !F) outs(%x : !F) {
  ^bb0(%v: f32, %old: f32):
    %root = math.sqrt %v : f32
    %fine = arith.cmpf one, %root, %zero : f32
    cf.assert %fine, "a variance is zero"
    %inverse = arith.divf %one, %root : f32
    linalg.yield %inverse : f32
  } -> !F
  %y = arith.mulf %x, %scale : !F
  return %y : !F
}

// -----

// A cube is two products, and a division by 4 is a third.
!F = tensor<8xf32>
// CHECK-LABEL: phs.pe @divf
// CHECK-COUNT-3: arith.mulf
// CHECK-NOT:   arith.divf
func.func @cube(%x: !F) -> !F {
  %three = arith.constant dense<3.0> : !F
  %four = arith.constant dense<4.0> : !F
  %cube = math.powf %x, %three : !F
  %y = arith.divf %cube, %four : !F
  return %y : !F
}
