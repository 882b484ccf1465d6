// RUN: npu-opt %s --linalg-to-stream --snitch-select-instructions --snitch-split | FileCheck %s --check-prefix=SPLIT
// RUN: npu-opt %s --linalg-to-stream --snitch-select-instructions --snitch-split --snitch-place | FileCheck %s --check-prefix=PLACE

// The product has only the loop along which it changes.
// SPLIT:      %[[PRODUCT:\w+]] = memref.alloc() : memref<4xf64>
// SPLIT:      "stream.strided_write"(%[[PRODUCT]]) {bounds = array<i64: 4>
// SPLIT:      opcode = "fmul.d"
// SPLIT:      "stream.strided_read"(%[[PRODUCT]]) {bounds = array<i64: 64, 4>, offset = 0 : i64, strides = array<i64: 0, 1>}
// SPLIT:      opcode = "fadd.d"

// PLACE:      npu.scratch_bytes = 64
// PLACE:      func.func @four_streams({{.*}}, %[[SCRATCH:\w+]]: memref<64xi8>)
// PLACE-NOT:  memref.get_global
// PLACE:      memref.view %[[SCRATCH]]
// PLACE-NOT:  memref.get_global
// PLACE:      func.func @npu.snitch.load
// PLACE:      memref.get_global @weights
// PLACE:      memref.copy
#column = affine_map<(i, j) -> (j)>
#each = affine_map<(i, j) -> (i, j)>
!M = memref<64x4xf64>
memref.global "private" constant @weights : memref<4xf64> = dense<[1.0, 2.0, 3.0, 4.0]>
func.func @four_streams(%v: memref<4xf64>, %x: !M, %y: !M) {
  %w = memref.get_global @weights : memref<4xf64>
  linalg.generic {indexing_maps = [#column, #column, #each, #each],
    iterator_types = ["parallel", "parallel"]}
    ins(%v, %w, %x : memref<4xf64>, memref<4xf64>, !M) outs(%y : !M) {
  ^bb0(%a: f64, %b: f64, %c: f64, %old: f64):
    %product = arith.mulf %a, %b : f64
    %sum = arith.addf %product, %c : f64
    linalg.yield %sum : f64
  }
  return
}
