func.func @f(%a: tensor<16384xi32>) -> tensor<16384xi32> {
%c0 = arith.constant 0 : index
%c16 = arith.constant 48 : index
%n = arith.constant 16384 : index
%e = tensor.empty() : tensor<16384xi32>
%r = scf.for %i = %c0 to %n step %c16 iter_args(%o = %e) -> tensor<16384xi32> {
 %s = affine.min affine_map<(d0) -> (48, 16384 - d0)>(%i)
 %x = tensor.extract_slice %a[%i] [%s] [1] : tensor<16384xi32> to tensor<?xi32>
 %d = tensor.extract_slice %o[%i] [%s] [1] : tensor<16384xi32> to tensor<?xi32>
 %m = linalg.mul ins(%x, %x : tensor<?xi32>, tensor<?xi32>) outs(%d : tensor<?xi32>) -> tensor<?xi32>
 %u = tensor.insert_slice %m into %o[%i] [%s] [1] : tensor<?xi32> into tensor<16384xi32>
 scf.yield %u : tensor<16384xi32> }
return %r : tensor<16384xi32> }
