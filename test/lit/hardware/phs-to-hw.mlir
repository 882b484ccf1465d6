// RUN: npu-opt %s --lanes 2 --matrix 1x2x2 --set name=chip --phs-aggregate --phs-to-hw | FileCheck %s

// CHECK-NOT:  phs.pe
// CHECK:      sym_name = "chip_vector_pe"
// CHECK:        "comb.xor"
// CHECK:      sym_name = "chip_vector_array"
// CHECK:        instanceName = "u_lane_0"
// CHECK:        instanceName = "u_lane_1"
// CHECK-NOT:    u_lane_2
// CHECK:      sym_name = "chip_matrix_pe"
// CHECK-DAG:    instanceName = "u_combine_0"
// CHECK-DAG:    instanceName = "u_combine_1"
// CHECK-DAG:    instanceName = "u_reduce_1"
// CHECK:        instanceName = "u_accumulate"
// CHECK:      sym_name = "chip_matrix_array"
// CHECK:        instanceName = "u_pe_0_0"
// CHECK:        instanceName = "u_pe_0_1"
// CHECK-NOT:    u_pe_1_0
// CHECK:      sym_name = "chip_top"
// CHECK:        instanceName = "u_fabric"
// CHECK:        instanceName = "u_vector"
// CHECK:        instanceName = "u_matrix"
phs.pe @flip with %s (%a : i8, %b : i8) {
  %y = arith.xori %a, %b : i8
  phs.yield %y : i8
}
phs.pe @distance with %s (%a : i8, %b : i8) attributes {phs.engine = "combine"} {
  %y = arith.addi %a, %b : i8
  phs.yield %y : i8
}
phs.pe @shortest with %s (%a : i8, %b : i8) attributes {phs.engine = "reduce"} {
  %y = arith.minsi %a, %b : i8
  phs.yield %y : i8
}
