// An operation set for --ops: 32-bit fixed-point activations and rescaling.
!row = tensor<16xi32>
#each = affine_map<(i) -> (i)>
#unary = {indexing_maps = [#each, #each], iterator_types = ["parallel"]}
#binary = {indexing_maps = [#each, #each, #each], iterator_types = ["parallel"]}
#ternary = {indexing_maps = [#each, #each, #each, #each], iterator_types = ["parallel"]}

func.func @relu(%in0: !row) -> !row {
  %empty = tensor.empty() : !row
  %out = linalg.generic #unary ins(%in0 : !row) outs(%empty : !row) {
  ^bb0(%a: i32, %old: i32):
    %zero = arith.constant 0 : i32
    %r = arith.maxsi %a, %zero : i32
    linalg.yield %r : i32
  } -> !row
  return %out : !row
}

func.func @clamp(%in0: !row, %in1: !row, %in2: !row) -> !row {
  %empty = tensor.empty() : !row
  %out = linalg.generic #ternary ins(%in0, %in1, %in2 : !row, !row, !row) outs(%empty : !row) {
  ^bb0(%a: i32, %b: i32, %c: i32, %old: i32):
    %above = arith.maxsi %a, %b : i32
    %r = arith.minsi %above, %c : i32
    linalg.yield %r : i32
  } -> !row
  return %out : !row
}

func.func @rescale(%in0: !row, %in1: !row, %in2: !row) -> !row {
  %empty = tensor.empty() : !row
  %out = linalg.generic #ternary ins(%in0, %in1, %in2 : !row, !row, !row) outs(%empty : !row) {
  ^bb0(%a: i32, %b: i32, %c: i32, %old: i32):
    %x = arith.extsi %a : i32 to i64
    %scale = arith.extsi %b : i32 to i64
    %shift = arith.extui %c : i32 to i64
    %product = arith.muli %x, %scale : i64
    %moved = arith.shrsi %product, %shift : i64
    %r = arith.trunci %moved : i64 to i32
    linalg.yield %r : i32
  } -> !row
  return %out : !row
}

func.func @gate(%in0: !row, %in1: !row) -> !row {
  %empty = tensor.empty() : !row
  %out = linalg.generic #binary ins(%in0, %in1 : !row, !row) outs(%empty : !row) {
  ^bb0(%a: i32, %b: i32, %old: i32):
    %low, %r = arith.mulsi_extended %a, %b : i32
    linalg.yield %r : i32
  } -> !row
  return %out : !row
}

func.func @slope(%in0: !row, %in1: !row) -> !row {
  %empty = tensor.empty() : !row
  %out = linalg.generic #binary ins(%in0, %in1 : !row, !row) outs(%empty : !row) {
  ^bb0(%a: i32, %b: i32, %old: i32):
    %zero = arith.constant 0 : i32
    %low, %high = arith.mulsi_extended %a, %b : i32
    %negative = arith.cmpi slt, %a, %zero : i32
    %r = arith.select %negative, %high, %a : i32
    linalg.yield %r : i32
  } -> !row
  return %out : !row
}

func.func @affine(%in0: !row, %in1: !row, %in2: !row) -> !row {
  %empty = tensor.empty() : !row
  %out = linalg.generic #ternary ins(%in0, %in1, %in2 : !row, !row, !row) outs(%empty : !row) {
  ^bb0(%a: i32, %b: i32, %c: i32, %old: i32):
    %product = arith.muli %a, %b : i32
    %r = arith.addi %product, %c : i32
    linalg.yield %r : i32
  } -> !row
  return %out : !row
}
