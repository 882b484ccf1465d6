// The operations of the NPU that these tests compile for.
!V = tensor<8xi32>
#each = affine_map<(i) -> (i)>

func.func @ops(%x: !V, %y: !V, %a: tensor<8x8xi8>, %c: tensor<8x8xi32>) {
  %sum = linalg.add ins(%x, %y : !V, !V) outs(%x : !V) -> !V
  %product = linalg.mul ins(%x, %y : !V, !V) outs(%x : !V) -> !V
  %both = linalg.generic {indexing_maps = [#each, #each, #each], iterator_types = ["parallel"]}
    ins(%x, %y : !V, !V) outs(%x : !V) {
  ^bb0(%p: i32, %q: i32, %unused: i32):
    %s = arith.addi %p, %q : i32
    %m = arith.muli %s, %q : i32
    linalg.yield %m : i32
  } -> !V
  %matrix = linalg.matmul ins(%a, %a : tensor<8x8xi8>, tensor<8x8xi8>)
    outs(%c : tensor<8x8xi32>) -> tensor<8x8xi32>
  return
}
