!Y = tensor<16xi32>
#row = affine_map<(i, j) -> (i)>
func.func @f(%a: tensor<16x1000xi32>) -> !Y {
  %zero = arith.constant dense<0> : !Y
  %r:2 = linalg.generic {
    indexing_maps = [affine_map<(i, j) -> (i, j)>, #row, #row],
    iterator_types = ["parallel", "reduction"]
  } ins(%a : tensor<16x1000xi32>) outs(%zero, %zero : !Y, !Y) {
  ^bb0(%x: i32, %best: i32, %place: i32):
    %j = linalg.index 1 : index
    %k = arith.index_cast %j : index to i32
    %wins = arith.cmpi sgt, %x, %best : i32
    %y = arith.select %wins, %x, %best : i32
    %w = arith.select %wins, %k, %place : i32
    linalg.yield %y, %w : i32, i32
  } -> (!Y, !Y)
  return %r#1 : !Y
}
