// RUN: npu-opt %s --stream-to-snitch --cse | FileCheck %s
// RUN: npu-opt %s --stream-to-snitch --snitch-inline-runtime | FileCheck %s --check-prefix=INLINED

// The four rows are interleaved. The first step reads the first value, and the last one writes.
// CHECK-LABEL:   func.func @row_sums
// CHECK-SAME:    %[[FIRST:\w+]]: f64
// CHECK:         call @snrt_ssr_loop_2d
// CHECK:         call @snrt_ssr_repeat
// CHECK:         call @snrt_ssr_loop_1d
// CHECK:         call @snrt_ssr_read
// CHECK:         call @snrt_ssr_write
// CHECK:         snitch.streaming
// CHECK-COUNT-4: "snitch.fpu"(%[[FIRST]],
// CHECK-NEXT:    :4 = "snitch.loop"
// CHECK:         count = 48 : i64, frep
// CHECK-COUNT-4: snitch.push

// Both movers' first bound is 4, which one write to mover 31 sets.
// INLINED-NOT:   call
// INLINED:       "fence"
// INLINED:       scfgwi ${0:z}, 32  # snrt_ssr_repeat
// INLINED:       scfgwi ${0:z}, 95  # snrt_ssr_loop
// INLINED-NOT:   scfgwi ${0:z}, 6{{[45]}}
// INLINED:       scfgwi ${0:z}, 800  # snrt_ssr_read
// INLINED:       scfgwi ${0:z}, 897  # snrt_ssr_write
// INLINED-NOT:   func.func private
func.func @row_sums(%x: memref<4x50xf64>, %y: memref<4xf64>, %first: f64) {
  %in = "stream.strided_read"(%x) {offset = 0, bounds = array<i64: 4, 50>,
    strides = array<i64: 50, 1>} : (memref<4x50xf64>) -> !stream.readable<f64>
  %out = "stream.strided_write"(%y) {offset = 0, bounds = array<i64: 4>, strides = array<i64: 1>}
    : (memref<4xf64>) -> !stream.writable<f64>
  "stream.generic"(%in, %first, %out) ({
  ^bb0(%a: f64, %sum: f64):
    %next = "snitch.fpu"(%sum, %a) {opcode = "fadd.d"} : (f64, f64) -> f64
    "stream.yield"(%next) : (f64) -> ()
  }) {bounds = array<i64: 4, 50>, reduced = 1, accumulators = array<i64: 1>,
      operandSegmentSizes = array<i32: 2, 1>}
    : (!stream.readable<f64>, f64, !stream.writable<f64>) -> ()
  return
}
