!Y = tensor<5461x3xi32>
func.func @f(%a: !Y, %bias: tensor<3xi32>) -> !Y {
  %e = tensor.empty() : !Y
  %b = linalg.broadcast ins(%bias : tensor<3xi32>) outs(%e : !Y) dimensions = [0]
  %r = linalg.add ins(%a, %b : !Y, !Y) outs(%e : !Y) -> !Y
  return %r : !Y
}
