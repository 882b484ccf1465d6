// a ^ (a * (a - (a + b))) on 16 integers. Fused, it is one job; with --no-fuse, four share one PE.

#same = affine_map<(i) -> (i)>

func.func @alu(%a: tensor<16xi64>, %b: tensor<16xi64>) -> tensor<16xi64> {
  %out = tensor.empty() : tensor<16xi64>
  %sum = linalg.add ins(%a, %b : tensor<16xi64>, tensor<16xi64>)
    outs(%out : tensor<16xi64>) -> tensor<16xi64>
  %difference = linalg.sub ins(%a, %sum : tensor<16xi64>, tensor<16xi64>)
    outs(%out : tensor<16xi64>) -> tensor<16xi64>
  %product = linalg.mul ins(%a, %difference : tensor<16xi64>, tensor<16xi64>)
    outs(%out : tensor<16xi64>) -> tensor<16xi64>
  %result = linalg.generic {indexing_maps = [#same, #same, #same], iterator_types = ["parallel"]}
    ins(%a, %product : tensor<16xi64>, tensor<16xi64>) outs(%out : tensor<16xi64>) {
  ^bb0(%x: i64, %y: i64, %unused: i64):
    %bits = arith.xori %x, %y : i64
    linalg.yield %bits : i64
  } -> tensor<16xi64>
  return %result : tensor<16xi64>
}
