// RUN: npu-opt %s --snitch-allocate-registers --split-input-file --verify-diagnostics

func.func @too_many_iterations(%x: f64) {
  "snitch.streaming"() ({
    // expected-error @+1 {{needs 'count' from 1 to 65536, but has 65537}}
    "snitch.loop"() ({
      %y = "snitch.fpu"(%x) {opcode = "fmv.d"} : (f64) -> f64
      "snitch.yield"() : () -> ()
    }) {count = 65537, frep} : () -> ()
    "snitch.yield"() : () -> ()
  }) : () -> ()
  return
}

// -----

func.func @store_in_a_frep(%x: f64, %pointer: !llvm.ptr) {
  "snitch.streaming"(%pointer) ({
  ^bb0(%cursor: !llvm.ptr):
    // expected-error @+1 {{can repeat only instructions of the FPU with frep}}
    "snitch.loop"() ({
      "snitch.store"(%x, %cursor) {offset = 0} : (f64, !llvm.ptr) -> ()
      "snitch.yield"() : () -> ()
    }) {count = 2, frep} : () -> ()
    "snitch.yield"() : () -> ()
  }) : (!llvm.ptr) -> ()
  return
}

// -----

func.func @element_read_twice() {
  "snitch.streaming"() ({
    // expected-error @+1 {{needs the next 'snitch.fpu' as its only user}}
    %x = "snitch.pop"() {mover = 0} : () -> f64
    %y = "snitch.fpu"(%x) {opcode = "fmv.d"} : (f64) -> f64
    %z = "snitch.fpu"(%x, %y) {opcode = "fadd.d"} : (f64, f64) -> f64
    "snitch.yield"() : () -> ()
  }) : () -> ()
  return
}

// -----

func.func @division(%x: f64) {
  // expected-error @+1 {{has no opcode 'fdiv.d'}}
  %y = "snitch.fpu"(%x, %x) {opcode = "fdiv.d"} : (f64, f64) -> f64
  return
}

// -----

func.func @old_value_read_late(%x: f64) {
  // expected-error @+1 {{a loop's value is still needed when its next one is computed}}
  "snitch.streaming"() ({
    %first = "snitch.fpu"(%x) {opcode = "fmv.d"} : (f64) -> f64
    %last = "snitch.loop"(%first) ({
    ^bb0(%old: f64):
      %new = "snitch.fpu"(%old, %x) {opcode = "fadd.d"} : (f64, f64) -> f64
      %copy = "snitch.fpu"(%old) {opcode = "fmv.d"} : (f64) -> f64
      "snitch.yield"(%new) : (f64) -> ()
    }) {count = 2} : (f64) -> f64
    "snitch.yield"() : () -> ()
  }) : () -> ()
  return
}
