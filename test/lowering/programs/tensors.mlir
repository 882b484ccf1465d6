// The tensor dialect, and the linalg operations that are more than one loop nest.
func.func @tensors(%a: tensor<4x6xf32>, %b: tensor<4x6xf32>, %i: index, %rows: tensor<5xi32>)
    -> (tensor<13x9xf32>, tensor<4x6xf32>, tensor<2x2x2x4xf32>, tensor<4x6xf32>, tensor<5x6xf32>,
        tensor<1x6xf32>, tensor<6x4xf32>, tensor<4x8xf32>) {
  %tenth = arith.constant 0.1 : f32
  %sum = arith.addf %a, %b : tensor<4x6xf32>
  %joined = tensor.concat dim(0) %sum, %a, %sum
      : (tensor<4x6xf32>, tensor<4x6xf32>, tensor<4x6xf32>) -> tensor<12x6xf32>
  %padded = tensor.pad %joined low[1, 1] high[0, 2] {
  ^bb0(%r: index, %c: index):
    tensor.yield %tenth : f32
  } : tensor<12x6xf32> to tensor<13x9xf32>
  %soft = linalg.softmax dimension(1) ins(%sum : tensor<4x6xf32>) outs(%a : tensor<4x6xf32>) -> tensor<4x6xf32>
  %tiles = tensor.empty() : tensor<2x2x2x4xf32>
  %packed = linalg.pack %a padding_value(%tenth : f32) inner_dims_pos = [0, 1] inner_tiles = [2, 4]
      into %tiles : tensor<4x6xf32> -> tensor<2x2x2x4xf32>
  %unpacked = linalg.unpack %packed inner_dims_pos = [0, 1] inner_tiles = [2, 4]
      into %b : tensor<2x2x2x4xf32> -> tensor<4x6xf32>
  %gathered = tensor.generate {
  ^bb0(%r: index, %c: index):
    %row = tensor.extract %rows[%r] : tensor<5xi32>
    %at = arith.index_cast %row : i32 to index
    %v = tensor.extract %b[%at, %c] : tensor<4x6xf32>
    tensor.yield %v : f32
  } : tensor<5x6xf32>
  %slice = tensor.extract_slice %sum[%i, 0] [1, 6] [1, 1] : tensor<4x6xf32> to tensor<1x6xf32>
  %shape = arith.constant dense<[6, 4]> : tensor<2xindex>
  %reshaped = tensor.reshape %sum(%shape) : (tensor<4x6xf32>, tensor<2xindex>) -> tensor<6x4xf32>
  %ramp = tensor.pad %b low[0, 2] high[0, 0] {
  ^bb0(%r: index, %c: index):
    %n = arith.index_cast %r : index to i32
    %v = arith.sitofp %n : i32 to f32
    tensor.yield %v : f32
  } : tensor<4x6xf32> to tensor<4x8xf32>
  return %padded, %soft, %packed, %unpacked, %gathered, %slice, %reshaped, %ramp
      : tensor<13x9xf32>, tensor<4x6xf32>, tensor<2x2x2x4xf32>, tensor<4x6xf32>, tensor<5x6xf32>,
        tensor<1x6xf32>, tensor<6x4xf32>, tensor<4x8xf32>
}
