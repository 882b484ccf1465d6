// An operation set for --ops: 32-bit quotients and remainders of both signs.
!row = tensor<16xi32>
#each = affine_map<(i) -> (i)>
#unary = {indexing_maps = [#each, #each], iterator_types = ["parallel"]}
#binary = {indexing_maps = [#each, #each, #each], iterator_types = ["parallel"]}
#ternary = {indexing_maps = [#each, #each, #each, #each], iterator_types = ["parallel"]}

func.func @quotient(%in0: !row, %in1: !row) -> !row {
  %empty = tensor.empty() : !row
  %out = linalg.generic #binary ins(%in0, %in1 : !row, !row) outs(%empty : !row) {
  ^bb0(%a: i32, %b: i32, %old: i32):
    %r = arith.divsi %a, %b : i32
    linalg.yield %r : i32
  } -> !row
  return %out : !row
}

func.func @unsigned_quotient(%in0: !row, %in1: !row) -> !row {
  %empty = tensor.empty() : !row
  %out = linalg.generic #binary ins(%in0, %in1 : !row, !row) outs(%empty : !row) {
  ^bb0(%a: i32, %b: i32, %old: i32):
    %r = arith.divui %a, %b : i32
    linalg.yield %r : i32
  } -> !row
  return %out : !row
}

func.func @remainder(%in0: !row, %in1: !row) -> !row {
  %empty = tensor.empty() : !row
  %out = linalg.generic #binary ins(%in0, %in1 : !row, !row) outs(%empty : !row) {
  ^bb0(%a: i32, %b: i32, %old: i32):
    %r = arith.remsi %a, %b : i32
    linalg.yield %r : i32
  } -> !row
  return %out : !row
}

func.func @tiles(%in0: !row, %in1: !row) -> !row {
  %empty = tensor.empty() : !row
  %out = linalg.generic #binary ins(%in0, %in1 : !row, !row) outs(%empty : !row) {
  ^bb0(%a: i32, %b: i32, %old: i32):
    %r = arith.ceildivui %a, %b : i32
    linalg.yield %r : i32
  } -> !row
  return %out : !row
}

func.func @ring_next(%in0: !row, %in1: !row, %in2: !row) -> !row {
  %empty = tensor.empty() : !row
  %out = linalg.generic #ternary ins(%in0, %in1, %in2 : !row, !row, !row) outs(%empty : !row) {
  ^bb0(%a: i32, %b: i32, %c: i32, %old: i32):
    %sum = arith.addi %a, %b : i32
    %r = arith.remui %sum, %c : i32
    linalg.yield %r : i32
  } -> !row
  return %out : !row
}

func.func @digit(%in0: !row) -> !row {
  %empty = tensor.empty() : !row
  %out = linalg.generic #unary ins(%in0 : !row) outs(%empty : !row) {
  ^bb0(%a: i32, %old: i32):
    %ten = arith.constant 10 : i32
    %r = arith.remui %a, %ten : i32
    linalg.yield %r : i32
  } -> !row
  return %out : !row
}
