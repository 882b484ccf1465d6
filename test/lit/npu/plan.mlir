// RUN: npu-compile --ops %S/Inputs/ops.mlir --matrix 4x4x4 --set scratchpad.kib=4 -o %t
// RUN: cd %S && npu-opt %s --npu %t --normalise --dispatch --plan=schedule=Inputs/tiles.toml \
// RUN:   | FileCheck %s

// Three tiles in a loop, in alternate buffers, and then the remaining four elements.
// CHECK-DAG:   #[[TILE:\w+]] = affine_map<(d0) -> (d0 * 32)>
// CHECK-DAG:   affine_map<(d0) -> ((d0 mod 2) * 32)>
// CHECK:       npu.schedule = {{.*}}tile = {d0 = 32}
// CHECK:       memref.global @npu_scratchpad : memref<4096xi8>
// CHECK-LABEL: func.func @double_buffered
// CHECK-SAME:  (%[[X:\w+]]: memref<100xi32>,
// CHECK:       %[[TILES:\w+]] = arith.constant 3 : index
// CHECK:       scf.for %[[I:\w+]] = %{{\w+}} to %[[TILES]]
// CHECK:         %[[START:\w+]] = affine.apply #[[TILE]](%[[I]])
// CHECK:         %[[FROM:\w+]] = memref.reinterpret_cast %[[X]] to offset: [%[[START]]], sizes: [32]
// CHECK:         memref.copy %[[FROM]], {{.*}}npu.queue = 0
// CHECK:         memref.copy {{.*}}npu.queue = 0
// CHECK:         linalg.generic {{.*}}npu.array = {columns = array<i64: 0>}{{.*}}npu.queue = 2
// CHECK:         memref.copy {{.*}}npu.queue = 1
// CHECK:       memref.reinterpret_cast %[[X]] to offset: [96], sizes: [4]
// CHECK:       linalg.generic {{.*}}outs(%{{\w+}} : memref<4xi32
!V = memref<100xi32>
func.func @double_buffered(%x: !V, %y: !V, %z: !V) {
  linalg.add ins(%x, %y : !V, !V) outs(%z : !V)
  return
}
