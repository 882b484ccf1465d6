// Wide numbers, atomics, an overlapping reduction, and a resource that wants much alignment.
func.func @unusual(%a: i64, %b: i64, %x: f64, %m: memref<4x4xi32>, %v: i32) -> (i64, f64, i32, tensor<2xi8>) {
  %wide_a = arith.extsi %a : i64 to i128
  %wide_b = arith.extsi %b : i64 to i128
  %square = arith.muli %wide_a, %wide_a : i128
  %quotient = arith.divsi %square, %wide_b : i128
  %low = arith.trunci %quotient : i128 to i64
  %quad = arith.extf %x : f64 to f128
  %product = arith.mulf %quad, %quad : f128
  %double = arith.truncf %product : f128 to f64
  %c1 = arith.constant 1 : index
  %old = memref.atomic_rmw maxs %v, %m[%c1, %c1] : (i32, memref<4x4xi32>) -> i32
  linalg.matmul ins(%m, %m : memref<4x4xi32>, memref<4x4xi32>) outs(%m : memref<4x4xi32>)
  %k = arith.constant dense_resource<aligned> : tensor<2xi8>
  return %low, %double, %old, %k : i64, f64, i32, tensor<2xi8>
}
{-# dialect_resources: {builtin: {aligned: "0x000100000102"}} #-}
