// RUN: npu-opt %s --skip-unchanged-registers --split-input-file | FileCheck %s

// CHECK-LABEL: func.func @straight
// CHECK:       call @npu_loop(%c2_i32, %c0_i32, %c1_i32)
// CHECK-NEXT:  call @npu_loop(%c2_i32, %c1_i32, %c1_i32)
// CHECK-NEXT:  call @npu_loop(%c2_i32, %c0_i32, %arg0)
// CHECK-NEXT:  call @npu_loop(%c2_i32, %c0_i32, %c1_i32)
// CHECK-NEXT:  return
func.func @straight(%unknown: i32) {
  %unit = arith.constant 2 : i32
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  func.call @npu_loop(%unit, %zero, %one) : (i32, i32, i32) -> ()
  func.call @npu_loop(%unit, %one, %one) : (i32, i32, i32) -> ()
  func.call @npu_loop(%unit, %zero, %one) : (i32, i32, i32) -> ()
  func.call @npu_loop(%unit, %zero, %unknown) : (i32, i32, i32) -> ()
  func.call @npu_loop(%unit, %zero, %one) : (i32, i32, i32) -> ()
  return
}
func.func private @npu_loop(i32, i32, i32)

// -----

// The loop may have no steps, so the write after it stays.
// CHECK-LABEL: func.func @first_step_alone
// CHECK:       scf.for %[[I:\w+]] = %[[FROM:\w+]] to
// CHECK-NEXT:    %[[FIRST:\w+]] = arith.cmpi eq, %[[I]], %[[FROM]]
// CHECK-NEXT:    scf.if %[[FIRST]] {
// CHECK-NEXT:      call @npu_loop(%c2_i32, %c0_i32, %c1_i32)
// CHECK-NEXT:    }
// CHECK-NEXT:    call @npu_start
// CHECK-NEXT:  }
// CHECK-NEXT:  call @npu_loop(%c2_i32, %c0_i32, %c1_i32)
func.func @first_step_alone(%n: index) {
  %unit = arith.constant 2 : i32
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %n step %c1 {
    func.call @npu_loop(%unit, %zero, %one) : (i32, i32, i32) -> ()
    func.call @npu_start(%unit) : (i32) -> ()
  }
  func.call @npu_loop(%unit, %zero, %one) : (i32, i32, i32) -> ()
  return
}
func.func private @npu_loop(i32, i32, i32)
func.func private @npu_start(i32)

// -----

// CHECK-LABEL: func.func @changed_in_the_loop
// CHECK:       scf.for
// CHECK-NEXT:    call @npu_loop(%c2_i32, %c0_i32, %c1_i32)
// CHECK-NEXT:    call @npu_start
// CHECK-NEXT:    call @npu_loop(%c2_i32, %c0_i32, %c2_i32)
func.func @changed_in_the_loop(%n: index) {
  %unit = arith.constant 2 : i32
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  func.call @npu_loop(%unit, %zero, %one) : (i32, i32, i32) -> ()
  scf.for %i = %c0 to %n step %c1 {
    func.call @npu_loop(%unit, %zero, %one) : (i32, i32, i32) -> ()
    func.call @npu_start(%unit) : (i32) -> ()
    func.call @npu_loop(%unit, %zero, %unit) : (i32, i32, i32) -> ()
  }
  return
}
func.func private @npu_loop(i32, i32, i32)
func.func private @npu_start(i32)
