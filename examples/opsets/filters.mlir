// An operation set for --ops: 16-bit signal processing.
!row = tensor<16xi16>
#each = affine_map<(i) -> (i)>
#binary = {indexing_maps = [#each, #each, #each], iterator_types = ["parallel"]}
#ternary = {indexing_maps = [#each, #each, #each, #each], iterator_types = ["parallel"]}

func.func @gain(%in0: !row, %in1: !row) -> !row {
  %empty = tensor.empty() : !row
  %out = linalg.generic #binary ins(%in0, %in1 : !row, !row) outs(%empty : !row) {
  ^bb0(%a: i16, %b: i16, %old: i16):
    %low, %r = arith.mulsi_extended %a, %b : i16
    linalg.yield %r : i16
  } -> !row
  return %out : !row
}

func.func @tap(%in0: !row, %in1: !row, %in2: !row) -> !row {
  %empty = tensor.empty() : !row
  %out = linalg.generic #ternary ins(%in0, %in1, %in2 : !row, !row, !row) outs(%empty : !row) {
  ^bb0(%a: i16, %b: i16, %c: i16, %old: i16):
    %low, %high = arith.mulsi_extended %a, %b : i16
    %r = arith.addi %high, %c : i16
    linalg.yield %r : i16
  } -> !row
  return %out : !row
}

func.func @folded_tap(%in0: !row, %in1: !row, %in2: !row) -> !row {
  %empty = tensor.empty() : !row
  %out = linalg.generic #ternary ins(%in0, %in1, %in2 : !row, !row, !row) outs(%empty : !row) {
  ^bb0(%a: i16, %b: i16, %c: i16, %old: i16):
    %sum = arith.addi %a, %b : i16
    %low, %r = arith.mulsi_extended %sum, %c : i16
    linalg.yield %r : i16
  } -> !row
  return %out : !row
}

func.func @smooth(%in0: !row, %in1: !row, %in2: !row) -> !row {
  %empty = tensor.empty() : !row
  %out = linalg.generic #ternary ins(%in0, %in1, %in2 : !row, !row, !row) outs(%empty : !row) {
  ^bb0(%a: i16, %b: i16, %c: i16, %old: i16):
    %step = arith.subi %b, %a : i16
    %low, %high = arith.mulsi_extended %step, %c : i16
    %r = arith.addi %a, %high : i16
    linalg.yield %r : i16
  } -> !row
  return %out : !row
}

func.func @modulate(%in0: !row, %in1: !row) -> !row {
  %empty = tensor.empty() : !row
  %out = linalg.generic #binary ins(%in0, %in1 : !row, !row) outs(%empty : !row) {
  ^bb0(%a: i16, %b: i16, %old: i16):
    %r = arith.muli %a, %b : i16
    linalg.yield %r : i16
  } -> !row
  return %out : !row
}

func.func @envelope(%in0: !row, %in1: !row) -> !row {
  %empty = tensor.empty() : !row
  %out = linalg.generic #binary ins(%in0, %in1 : !row, !row) outs(%empty : !row) {
  ^bb0(%a: i16, %b: i16, %old: i16):
    %size = math.absi %a : i16
    %r = arith.maxsi %size, %b : i16
    linalg.yield %r : i16
  } -> !row
  return %out : !row
}
