// RUN: npu-opt %s | npu-opt - | FileCheck %s

// CHECK-LABEL: func.func @sums_through_a_channel
// CHECK-NEXT:  %[[IN:\w+]] = "stream.strided_read"(%arg0) {bounds = array<i64: 8, 16>, offset = 15 : i64, strides = array<i64: 16, -1>} : (memref<8x16xi32>) -> !stream.readable<i32>
// CHECK-NEXT:  %[[OUT:\w+]] = "stream.strided_write"(%arg1) {{.*}} -> !stream.writable<i32>
// CHECK-NEXT:  %[[QUEUE:\w+]]:2 = "stream.channel"()
// CHECK-NEXT:  "stream.generic"(%[[IN]], %arg2, %[[QUEUE]]#0)
// CHECK:       accumulators = array<i64: 1>, bounds = array<i64: 8, 16>{{.*}}reduced = 1
// CHECK-NEXT:  "stream.generic"(%[[QUEUE]]#1, %[[OUT]])
func.func @sums_through_a_channel(%x: memref<8x16xi32>, %y: memref<8xi32>, %first: i32) {
  %in = "stream.strided_read"(%x) {offset = 15, bounds = array<i64: 8, 16>,
    strides = array<i64: 16, -1>} : (memref<8x16xi32>) -> !stream.readable<i32>
  %out = "stream.strided_write"(%y) {offset = 0, bounds = array<i64: 8>, strides = array<i64: 1>}
    : (memref<8xi32>) -> !stream.writable<i32>
  %put, %get = "stream.channel"() : () -> (!stream.writable<i32>, !stream.readable<i32>)
  "stream.generic"(%in, %first, %put) ({
  ^bb0(%a: i32, %sum: i32):
    %next = arith.addi %sum, %a : i32
    "stream.yield"(%next) : (i32) -> ()
  }) {bounds = array<i64: 8, 16>, reduced = 1, accumulators = array<i64: 1>,
      operandSegmentSizes = array<i32: 2, 1>}
    : (!stream.readable<i32>, i32, !stream.writable<i32>) -> ()
  "stream.generic"(%get, %out) ({
  ^bb0(%a: i32):
    "stream.yield"(%a) : (i32) -> ()
  }) {bounds = array<i64: 8>, reduced = 0, accumulators = array<i64: -1>,
      operandSegmentSizes = array<i32: 1, 1>} : (!stream.readable<i32>, !stream.writable<i32>) -> ()
  return
}
