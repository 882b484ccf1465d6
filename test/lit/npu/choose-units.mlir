// RUN: cd %S && npu-opt %s --normalise --choose-units=schedule=Inputs/units.toml | FileCheck %s

!V = tensor<8xi32>
// CHECK-LABEL: func.func @only_the_one_named
// CHECK:       {npu.name = "add"}
// CHECK:       {npu.name = "add#2", npu.unit = "core"}
func.func @only_the_one_named(%x: !V) -> !V {
  %a = linalg.add ins(%x, %x : !V, !V) outs(%x : !V) -> !V
  %b = linalg.add ins(%a, %x : !V, !V) outs(%x : !V) -> !V
  return %b : !V
}
