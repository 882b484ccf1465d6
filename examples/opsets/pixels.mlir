// An operation set for --ops: 8-bit image operations.
!row = tensor<16xi8>
#each = affine_map<(i) -> (i)>
#binary = {indexing_maps = [#each, #each, #each], iterator_types = ["parallel"]}
#ternary = {indexing_maps = [#each, #each, #each, #each], iterator_types = ["parallel"]}

func.func @average(%in0: !row, %in1: !row) -> !row {
  %empty = tensor.empty() : !row
  %out = linalg.generic #binary ins(%in0, %in1 : !row, !row) outs(%empty : !row) {
  ^bb0(%a: i8, %b: i8, %old: i8):
    %x = arith.extui %a : i8 to i16
    %y = arith.extui %b : i8 to i16
    %one = arith.constant 1 : i16
    %sum = arith.addi %x, %y : i16
    %up = arith.addi %sum, %one : i16
    %half = arith.shrui %up, %one : i16
    %r = arith.trunci %half : i16 to i8
    linalg.yield %r : i8
  } -> !row
  return %out : !row
}

func.func @darken(%in0: !row, %in1: !row) -> !row {
  %empty = tensor.empty() : !row
  %out = linalg.generic #binary ins(%in0, %in1 : !row, !row) outs(%empty : !row) {
  ^bb0(%a: i8, %b: i8, %old: i8):
    %floor = arith.minui %a, %b : i8
    %r = arith.subi %a, %floor : i8
    linalg.yield %r : i8
  } -> !row
  return %out : !row
}

func.func @screen(%in0: !row, %in1: !row) -> !row {
  %empty = tensor.empty() : !row
  %out = linalg.generic #binary ins(%in0, %in1 : !row, !row) outs(%empty : !row) {
  ^bb0(%a: i8, %b: i8, %old: i8):
    %white = arith.constant -1 : i8
    %na = arith.xori %a, %white : i8
    %nb = arith.xori %b, %white : i8
    %low, %high = arith.mului_extended %na, %nb : i8
    %r = arith.xori %high, %white : i8
    linalg.yield %r : i8
  } -> !row
  return %out : !row
}

func.func @multiply(%in0: !row, %in1: !row) -> !row {
  %empty = tensor.empty() : !row
  %out = linalg.generic #binary ins(%in0, %in1 : !row, !row) outs(%empty : !row) {
  ^bb0(%a: i8, %b: i8, %old: i8):
    %low, %r = arith.mului_extended %a, %b : i8
    linalg.yield %r : i8
  } -> !row
  return %out : !row
}

func.func @grey(%in0: !row, %in1: !row, %in2: !row) -> !row {
  %empty = tensor.empty() : !row
  %out = linalg.generic #ternary ins(%in0, %in1, %in2 : !row, !row, !row) outs(%empty : !row) {
  ^bb0(%a: i8, %b: i8, %c: i8, %old: i8):
    %red = arith.extui %a : i8 to i16
    %green = arith.extui %b : i8 to i16
    %blue = arith.extui %c : i8 to i16
    %c77 = arith.constant 77 : i16
    %c150 = arith.constant 150 : i16
    %c29 = arith.constant 29 : i16
    %c8 = arith.constant 8 : i16
    %x = arith.muli %red, %c77 : i16
    %y = arith.muli %green, %c150 : i16
    %z = arith.muli %blue, %c29 : i16
    %xy = arith.addi %x, %y : i16
    %sum = arith.addi %xy, %z : i16
    %high = arith.shrui %sum, %c8 : i16
    %r = arith.trunci %high : i16 to i8
    linalg.yield %r : i8
  } -> !row
  return %out : !row
}

func.func @key(%in0: !row, %in1: !row, %in2: !row) -> !row {
  %empty = tensor.empty() : !row
  %out = linalg.generic #ternary ins(%in0, %in1, %in2 : !row, !row, !row) outs(%empty : !row) {
  ^bb0(%a: i8, %b: i8, %c: i8, %old: i8):
    %clear = arith.cmpi eq, %a, %b : i8
    %r = arith.select %clear, %c, %a : i8
    linalg.yield %r : i8
  } -> !row
  return %out : !row
}
