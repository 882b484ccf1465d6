// Results that are arguments, constants, repeated, reshaped, scalar, 0-d or empty.
func.func @results(%a: tensor<2x3xi32>, %s: i16, %f: f32, %d: f64, %w: i64, %none: tensor<0x3xi8>, %p: i1)
    -> (tensor<2x3xi32>, tensor<3xi8>, tensor<2x3xi32>, tensor<2x3xi32>, tensor<6xi32>, i16, f64,
        tensor<f32>, tensor<0x3xi8>, i64, tensor<1x3xi32>) {
  %c = arith.constant dense<[1, -2, 3]> : tensor<3xi8>
  %y = arith.muli %a, %a : tensor<2x3xi32>
  %flat = tensor.collapse_shape %y [[0, 1]] : tensor<2x3xi32> into tensor<6xi32>
  %t = arith.addi %s, %s : i16
  %e = arith.mulf %d, %d : f64
  %z = tensor.from_elements %f : tensor<f32>
  %n = arith.addi %none, %none : tensor<0x3xi8>
  %v = arith.extui %p : i1 to i64
  %x = arith.addi %w, %v : i64
  %row = tensor.extract_slice %y[1, 0] [1, 3] [1, 1] : tensor<2x3xi32> to tensor<1x3xi32>
  return %a, %c, %y, %y, %flat, %t, %e, %z, %n, %x, %row : tensor<2x3xi32>, tensor<3xi8>,
      tensor<2x3xi32>, tensor<2x3xi32>, tensor<6xi32>, i16, f64, tensor<f32>, tensor<0x3xi8>, i64,
      tensor<1x3xi32>
}
