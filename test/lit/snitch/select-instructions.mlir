// RUN: npu-opt %s --linalg-to-stream --snitch-select-instructions | FileCheck %s --check-prefixes=CHECK,EXACT
// RUN: npu-opt %s --linalg-to-stream --snitch-select-instructions=fast-math | FileCheck %s --check-prefixes=CHECK,FAST

#each = affine_map<(i) -> (i)>
// CHECK:      arith.sitofp
// CHECK:      stream.generic
// EXACT:      opcode = "fmul.d"
// EXACT-NEXT: opcode = "fsub.d"
// EXACT:      opcode = "fmax.d"
// EXACT:      opcode = "fnmadd.d"
// EXACT:      opcode = "fnmsub.d"
// FAST:       opcode = "fnmsub.d", reorder
// FAST:       opcode = "fmax.d"
// CHECK-NEXT: stream.yield
func.func @scaled(%x: memref<8xf64>, %y: memref<8xf64>, %n: i32) {
  linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel"]}
    ins(%x : memref<8xf64>) outs(%y : memref<8xf64>) {
  ^bb0(%a: f64, %b: f64):
    %zero = arith.constant 0.0 : f64
    %scale = arith.sitofp %n : i32 to f64
    %product = arith.mulf %a, %scale : f64
    %rest = arith.subf %b, %product : f64
    %result = arith.maximumf %rest, %zero : f64
    linalg.yield %result : f64
  }
  return
}
