// RUN: npu-opt %s --phs-aggregate | FileCheck %s --check-prefix=WIRED
// RUN: npu-opt %s --phs-aggregate="constants=registers" | FileCheck %s --check-prefix=SET

// WIRED:     phs.pe @vector
// WIRED-NOT: phs.choose

// SET: phs.pe @vector
// SET: phs.choose @shifter0
phs.pe @halve with %s (%x : i8) {
  %one = arith.constant 1 : i8
  %y = arith.shrsi %x, %one : i8
  phs.yield %y : i8
}
