// An operation set for --ops: 32-bit shifts, fields and counts.
!row = tensor<16xi32>
#each = affine_map<(i) -> (i)>
#unary = {indexing_maps = [#each, #each], iterator_types = ["parallel"]}
#binary = {indexing_maps = [#each, #each, #each], iterator_types = ["parallel"]}
#ternary = {indexing_maps = [#each, #each, #each, #each], iterator_types = ["parallel"]}

func.func @left(%in0: !row, %in1: !row) -> !row {
  %empty = tensor.empty() : !row
  %out = linalg.generic #binary ins(%in0, %in1 : !row, !row) outs(%empty : !row) {
  ^bb0(%a: i32, %b: i32, %old: i32):
    %r = arith.shli %a, %b : i32
    linalg.yield %r : i32
  } -> !row
  return %out : !row
}

func.func @right(%in0: !row, %in1: !row) -> !row {
  %empty = tensor.empty() : !row
  %out = linalg.generic #binary ins(%in0, %in1 : !row, !row) outs(%empty : !row) {
  ^bb0(%a: i32, %b: i32, %old: i32):
    %r = arith.shrui %a, %b : i32
    linalg.yield %r : i32
  } -> !row
  return %out : !row
}

func.func @arithmetic_right(%in0: !row, %in1: !row) -> !row {
  %empty = tensor.empty() : !row
  %out = linalg.generic #binary ins(%in0, %in1 : !row, !row) outs(%empty : !row) {
  ^bb0(%a: i32, %b: i32, %old: i32):
    %r = arith.shrsi %a, %b : i32
    linalg.yield %r : i32
  } -> !row
  return %out : !row
}

func.func @field(%in0: !row, %in1: !row, %in2: !row) -> !row {
  %empty = tensor.empty() : !row
  %out = linalg.generic #ternary ins(%in0, %in1, %in2 : !row, !row, !row) outs(%empty : !row) {
  ^bb0(%a: i32, %b: i32, %c: i32, %old: i32):
    %moved = arith.shrui %a, %b : i32
    %r = arith.andi %moved, %c : i32
    linalg.yield %r : i32
  } -> !row
  return %out : !row
}

func.func @hamming(%in0: !row, %in1: !row) -> !row {
  %empty = tensor.empty() : !row
  %out = linalg.generic #binary ins(%in0, %in1 : !row, !row) outs(%empty : !row) {
  ^bb0(%a: i32, %b: i32, %old: i32):
    %differ = arith.xori %a, %b : i32
    %r = math.ctpop %differ : i32
    linalg.yield %r : i32
  } -> !row
  return %out : !row
}

func.func @leading_zeros(%in0: !row) -> !row {
  %empty = tensor.empty() : !row
  %out = linalg.generic #unary ins(%in0 : !row) outs(%empty : !row) {
  ^bb0(%a: i32, %old: i32):
    %r = math.ctlz %a : i32
    linalg.yield %r : i32
  } -> !row
  return %out : !row
}

func.func @gray(%in0: !row) -> !row {
  %empty = tensor.empty() : !row
  %out = linalg.generic #unary ins(%in0 : !row) outs(%empty : !row) {
  ^bb0(%a: i32, %old: i32):
    %one = arith.constant 1 : i32
    %half = arith.shrui %a, %one : i32
    %r = arith.xori %a, %half : i32
    linalg.yield %r : i32
  } -> !row
  return %out : !row
}
