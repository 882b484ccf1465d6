// RUN: npu-opt %s | npu-opt | FileCheck %s
// RUN: npu-opt %s --mlir-print-op-generic | npu-opt | FileCheck %s
// RUN: npu-opt %s --mlir-print-debuginfo | npu-opt | FileCheck %s
// RUN: npu-opt %s --emit-bytecode -o %t && npu-opt %t | FileCheck %s
// RUN: npu-opt %s --mlir-print-op-generic | FileCheck %s --check-prefix=GENERIC

// CHECK-LABEL: phs.pe @operands_used_directly
// CHECK-SAME:    with %[[S:\w+]] (%[[A:\w+]] : i64, %[[B:\w+]] : i64) {
// CHECK-NEXT:    %[[R:\w+]] = phs.choose @alu with %[[S]] (%[[A]] : i64, %[[B]] : i64) -> i64
// CHECK-NEXT:      0) {
// CHECK-NEXT:        %[[SUM:\w+]] = arith.addi %[[A]], %[[B]] : i64
// CHECK-NEXT:        phs.yield %[[SUM]] : i64
// CHECK-NEXT:      }
// CHECK-NEXT:      1) {
// CHECK-NEXT:        arith.subi %[[A]], %[[B]] : i64
// CHECK:         phs.yield %[[R]] : i64
// GENERIC:       "phs.pe"() ({
// GENERIC-NEXT:  ^bb0(%[[A:\w+]]: i64, %[[B:\w+]]: i64, %[[S:\w+]]: index):
// GENERIC-NEXT:    "phs.choose"(%[[A]], %[[B]], %[[S]]) ({
// GENERIC:         }) {sym_name = "alu"} : (i64, i64, index) -> i64
// GENERIC:       }) {function_type = (i64, i64, index) -> i64, switch_no = 1 : i64, sym_name = "operands_used_directly"}
phs.pe @operands_used_directly with %0 (%in : i64, %in_1 : i64) {
  %1 = phs.choose @alu with %0
      (%in : i64, %in_1 : i64) -> i64
    0) {
      %2 = arith.addi %in, %in_1 : i64
      phs.yield %2 : i64
    }
    // A comment may say phs.mux, or hold a }.
    1) {
      %3 = arith.subi %in, %in_1 : i64
      phs.yield %3 : i64
    }
  phs.yield %1 : i64
}

// CHECK-LABEL: phs.pe @case_arguments
// CHECK-SAME:    with %[[S0:\w+]], %[[S1:\w+]] (%[[A:\w+]] : i8) {
// CHECK-NEXT:    %[[R:\w+]]:2 = phs.choose @two with %[[S0]] (%[[A]] : i8, %[[A]] : i8) -> i8, i1
// CHECK-NEXT:      0) (%[[X:\w+]], %[[Y:\w+]]) {
// CHECK-NEXT:        %[[C:\w+]] = arith.constant 3 : i8
// CHECK-NEXT:        arith.muli %[[X]], %[[C]] : i8
// CHECK:         %[[M:\w+]] = phs.mux with %[[S1]] (%[[R]]#0 : i8, %[[A]] : i8) -> i8
// CHECK-NEXT:    phs.yield %[[M]], %[[R]]#1 : i8, i1
phs.pe @case_arguments with %s0, %s1 (%a : i8) {
  %r:2 = phs.choose @two with %s0 (%a : i8, %a : i8) -> (i8, i1)
    0) (%x, %y) {
      %three = arith.constant 3 : i8
      %product = arith.muli %x, %three : i8
      %less = arith.cmpi slt, %x, %y : i8
      phs.yield %product, %less : i8, i1
    }
  %m = phs.mux with %s1 (%r#0 : i8, %a : i8) -> i8
  phs.yield %m, %r#1 : i8, i1
}

// CHECK-LABEL: phs.pe @"extra attributes"
// CHECK-SAME:    attributes {phs.mux = {text = "}, phs.yield"}, unit} {
// CHECK-NEXT:    phs.choose @"0" with %{{\w+}} () -> f32 attributes {map = #map}
// CHECK:         phs.mux with {{.*}} -> f32 attributes {sizes = array<i32: 1, 2>}
// CHECK-NEXT:    phs.yield %{{\w+}} : f32 attributes {last}
phs.pe @"extra attributes" with %s (%a : f32) attributes {unit, phs.mux = {text = "}, phs.yield"}} {
  %c = phs.choose @"0" with %s () -> f32 attributes {map = affine_map<(i, j) -> (j, i)>}
    0) {
      %one = arith.constant 1.0 : f32
      phs.yield %one : f32
    }
  %m = phs.mux with %s (%a : f32, %c : f32) -> f32 attributes {sizes = array<i32: 1, 2>}
  phs.yield %m : f32 attributes {last}
}

// CHECK-LABEL: phs.pe @nothing () {
// CHECK-NEXT:    phs.yield
phs.pe @nothing () {
  phs.yield
}

// Other tools write the inherent attributes as properties.
// CHECK-LABEL: phs.pe @properties with %{{\w+}} (%{{\w+}} : i64) {
// CHECK-NEXT:    phs.choose @id with
"phs.pe"() <{sym_name = "properties", function_type = (i64, index) -> i64, switch_no = 1 : i64}> ({
^bb0(%a: i64, %s: index):
  %r = "phs.choose"(%a, %s) <{sym_name = "id"}> ({
    "phs.yield"(%a) : (i64) -> ()
  }) : (i64, index) -> i64
  "phs.yield"(%r) : (i64) -> ()
}) : () -> ()
