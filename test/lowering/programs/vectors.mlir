// The vector dialect, on a core that has no vectors.
func.func @vectors(%a: tensor<4x4xf32>, %b: tensor<4x6xf32>) -> (tensor<4x6xf32>, f32) {
  %c0 = arith.constant 0 : index
  %c3 = arith.constant 3 : index
  %pad = arith.constant 0.3 : f32
  %bias = arith.constant dense<0.1> : vector<4x4xf32>
  %x = vector.transfer_read %a[%c0, %c0], %pad : tensor<4x4xf32>, vector<4x4xf32>
  %y = vector.transfer_read %b[%c0, %c3], %pad : tensor<4x6xf32>, vector<4x4xf32>
  %t = vector.transpose %y, [1, 0] : vector<4x4xf32> to vector<4x4xf32>
  %p = vector.contract {
    indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (k, j)>,
                     affine_map<(i, j, k) -> (i, j)>],
    iterator_types = ["parallel", "parallel", "reduction"]
  } %x, %t, %bias : vector<4x4xf32>, vector<4x4xf32> into vector<4x4xf32>
  %e = math.tanh %p : vector<4x4xf32>
  %all = vector.broadcast %pad : f32 to vector<4x4xf32>
  %q = arith.addf %e, %all : vector<4x4xf32>
  %out = vector.transfer_write %q, %b[%c0, %c3] : vector<4x4xf32>, tensor<4x6xf32>
  %total = vector.multi_reduction <add>, %q, %pad [0, 1] : vector<4x4xf32> to f32
  return %out, %total : tensor<4x6xf32>, f32
}
