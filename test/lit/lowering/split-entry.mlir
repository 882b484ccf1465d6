// RUN: npu-opt %s --split-entry="longest=3 part=2" | FileCheck %s
// RUN: npu-opt %s --split-entry="longest=3 part=2" --lower-to-llvm | FileCheck %s --check-prefix=LLVM
// RUN: npu-opt %s --split-entry="longest=4 part=2" | FileCheck %s --check-prefix=WHOLE

// A load stays where it was, and its value is passed. What follows from that is computed again.
// CHECK-LABEL: func.func @main(
// CHECK-SAME:    %[[MEMORY:.*]]: memref<i32>)
// CHECK-NEXT:    call @main.part0() :
// CHECK-NEXT:    %[[LOADED:.*]] = memref.load %[[MEMORY]][]
// CHECK-NEXT:    call @main.part1(%[[LOADED]], %[[MEMORY]]) :
// CHECK-NEXT:    call @main.part2(%[[LOADED]]) :
// CHECK-NEXT:    return
// CHECK-LABEL: func.func private @main.part1(
// CHECK-SAME:    %[[X:.*]]: i32, %[[INNER:.*]]: memref<i32>)
// CHECK:         %[[SUM:.*]] = arith.addi %[[X]]
// CHECK-NEXT:    call @npu_wait(%[[SUM]])
// CHECK-NEXT:    memref.store %[[X]], %[[INNER]][]
// CHECK-NEXT:    call @npu_wait(%[[X]])
// CHECK-LABEL: func.func private @main.part2(
// CHECK:         arith.addi
// LLVM:        llvm.func internal @main.part0() {{.*}}no_inline
// WHOLE-NOT:   part
func.func @main(%memory: memref<i32>) {
  %one = arith.constant 1 : i32
  call @npu_wait(%one) : (i32) -> ()
  %x = memref.load %memory[] : memref<i32>
  %sum = arith.addi %x, %one : i32
  call @npu_wait(%sum) : (i32) -> ()
  memref.store %x, %memory[] : memref<i32>
  call @npu_wait(%x) : (i32) -> ()
  call @npu_wait(%sum) : (i32) -> ()
  return
}
func.func private @npu_wait(i32)
