// Tensors that loops carry: swapped, recomputed from their old selves, and chosen by a branch.
#shift = affine_map<(i) -> (7 - i)>
#same = affine_map<(i) -> (i)>
func.func @loops(%a: tensor<8xi32>, %b: tensor<8xi32>, %n: index)
    -> (tensor<8xi32>, tensor<8xi32>, tensor<8xi32>, tensor<8xi32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c5 = arith.constant 5 : index
  %fib:2 = scf.for %i = %c0 to %c5 step %c1 iter_args(%x = %a, %y = %b)
      -> (tensor<8xi32>, tensor<8xi32>) {
    %sum = func.call @mix(%x, %y) : (tensor<8xi32>, tensor<8xi32>) -> tensor<8xi32>
    scf.yield %y, %sum : tensor<8xi32>, tensor<8xi32>
  }
  %end:3 = scf.while (%i = %c0, %x = %a, %y = %fib#1)
      : (index, tensor<8xi32>, tensor<8xi32>) -> (index, tensor<8xi32>, tensor<8xi32>) {
    %more = arith.cmpi ult, %i, %n : index
    scf.condition(%more) %i, %y, %x : index, tensor<8xi32>, tensor<8xi32>
  } do {
  ^bb0(%i: index, %x: tensor<8xi32>, %y: tensor<8xi32>):
    %odd = arith.index_cast %i : index to i1
    %z = scf.if %odd -> tensor<8xi32> {
      %m = func.call @mix(%y, %x) : (tensor<8xi32>, tensor<8xi32>) -> tensor<8xi32>
      scf.yield %m : tensor<8xi32>
    } else {
      scf.yield %x : tensor<8xi32>
    }
    %next = arith.addi %i, %c1 : index
    scf.yield %next, %z, %y : index, tensor<8xi32>, tensor<8xi32>
  }
  return %fib#0, %fib#1, %end#1, %end#2 : tensor<8xi32>, tensor<8xi32>, tensor<8xi32>, tensor<8xi32>
}

func.func private @mix(%x: tensor<8xi32>, %y: tensor<8xi32>) -> tensor<8xi32> {
  %empty = tensor.empty() : tensor<8xi32>
  %sum = linalg.generic {indexing_maps = [#same, #shift, #same], iterator_types = ["parallel"]}
      ins(%x, %y : tensor<8xi32>, tensor<8xi32>) outs(%empty : tensor<8xi32>) {
  ^bb0(%p: i32, %q: i32, %old: i32):
    %s = arith.subi %p, %q : i32
    linalg.yield %s : i32
  } -> tensor<8xi32>
  return %sum : tensor<8xi32>
}
