!Y = tensor<128x128xi32>
func.func @f(%a: tensor<43x128xi32>) -> !Y {
  %e = tensor.empty() : !Y
  %r = linalg.generic {
    indexing_maps = [affine_map<(i, j) -> (i floordiv 3, j)>, affine_map<(i, j) -> (i, j)>],
    iterator_types = ["parallel", "parallel"]
  } ins(%a : tensor<43x128xi32>) outs(%e : !Y) {
  ^bb0(%x: i32, %o: i32):
    %y = arith.muli %x, %x : i32
    linalg.yield %y : i32
  } -> !Y
  return %r : !Y
}
