// RUN: npu-opt %s --linalg-to-stream --split-input-file --verify-diagnostics | FileCheck %s

// The reduction moves innermost, and the fill becomes its first value.
// CHECK-LABEL: func.func @column_sums
// CHECK-SAME:  (%[[X:\w+]]: memref<8x16xi32>, %[[Y:\w+]]: memref<16xi32>, %[[FIRST:\w+]]: i32)
// CHECK-NEXT:  %[[IN:\w+]] = "stream.strided_read"(%[[X]]) {bounds = array<i64: 16, 8>, offset = 0 : i64, strides = array<i64: 1, 16>}
// CHECK-NEXT:  %[[OUT:\w+]] = "stream.strided_write"(%[[Y]]) {bounds = array<i64: 16>, offset = 0 : i64, strides = array<i64: 1>}
// CHECK-NEXT:  "stream.generic"(%[[IN]], %[[FIRST]], %[[OUT]])
// CHECK:       %[[NEXT:\w+]] = arith.addi
// CHECK-NEXT:  "stream.yield"(%[[NEXT]])
// CHECK-NEXT:  accumulators = array<i64: 1>, bounds = array<i64: 16, 8>{{.*}}reduced = 1
func.func @column_sums(%x: memref<8x16xi32>, %y: memref<16xi32>, %first: i32) {
  linalg.fill ins(%first : i32) outs(%y : memref<16xi32>)
  linalg.generic {indexing_maps = [affine_map<(k, j) -> (k, j)>, affine_map<(k, j) -> (j)>],
    iterator_types = ["reduction", "parallel"]}
    ins(%x : memref<8x16xi32>) outs(%y : memref<16xi32>) {
  ^bb0(%a: i32, %sum: i32):
    %next = arith.addi %sum, %a : i32
    linalg.yield %next : i32
  }
  return
}

// -----

!V = memref<8xi8>
#each = affine_map<(i) -> (i)>
// CHECK-LABEL: func.func @reversed_through_a_channel
// CHECK-NEXT:  %[[QUEUE:\w+]]:2 = "stream.channel"
// CHECK-NEXT:  %[[IN:\w+]] = "stream.strided_read"({{.*}}offset = 7 : i64, strides = array<i64: -1>
// CHECK:       "stream.generic"(%[[IN]], %{{\w+}}, %[[QUEUE]]#0)
// CHECK:       "stream.generic"(%[[QUEUE]]#1,
func.func @reversed_through_a_channel(%x: !V, %y: !V) {
  %queue = memref.alloca() {npu.handover} : !V
  linalg.generic {indexing_maps = [affine_map<(i) -> (7 - i)>, #each],
    iterator_types = ["parallel"]} ins(%x : !V) outs(%queue : !V) {
  ^bb0(%a: i8, %unused: i8):
    linalg.yield %a : i8
  }
  linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel"]}
    ins(%queue : !V) outs(%y : !V) {
  ^bb0(%a: i8, %unused: i8):
    linalg.yield %a : i8
  }
  return
}

// -----

// CHECK-LABEL: func.func @left_to_the_core
// CHECK-NEXT:  linalg.generic
func.func @left_to_the_core(%y: memref<8xi8>, %a: i8) {
  linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
    outs(%y : memref<8xi8>) attrs = {npu.unit = "core"} {
  ^bb0(%unused: i8):
    linalg.yield %a : i8
  }
  return
}

// -----

func.func @index(%y: memref<8xindex>) {
  // expected-error @+1 {{cannot stream: it needs memrefs for operands, and no linalg.index}}
  linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
    outs(%y : memref<8xindex>) {
  ^bb0(%unused: index):
    %i = linalg.index 0 : index
    linalg.yield %i : index
  }
  return
}
