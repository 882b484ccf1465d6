// RUN: npu-compile --ops %S/Inputs/ops.mlir --matrix 4x4x4 --set scratchpad.kib=4 -o %t
// RUN: npu-opt %s --npu %t --stream-to-runtime --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s

!V = memref<20xi32>
// CHECK-LABEL: func.func @job
// CHECK:       call @snrt_ssr_enable()
// CHECK:       call @snrt_ssr_loop_1d(%[[MOVER:\w+]], %c10_i32, %c8_i32)
// CHECK:       call @snrt_ssr_read(%[[MOVER]],
// CHECK:       call @snrt_ssr_read(
// CHECK:       call @snrt_ssr_loop_1d(%[[WRITER:\w+]], %c10_i32, %c4_i32)
// CHECK:       call @snrt_ssr_write(%[[WRITER]],
// CHECK:       call @npu_switches(%c2_i32, %c0_i32, %c4_i32)
// CHECK:       call @npu_loop(%c2_i32, %c0_i32, %c10_i32)
// CHECK:       call @npu_after(%c513_i32)
// CHECK-NEXT:  call @npu_start(%c2_i32)
// CHECK:       call @npu_wait(%c65536_i32)
// CHECK-NOT:   "stream.
func.func @job(%x: !V, %y: !V) {
  %in = "stream.strided_read"(%x) {offset = 0, bounds = array<i64: 10>, strides = array<i64: 2>}
    : (!V) -> !stream.readable<i32>
  %out = "stream.strided_write"(%y) {offset = 0, bounds = array<i64: 10>, strides = array<i64: 1>}
    : (!V) -> !stream.writable<i32>
  "stream.generic"(%in, %out) ({
  ^bb0(%a: i32):
    %sum = arith.addi %a, %a : i32
    "stream.yield"(%sum) : (i32) -> ()
  }) {bounds = array<i64: 10>, reduced = 0, accumulators = array<i64: -1>,
      operandSegmentSizes = array<i32: 1, 1>, npu.queue = 2, npu.after = array<i64: 1, 2, 0, 0>,
      npu.array = {columns = array<i64: 0>},
      npu.settings = {registers = [], results = array<i64: 0>, streams = [0 : index, 0 : index],
                      switches = array<i64: 4>}}
    : (!stream.readable<i32>, !stream.writable<i32>) -> ()
  return {npu.wait = array<i64: 0, 0, 1, 0>}
}

// -----

!Rows = memref<3x5xi16, strided<[7, 1]>>
!Box = memref<2x3x5xi8, strided<[40, 7, 1]>>
// CHECK-LABEL: func.func @transfers
// CHECK-NOT:   snrt_ssr_enable
// CHECK:       call @snrt_dma_start_2d(%{{\w+}}, %{{\w+}}, %c10_i32, %c10_i32, %c14_i32, %c3_i32)
// CHECK:       call @npu_dma_level(%c0_i32, %c3_i32, %c5_i32, %c7_i32)
// CHECK:       call @npu_dma_level(%c1_i32, %c2_i32, %c15_i32, %c40_i32)
// CHECK:       call @npu_dma_start(%{{\w+}}, %{{\w+}}, %c5_i32, %c2_i32)
// CHECK:       call @npu_dma_fill(%{{\w+}}, %c10_i32, %c1_i32,
func.func @transfers(%x: !Rows, %y: memref<3x5xi16>, %p: !Box, %q: memref<2x3x5xi8>, %a: i16) {
  memref.copy %x, %y {npu.queue = 0} : !Rows to memref<3x5xi16>
  memref.copy %p, %q {npu.queue = 0} : !Box to memref<2x3x5xi8>
  linalg.fill {npu.queue = 0} ins(%a : i16) outs(%x : !Rows)
  return
}

// -----

func.func @no_settings() {
  // expected-error @+1 {{this job was not planned for an engine that this NPU has}}
  "stream.generic"() ({ "stream.yield"() : () -> () }) {bounds = array<i64: 4>, reduced = 0,
    accumulators = array<i64>, operandSegmentSizes = array<i32: 0, 0>, npu.queue = 2} : () -> ()
  return
}

// -----

func.func @no_queue() {
  // expected-error @+1 {{'stream.generic' is left after stream-to-runtime}}
  "stream.generic"() ({ "stream.yield"() : () -> () }) {bounds = array<i64: 4>, reduced = 0,
    accumulators = array<i64>, operandSegmentSizes = array<i32: 0, 0>} : () -> ()
  return
}
