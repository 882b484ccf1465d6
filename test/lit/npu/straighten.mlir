// RUN: npu-opt %s --normalise --straighten --split-input-file | FileCheck %s

// CHECK:       affine_map<(d0) -> (-d0 + 7)>
// CHECK-LABEL: func.func @a_mirror_becomes_an_operand
// CHECK:       linalg.generic {{.*}} ins(%arg0 : tensor<8xi8>)
// CHECK-NOT:   tensor.extract
func.func @a_mirror_becomes_an_operand(%x: tensor<8xi8>) -> tensor<8xi8> {
  %last = arith.constant 7 : index
  %y = tensor.generate {
  ^bb0(%i: index):
    %at = arith.subi %last, %i : index
    %v = tensor.extract %x[%at] : tensor<8xi8>
    tensor.yield %v : i8
  } : tensor<8xi8>
  return %y : tensor<8xi8>
}

// -----

// CHECK-LABEL: func.func @a_roll_is_cut_in_two
// CHECK:       %[[FIRST:\w+]] = linalg.generic {{.*}}npu.name = "generate"
// CHECK:       linalg.generic {{.*}} outs(%[[FIRST]] : {{.*}}npu.name = "generate/part2"
// CHECK-NOT:   linalg.generic
func.func @a_roll_is_cut_in_two(%x: tensor<8xi8>) -> tensor<8xi8> {
  %y = tensor.generate {
  ^bb0(%i: index):
    %at = affine.apply affine_map<(i) -> ((i + 3) mod 8)>(%i)
    %v = tensor.extract %x[%at] : tensor<8xi8>
    tensor.yield %v : i8
  } : tensor<8xi8>
  return %y : tensor<8xi8>
}

// -----

!V = tensor<8xi32>
// CHECK-LABEL: func.func @the_side_not_taken_divides_by_one
// CHECK:       %[[TAKEN:\w+]] = arith.cmpi ne
// CHECK:       %[[ONE:\w+]] = arith.constant 1 : i32
// CHECK:       %[[DIVISOR:\w+]] = arith.select %[[TAKEN]], %{{\w+}}, %[[ONE]]
// CHECK:       %[[QUOTIENT:\w+]] = arith.divsi %{{\w+}}, %[[DIVISOR]]
// CHECK:       arith.select %[[TAKEN]], %[[QUOTIENT]]
func.func @the_side_not_taken_divides_by_one(%x: !V, %y: !V) -> !V {
  %zero = arith.constant 0 : i32
  %z = linalg.map ins(%x, %y : !V, !V) outs(%x : !V) (%a: i32, %b: i32, %o: i32) {
    %taken = arith.cmpi ne, %b, %zero : i32
    %r = scf.if %taken -> i32 {
      %q = arith.divsi %a, %b : i32
      scf.yield %q : i32
    } else {
      scf.yield %a : i32
    }
    linalg.yield %r : i32
  }
  return %z : !V
}

// -----

// CHECK-LABEL: func.func @a_branch_that_may_load_outside_stays
// CHECK:       scf.if
// CHECK-NEXT:  tensor.extract
func.func @a_branch_that_may_load_outside_stays(%x: tensor<8xi8>) -> tensor<8x8xi8> {
  %zero = arith.constant 0 : i8
  %y = tensor.generate {
  ^bb0(%i: index, %j: index):
    %at = arith.subi %i, %j : index
    %taken = arith.cmpi sge, %i, %j : index
    %r = scf.if %taken -> i8 {
      %v = tensor.extract %x[%at] : tensor<8xi8>
      scf.yield %v : i8
    } else {
      scf.yield %zero : i8
    }
    tensor.yield %r : i8
  } : tensor<8x8xi8>
  return %y : tensor<8x8xi8>
}

// -----

!V = tensor<100xi32>
!T = tensor<?xi32>
// CHECK-LABEL: func.func @tiles_become_one_nest_and_a_rest
// CHECK-NOT:   scf.for
// CHECK:       linalg.generic {{.*}}["parallel", "parallel"]{{.*}}npu.name = "mul"
// CHECK:       linalg.generic {{.*}}tensor<4xi32>{{.*}}npu.name = "mul/part2"
func.func @tiles_become_one_nest_and_a_rest(%x: !V) -> !V {
  %first = arith.constant 0 : index
  %end = arith.constant 100 : index
  %step = arith.constant 16 : index
  %empty = tensor.empty() : !V
  %y = scf.for %i = %first to %end step %step iter_args(%out = %empty) -> !V {
    %n = affine.min affine_map<(i) -> (16, 100 - i)>(%i)
    %a = tensor.extract_slice %x[%i] [%n] [1] : !V to !T
    %b = tensor.extract_slice %out[%i] [%n] [1] : !V to !T
    %c = linalg.mul ins(%a, %a : !T, !T) outs(%b : !T) -> !T
    %next = tensor.insert_slice %c into %out[%i] [%n] [1] : !T into !V
    scf.yield %next : !V
  }
  return %y : !V
}

// -----

!Row = tensor<4xi32>
// CHECK-LABEL: func.func @a_last_state_is_a_reduction
// CHECK-NOT:   scf.for
// CHECK:       linalg.generic {{.*}}["reduction", "parallel"]{{.*}}npu.name = "subi"
func.func @a_last_state_is_a_reduction(%x: tensor<9x4xi32>, %start: !Row) -> !Row {
  %first = arith.constant 0 : index
  %end = arith.constant 9 : index
  %step = arith.constant 1 : index
  %y = scf.for %i = %first to %end step %step iter_args(%state = %start) -> !Row {
    %row = tensor.extract_slice %x[%i, 0] [1, 4] [1, 1] : tensor<9x4xi32> to !Row
    %next = arith.subi %row, %state : !Row
    scf.yield %next : !Row
  }
  return %y : !Row
}
