// RUN: npu-compile --ops %S/Inputs/ops.mlir --matrix 4x4x4 --set scratchpad.kib=4 -o %t
// RUN: npu-opt %s --npu %t --place-flags --split-input-file | FileCheck %s

// A flag counts back from the latest job of copy-in, copy-out, the vector and the matrix engine.

!V = memref<8xi32>
// CHECK-LABEL: func.func @only_what_conflicts
// CHECK-NEXT:  {npu.queue = 0 : i64}
// CHECK-NEXT:  {npu.queue = 0 : i64}
// CHECK-NEXT:  {npu.after = array<i64: 2, 0, 0, 0>, npu.queue = 1 : i64}
// CHECK-NEXT:  {npu.after = array<i64: 0, 1, 0, 0>, npu.queue = 0 : i64}
// CHECK-NEXT:  return {npu.wait = array<i64: 1, 0, 0, 0>}
func.func @only_what_conflicts(%x: !V, %y: !V, %p: !V, %q: !V) {
  memref.copy %x, %p {npu.queue = 0} : !V to !V
  memref.copy %x, %q {npu.queue = 0} : !V to !V
  memref.copy %p, %y {npu.queue = 1} : !V to !V
  memref.copy %x, %p {npu.queue = 0} : !V to !V
  return
}

// -----

!V = memref<8xi32>
// CHECK-LABEL: func.func @the_core_waits_to_write_what_a_job_reads
// CHECK:       memref.load %{{\w+}}[%{{\w+}}] : memref
// CHECK-NEXT:  memref.store {{.*}} {npu.wait = array<i64: 1, 0, 0, 0>}
// CHECK-NEXT:  return{{$}}
func.func @the_core_waits_to_write_what_a_job_reads(%x: !V, %p: !V, %i: index) {
  memref.copy %x, %p {npu.queue = 0} : !V to !V
  %a = memref.load %x[%i] : !V
  memref.store %a, %x[%i] : !V
  return
}

// -----

!V = memref<8xi32>
// CHECK-LABEL: func.func @queues_are_empty_around_unknown_steps
// CHECK:       scf.for
// CHECK-NEXT:    {npu.queue = 1 : i64}
// CHECK:       } {npu.wait = array<i64: 1, 0, 0, 0>}
func.func @queues_are_empty_around_unknown_steps(%x: !V, %p: !V, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  memref.copy %x, %p {npu.queue = 0} : !V to !V
  scf.for %i = %c0 to %n step %c1 {
    memref.copy %p, %x {npu.queue = 1} : !V to !V
  }
  return
}

// -----

!V = memref<8xi32>
// CHECK-LABEL: func.func @only_the_first_step_waits_for_what_came_before
// CHECK:       scf.for
// CHECK-NEXT:    scf.for
// CHECK-NEXT:      {npu.after_at_start = array<i64: 0, 1, 0, 0>, npu.queue = 0 : i64, npu.starting = 2 : i64}
// CHECK-NEXT:      {npu.queue = 1 : i64}
func.func @only_the_first_step_waits_for_what_came_before(%x: !V, %y: !V, %p: !V, %q: !V, %r: !V) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  memref.copy %p, %x {npu.queue = 1} : !V to !V
  scf.for %i = %c0 to %c3 step %c1 {
    scf.for %j = %c1 to %c3 step %c1 {
      memref.copy %x, %q {npu.queue = 0} : !V to !V
      memref.copy %r, %y {npu.queue = 1} : !V to !V
    }
  }
  return
}

// -----

// The loop may take no step, so the last copy cannot count its jobs, and waits for the latest.
!V = memref<8xi32>
// CHECK-LABEL: func.func @a_loop_that_may_end_early
// CHECK:       scf.for
// CHECK-NEXT:    {npu.queue = 0 : i64}
// CHECK:       {npu.after = array<i64: 1, 0, 0, 0>, npu.queue = 1 : i64}
func.func @a_loop_that_may_end_early(%x: !V, %y: !V, %p: !V, %q: !V, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %end = arith.minsi %n, %c2 : index
  memref.copy %x, %p {npu.queue = 0} : !V to !V
  scf.for %i = %c0 to %end step %c1 {
    memref.copy %x, %q {npu.queue = 0} : !V to !V
  }
  memref.copy %p, %y {npu.queue = 1} : !V to !V
  return
}
