// RUN: npu-opt %s --normalise --split-input-file --verify-diagnostics | FileCheck %s
// RUN: npu-opt %s --normalise=fast-math=true --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s --check-prefix=FAST

!V = tensor<8xi32>
// CHECK-LABEL: func.func @names
// CHECK-SAME:  (%[[X:\w+]]: tensor<8xi32>)
// CHECK:       %[[A:\w+]] = linalg.generic {{.*}} ins(%[[X]], %[[X]] : {{.*}}npu.name = "add"
// CHECK:       %[[B:\w+]] = linalg.generic {{.*}} ins(%[[A]], %[[X]] : {{.*}}npu.name = "add#2"
// CHECK:       linalg.generic {{.*}} ins(%[[B]], %[[X]] : {{.*}}npu.name = "xori"
// CHECK:       arith.xori {{.*}} : i32
// CHECK-NOT:   arith.muli
// CHECK-NOT:   @helper
func.func @names(%x: !V) -> !V {
  %a = linalg.add ins(%x, %x : !V, !V) outs(%x : !V) -> !V
  %b = linalg.add ins(%a, %x : !V, !V) outs(%x : !V) -> !V
  %c = func.call @helper(%b, %x) : (!V, !V) -> !V
  %unused = arith.muli %c, %c : !V
  return %c : !V
}
func.func private @helper(%x: !V, %y: !V) -> !V {
  %z = arith.xori %x, %y : !V
  return %z : !V
}

// -----

!V = tensor<2x8xf32>
// CHECK-LABEL: func.func @softmax
// CHECK-NOT:   linalg.softmax
// CHECK:       math.exp
// CHECK:       arith.divf
func.func @softmax(%x: !V) -> !V {
  %y = linalg.softmax dimension(1) ins(%x : !V) outs(%x : !V) -> !V
  return %y : !V
}

// -----

!V = memref<?x8xf32>
func.func @softmax_on_memrefs(%x: !V, %y: !V) {
  // expected-error @+1 {{this 'linalg.softmax' cannot be decomposed}}
  linalg.softmax dimension(1) ins(%x : !V) outs(%y : !V)
  return
}

// -----

// The argmax needs the maximum, but the maximum does not need the argmax.
#row = affine_map<(i, j) -> (i)>
#argmax = {
  indexing_maps = [affine_map<(i, j) -> (i, j)>, #row, #row],
  iterator_types = ["parallel", "reduction"]
}
!V = tensor<2x8xf32>
!M = tensor<2xf32>
!I = tensor<2xindex>
// CHECK-LABEL: func.func @dead_results
// CHECK:       arith.maximumf
// CHECK-NEXT:  linalg.yield %{{\w+}} : f32
// CHECK:       linalg.yield %{{\w+}}, %{{\w+}} : f32, index
// FAST-LABEL:  func.func @dead_results
// FAST:        arith.addf {{.*}} fastmath<reassoc,contract>
func.func @dead_results(%x: !V, %m: !M, %n: !I) -> (!M, !I) {
  %a:2 = linalg.generic #argmax ins(%x : !V) outs(%m, %n : !M, !I) {
  ^bb0(%v: f32, %best: f32, %at: index):
    %j = linalg.index 1 : index
    %more = arith.cmpf ogt, %v, %best : f32
    %place = arith.select %more, %j, %at : index
    %most = arith.maximumf %v, %best : f32
    linalg.yield %most, %place : f32, index
  } -> (!M, !I)
  %twice = arith.addf %a#0, %a#0 : !M
  %b:2 = linalg.generic #argmax ins(%x : !V) outs(%m, %n : !M, !I) {
  ^bb0(%v: f32, %best: f32, %at: index):
    %j = linalg.index 1 : index
    %more = arith.cmpf ogt, %v, %best : f32
    %place = arith.select %more, %j, %at : index
    %most = arith.maximumf %v, %best : f32
    linalg.yield %most, %place : f32, index
  } -> (!M, !I)
  return %twice, %b#1 : !M, !I
}
