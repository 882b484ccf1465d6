// RUN: npu-opt %s --snitch-allocate-registers | FileCheck %s
// RUN: npu-opt %s --snitch-allocate-registers --snitch-to-assembly | FileCheck %s --check-prefix=ASM

// What the loop carries keeps one register, and a dead value's is used again.
// CHECK: snitch.load{{.*}}registers = ["ft3"]
// CHECK: opcode = "fmul.d", registers = ["ft4"]
// CHECK: opcode = "fadd.d", registers = ["ft4"]
// CHECK: opcode = "fmax.d", registers = ["ft3"]
// CHECK: frep, registers = ["ft3"]
// CHECK: opcode = "fmv.d", registers = ["ft2"]

// ASM:      "fcvt.d.w $0, ${1:z}"
// ASM:      csrsi 0x7c0, 1
// ASM-SAME: li $1, 4096\0A\09add $1, $1, $0\0A\09fld ft3, 0($1)
// ASM-SAME: frep.o $3, 3, 0, 0\0A\09  fmul.d ft4, ft0, ft0\0A\09  fadd.d ft4, ft4, $2
// ASM-SAME: fmv.d ft2, ft3\0A\09csrci 0x7c0, 1
// ASM-SAME: 1:\0A\09  li $1, 2\0A\09  scfgr $1, $1\0A\09  bgez $1, 1b
// ASM-SAME: "=&r,=&r,f,r,0,~{ft0},~{ft1},~{ft2},~{ft3},~{ft4},~{memory}"
func.func @largest(%pointer: !llvm.ptr) {
  %two = arith.constant 2.0 : f64
  "snitch.streaming"(%pointer) ({
  ^bb0(%cursor: !llvm.ptr):
    %first = "snitch.load"(%cursor) {offset = 4096} : (!llvm.ptr) -> f64
    %last = "snitch.loop"(%first) ({
    ^bb0(%largest: f64):
      %x = "snitch.pop"() {mover = 0} : () -> f64
      %square = "snitch.fpu"(%x, %x) {opcode = "fmul.d"} : (f64, f64) -> f64
      %sum = "snitch.fpu"(%square, %two) {opcode = "fadd.d"} : (f64, f64) -> f64
      %next = "snitch.fpu"(%largest, %sum) {opcode = "fmax.d"} : (f64, f64) -> f64
      "snitch.yield"(%next) : (f64) -> ()
    }) {count = 10, frep} : (f64) -> f64
    %result = "snitch.fpu"(%last) {opcode = "fmv.d"} : (f64) -> f64
    "snitch.push"(%result) {mover = 2} : (f64) -> ()
    "snitch.yield"() : () -> ()
  }) : (!llvm.ptr) -> ()
  return
}
