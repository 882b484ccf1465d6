// RUN: npu-opt %s --split-input-file --phs-aggregate | FileCheck %s
// RUN: npu-opt %s --split-input-file --phs-aggregate --phs-aggregate | FileCheck %s

// One adder adds and subtracts, and the kernels are recorded with their settings.
// CHECK-LABEL: phs.pe @vector
// CHECK-SAME:    kernel = "i32 stream; i32 stream; i32 arith.addi 0 1; yield 2"
// CHECK-SAME:    name = "add"
// CHECK-SAME:    name = "sub"
// CHECK-SAME:    name = "mul"
// CHECK-DAG:     phs.choose @adder0
// CHECK-DAG:     arith.addi
// CHECK-DAG:     arith.subi
// CHECK-DAG:     phs.choose @multiplier0
// CHECK:         %[[RESULT:.*]] = phs.choose @result0
// CHECK:         phs.yield %[[RESULT]] : i32
// CHECK-NOT:   phs.pe @add
phs.pe @add with %s (%a : i32, %b : i32) {
  %y = arith.addi %a, %b : i32
  phs.yield %y : i32
}
phs.pe @sub with %s (%a : i32, %b : i32) {
  %y = arith.subi %a, %b : i32
  phs.yield %y : i32
}
phs.pe @mul with %s (%a : i32, %b : i32) {
  %y = arith.muli %a, %b : i32
  phs.yield %y : i32
}

// -----

// A handwritten PE is one kernel for each setting that matters.
// CHECK-LABEL: phs.pe @vector
// CHECK-SAME:    name = "acc.0.0"
// CHECK-SAME:    name = "acc.1.0"
// CHECK-SAME:    kernel = "i64 stream; i64 stream; yield 1"
// CHECK-SAME:    name = "acc.1"
phs.pe @acc with %s0, %s1 (%a : i64, %b : i64) {
  %r = phs.choose @id with %s0 (%a : i64, %b : i64) -> i64
    0) {
      %t = arith.addi %a, %b : i64
      phs.yield %t : i64
    }
    1) {
      %t = arith.xori %a, %b : i64
      phs.yield %t : i64
    }
  %m = phs.mux with %s1 (%r : i64, %b : i64) -> i64
  phs.yield %m : i64
}

// -----

// A learned constant and a uniform input each take a register; a literal is wired in.
// CHECK-LABEL: phs.pe @vector
// CHECK-SAME:    (%{{.*}} : i8, %{{.*}} : i8, %{{.*}} : i8)
// CHECK-SAME:    phs.streams = 1
// CHECK:         arith.constant 7
phs.pe @scale with %s (%x : i8, %offset : i8) attributes {phs.uniform = array<i64: 1>} {
  %scale = arith.constant {phs.learned} 3 : i8
  %seven = arith.constant 7 : i8
  %0 = arith.muli %x, %scale : i8
  %1 = arith.addi %0, %offset : i8
  %2 = arith.addi %1, %seven : i8
  phs.yield %2 : i8
}

// -----

// Each engine gets a PE of its own.
// CHECK-LABEL: phs.pe @combine
// CHECK:         arith.muli
// CHECK-LABEL: phs.pe @reduce
// CHECK:         arith.addi
phs.pe @product with %s (%a : i8, %b : i8) attributes {phs.engine = "combine"} {
  %y = arith.muli %a, %b : i8
  phs.yield %y : i8
}
phs.pe @sum with %s (%acc : i8, %x : i8) attributes {phs.engine = "reduce"} {
  %y = arith.addi %acc, %x : i8
  phs.yield %y : i8
}
