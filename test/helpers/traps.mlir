// Each part is the body of a function. traps.py has its arguments, first values and aliases.

// --- part: a diagonal, with a branch in the body
%r = linalg.generic #diagonal ins(%h : !H) outs(%m : !M) { ^bb0(%v: i32, %o: i32):
  %w = scf.if %flag -> i32 { scf.yield %v : i32 } else { %n = arith.subi %zero, %v : i32  scf.yield %n : i32 }
  linalg.yield %w : i32 } -> !M
return %r : !M

// --- part: the diagonal of a constant, which is then added
%z = arith.constant dense<0> : !M
%eye = linalg.generic {indexing_maps = [#ii], iterator_types = ["parallel"]} outs(%z : !M) {
  ^bb0(%o: i32): linalg.yield %seven : i32 } -> !M
%r = arith.addi %eye, %m : !M
return %r : !M

// --- part: one row copied to the same row
%r = linalg.generic {indexing_maps = [#row0, #row0], iterator_types = ["parallel"]} ins(%m : !M) outs(%mm : !M) {
  ^bb0(%v: i32, %o: i32): linalg.yield %v : i32 } -> !M
return %r, %mm : !M, !M

// --- part: the even elements of a fill, from a producer
%f = linalg.fill ins(%seven : i32) outs(%e : !V) -> !V
%p = arith.muli %h, %h : !H
%r = linalg.generic {indexing_maps = [#i, affine_map<(i) -> (2 * i)>], iterator_types = ["parallel"]}
  ins(%p : !H) outs(%f : !V) { ^bb0(%v: i32, %o: i32): linalg.yield %v : i32 } -> !V
%s = arith.addi %r, %f : !V
return %s : !V

// --- part: one of two results, while the other is dead
%r:2 = linalg.generic {indexing_maps = [#i, #ii, #i], iterator_types = ["parallel"]} ins(%h : !H) outs(%m, %eh : !M, !H) {
  ^bb0(%v: i32, %o: i32, %p: i32): linalg.yield %v, %v : i32, i32 } -> (!M, !H)
return %r#0 : !M

// --- part: in a loop, into a tensor from outside
%r = scf.for %k = %c0 to %c3 step %c1 iter_args(%s = %m) -> !M {
  %row = tensor.extract_slice %s[%k, 0] [1, 4] [1, 1] : !M to !H
  %d = linalg.generic #diagonal ins(%row : !H) outs(%mm : !M) { ^bb0(%v: i32, %o: i32): linalg.yield %v : i32 } -> !M
  %t = arith.addi %d, %s : !M
  scf.yield %t : !M }
return %r : !M

// --- part: none of it, as a reduction has no terms
%none = tensor.extract_slice %m[0, 0] [4, 0] [1, 1] : !M to tensor<4x0xi32>
%r = linalg.reduce ins(%none : tensor<4x0xi32>) outs(%h : !H) dimensions = [1] (%v: i32, %o: i32) { linalg.yield %v : i32 }
return %r : !H

// --- part: none of it, as the run decides
%n = arith.select %flag, %c0, %c2 : index
%some = tensor.extract_slice %m[0, 0] [4, %n] [1, 1] : !M to tensor<4x?xi32>
%r = linalg.generic #sums ins(%some : tensor<4x?xi32>) outs(%h : !H) { ^bb0(%v: i32, %o: i32): linalg.yield %v : i32 } -> !H
return %r : !H

// --- fold: a fill, narrowed by a copy
%big = arith.constant 300 : i32
%g = tensor.empty() : tensor<8xi8>
%f = linalg.fill ins(%big : i32) outs(%e : !V) -> !V
%n = linalg.copy ins(%f : !V) outs(%g : tensor<8xi8>) -> tensor<8xi8>
%r = arith.extsi %n : tensor<8xi8> to !V
return %r : !V

// --- fold: a fill, widened without its sign
%small = arith.constant -3 : i8
%g = tensor.empty() : tensor<8xi8>
%f = linalg.fill ins(%small : i8) outs(%g : tensor<8xi8>) -> tensor<8xi8>
%r = linalg.copy {cast = #linalg.type_fn<cast_unsigned>} ins(%f : tensor<8xi8>) outs(%e : !V) -> !V
return %r : !V

// --- fold: a pad, inserted into a fill with a stride
%g = tensor.empty() : tensor<12xi32>
%f = linalg.fill ins(%zero : i32) outs(%g : tensor<12xi32>) -> tensor<12xi32>
%p = tensor.pad %h low[1] high[1] { ^bb0(%k: index): tensor.yield %zero : i32 } : !H to tensor<6xi32>
%r = tensor.insert_slice %p into %f[0] [6] [2] : tensor<6xi32> into tensor<12xi32>
return %r : tensor<12xi32>

// --- fold: a pad, inserted over an earlier insertion
%g = tensor.empty() : tensor<12xi32>
%f = linalg.fill ins(%zero : i32) outs(%g : tensor<12xi32>) -> tensor<12xi32>
%q = tensor.insert_slice %h into %f[0] [4] [1] : !H into tensor<12xi32>
%p = tensor.pad %h low[2] high[0] { ^bb0(%k: index): tensor.yield %zero : i32 } : !H to tensor<6xi32>
%r = tensor.insert_slice %p into %q[3] [6] [1] : tensor<6xi32> into tensor<12xi32>
return %r : tensor<12xi32>

// --- fold: pads of pads, and of slices
%p = tensor.pad %h low[1] high[0] { ^bb0(%k: index): tensor.yield %zero : i32 } : !H to tensor<5xi32>
%q = tensor.pad %p low[1] high[2] { ^bb0(%k: index): tensor.yield %seven : i32 } : tensor<5xi32> to !V
%s = tensor.extract_slice %m[1, 0] [2, 4] [1, 1] : !M to tensor<2x4xi32>
%t = tensor.pad %s low[0, 0] high[1, 0] { ^bb0(%k: index, %l: index): tensor.yield %zero : i32 } : tensor<2x4xi32> to tensor<3x4xi32>
%u = tensor.extract_slice %t[0, 1] [3, 2] [1, 1] : tensor<3x4xi32> to tensor<3x2xi32>
%w = tensor.pad %u low[0, 0] high[0, 1] { ^bb0(%k: index, %l: index): tensor.yield %zero : i32 } : tensor<3x2xi32> to tensor<3x3xi32>
return %q, %w : !V, tensor<3x3xi32>

// --- fold: fills, joined, packed and padded
%f = linalg.fill ins(%seven : i32) outs(%eh : !H) -> !H
%z = linalg.fill ins(%zero : i32) outs(%eh : !H) -> !H
%j = tensor.concat dim(0) %f, %z : (!H, !H) -> !V
%g = tensor.empty() : tensor<2x3xi32>
%k = linalg.pack %f padding_value(%zero : i32) inner_dims_pos = [0] inner_tiles = [3] into %g : !H -> tensor<2x3xi32>
%p = tensor.pad %f low[2] high[2] { ^bb0(%n: index): tensor.yield %zero : i32 } : !H to !V
return %j, %k, %p : !V, tensor<2x3xi32>, !V

// --- fold: slices of a constant, of an insertion and of each other
%k = arith.constant dense<[1, 2, 3, 4, 5, 6, 7, 8]> : !V
%s = tensor.extract_slice %k[1] [4] [2] : !V to !H
%t = tensor.insert_slice %h into %a[0] [4] [2] : !H into !V
%u = tensor.extract_slice %t[0] [4] [1] : !V to !H
%v = tensor.insert_slice %s into %t[0] [4] [1] : !H into !V
%back = tensor.extract_slice %a[7] [8] [-1] : !V to !V
%over = tensor.insert_slice %b into %a[7] [8] [-1] : !V into !V
return %s, %u, %v, %back, %over : !H, !H, !V, !V, !V

// --- fold: transpositions of broadcasts and of each other
%g = tensor.empty() : tensor<2x4x4xi32>
%g2 = tensor.empty() : tensor<4x4x2xi32>
%g3 = tensor.empty() : tensor<4x2x4xi32>
%w = linalg.broadcast ins(%m : !M) outs(%g : tensor<2x4x4xi32>) dimensions = [0]
%t = linalg.transpose ins(%w : tensor<2x4x4xi32>) outs(%g2 : tensor<4x4x2xi32>) permutation = [2, 1, 0]
%u = linalg.transpose ins(%t : tensor<4x4x2xi32>) outs(%g3 : tensor<4x2x4xi32>) permutation = [1, 2, 0]
%p = linalg.broadcast ins(%h : !H) outs(%em : !M) dimensions = [0]
%q = linalg.broadcast ins(%p : !M) outs(%g3 : tensor<4x2x4xi32>) dimensions = [1]
return %u, %q : tensor<4x2x4xi32>, tensor<4x2x4xi32>

// --- fold: a constant's first row, and its diagonal transposed
%k = arith.constant dense<[[1, 2, 3, 4], [5, 6, 7, 8], [9, 10, 11, 12], [13, 14, 15, 16]]> : !M
%r = linalg.generic {indexing_maps = [#row0, #ii], iterator_types = ["parallel"]} ins(%k : !M) outs(%k : !M) {
  ^bb0(%v: i32, %o: i32): linalg.yield %v : i32 } -> !M
%t = linalg.transpose ins(%r : !M) outs(%em : !M) permutation = [1, 0]
return %t : !M

// --- fold: the last term of a reduction, and a producer that reads its destination
%last = linalg.generic #sums ins(%mm : !M) outs(%h : !H) { ^bb0(%v: i32, %o: i32): linalg.yield %v : i32 } -> !H
%p = linalg.generic #map ins(%last : !H) outs(%h : !H) { ^bb0(%v: i32, %o: i32): %s = arith.subi %v, %o : i32  linalg.yield %s : i32 } -> !H
%r = arith.muli %p, %p : !H
return %r : !H

// --- fold: an integer that is rounded twice
%r = linalg.generic #map ins(%a : !V) outs(%e : !V) { ^bb0(%v: i32, %o: i32):
  %tie = arith.constant 0x1010001 : i32  %low = arith.andi %v, %seven : i32  %n = arith.shli %tie, %low : i32
  %s = arith.sitofp %n : i32 to f32  %t = arith.truncf %s : f32 to bf16  %p = arith.bitcast %t : bf16 to i16
  %u = arith.uitofp %n : i32 to f32  %w = arith.truncf %u : f32 to bf16  %q = arith.bitcast %w : bf16 to i16
  %both = arith.addi %p, %q : i16  %z = arith.extui %both : i16 to i32
  linalg.yield %z : i32 } -> !V
return %r : !V

// --- fold: an index, read backwards
%p = linalg.generic #map ins(%a : !V) outs(%e : !V) { ^bb0(%v: i32, %o: i32):
  %k = linalg.index 0 : index  %n = arith.index_cast %k : index to i32  %s = arith.addi %v, %n : i32
  linalg.yield %s : i32 } -> !V
%r = linalg.generic {indexing_maps = [affine_map<(i) -> (7 - i)>, #i], iterator_types = ["parallel"]} ins(%p : !V) outs(%e : !V) {
  ^bb0(%v: i32, %o: i32): %s = arith.muli %v, %v : i32  linalg.yield %s : i32 } -> !V
return %r : !V

// --- insert: in a loop, into a tensor from outside
%r = scf.for %k = %c0 to %c8 step %c4 iter_args(%s = %b) -> !V {
  %p = linalg.mul ins(%h, %h : !H, !H) outs(%eh : !H) -> !H
  %t = tensor.insert_slice %p into %square[%k] [4] [1] : !H into !V
  %u = arith.addi %s, %t : !V
  scf.yield %u : !V }
return %r : !V

// --- insert: in a loop, of an updated slice of a tensor from outside
%r = scf.for %k = %c0 to %c8 step %c4 iter_args(%s = %b) -> !V {
  %old = tensor.extract_slice %square[%k] [4] [1] : !V to !H
  %p = linalg.fill ins(%seven : i32) outs(%old : !H) -> !H
  %t = tensor.insert_slice %p into %square[%k] [4] [1] : !H into !V
  %u = arith.addi %s, %t : !V
  scf.yield %u : !V }
return %r : !V

// --- insert: in a loop, as it is, into a view and a branch's choice of tensors from outside
%other = arith.addi %a, %b : !V
%r:2 = scf.for %k = %c0 to %c8 step %c4 iter_args(%s = %b, %z = %b) -> (!V, !V) {
  %view = tensor.collapse_shape %mm [[0, 1]] : !M into tensor<16xi32>
  %part = tensor.extract_slice %view[4] [8] [1] : tensor<16xi32> to !V
  %t = tensor.insert_slice %h into %part[%k] [4] [1] : !H into !V
  %u = arith.addi %s, %t : !V
  %chosen = scf.if %flag -> !V { scf.yield %square : !V } else { scf.yield %other : !V }
  %p = arith.muli %h, %h : !H
  %w = tensor.insert_slice %p into %chosen[%k] [4] [1] : !H into !V
  %n = arith.addi %z, %w : !V
  scf.yield %u, %n : !V, !V }
return %r#0, %r#1 : !V, !V

// --- insert: in a while loop, and in an inner loop into the outer loop's tensor
%r:2 = scf.while (%k = %c0, %s = %b) : (index, !V) -> (index, !V) {
  %more = arith.cmpi slt, %k, %c8 : index
  scf.condition(%more) %k, %s : index, !V
} do { ^bb0(%k: index, %s: !V):
  %inner = scf.for %l = %c0 to %c8 step %c4 iter_args(%z = %a) -> !V {
    %p = arith.muli %h, %h : !H
    %t = tensor.insert_slice %p into %s[%l] [4] [1] : !H into !V
    %u = arith.addi %z, %t : !V
    scf.yield %u : !V }
  %q = arith.addi %h, %h : !H
  %w = tensor.insert_slice %q into %square[%k] [4] [1] : !H into !V
  %n = arith.subi %inner, %w : !V
  %next = arith.addi %k, %c4 : index
  scf.yield %next, %n : index, !V }
return %r#1 : !V

// --- insert: of an element and of a vector in a loop, into tensors from outside
%other = arith.addi %a, %b : !V
%r = scf.for %k = %c0 to %c3 step %c1 iter_args(%s = %b) -> !V {
  %t = tensor.insert %seven into %square[%k] : !V
  %v = arith.constant dense<5> : vector<2xi32>
  %w = vector.transfer_write %v, %other[%k] : vector<2xi32>, !V
  %u = arith.addi %s, %t : !V
  %n = arith.subi %u, %w : !V
  scf.yield %n : !V }
return %r : !V

// --- insert: in parallel, in a loop, into a tensor from outside
%r = scf.for %k = %c0 to %c8 step %c4 iter_args(%s = %b) -> !V {
  %t = scf.forall (%l) in (2) shared_outs(%o = %square) -> !V {
    %at = arith.addi %k, %l : index
    %one = tensor.extract_slice %h[%l] [1] [1] : !H to tensor<1xi32>
    %p = arith.muli %one, %one : tensor<1xi32>
    scf.forall.in_parallel { tensor.parallel_insert_slice %p into %o[%at] [1] [1] : tensor<1xi32> into !V } }
  %u = arith.addi %s, %t : !V
  scf.yield %u : !V }
return %r : !V

// --- insert: of a tensor's own slice, shifted
%s = tensor.extract_slice %square[0] [6] [1] : !V to tensor<6xi32>
%r = tensor.insert_slice %s into %square[1] [6] [1] : tensor<6xi32> into !V
return %r : !V

// --- insert: of one result in two places, with a read of the first between
%p = arith.muli %h, %h : !H
%t = tensor.insert_slice %p into %square[0] [4] [1] : !H into !V
%n = arith.addi %t, %b : !V
%u = tensor.insert_slice %p into %t[2] [4] [1] : !H into !V
return %n, %u : !V, !V

// --- twice: yielded by a loop, and then updated
%r:2 = scf.for %k = %c0 to %c2 step %c1 iter_args(%p = %a, %q = %b) -> (!V, !V) {
  %s = linalg.mul ins(%p, %b : !V, !V) outs(%e : !V) -> !V
  scf.yield %s, %s : !V, !V }
%u = tensor.insert %seven into %r#1[%c0] : !V
return %r#0, %u : !V, !V

// --- twice: yielded, once as a view, and updated in the next step
%r:2 = scf.for %k = %c0 to %c3 step %c1 iter_args(%p = %a, %q = %h) -> (!V, !H) {
  %t = tensor.insert_slice %h into %p[0] [4] [1] : !H into !V
  %w = tensor.concat dim(0) %q, %q : (!H, !H) -> !V
  %s = arith.addi %t, %w : !V
  %v = tensor.extract_slice %s[2] [4] [1] : !V to !H
  scf.yield %s, %v : !V, !H }
%u = tensor.insert %seven into %r#1[%c0] : !H
return %r#0, %u : !V, !H

// --- twice: handed on by a while loop's condition
%r:3 = scf.while (%k = %c0, %s = %a) : (index, !V) -> (index, !V, !V) {
  %more = arith.cmpi slt, %k, %c2 : index
  %t = arith.muli %s, %b : !V
  scf.condition(%more) %k, %t, %t : index, !V, !V
} do { ^bb0(%k: index, %p: !V, %q: !V):
  %w = tensor.insert %seven into %p[%k] : !V
  %n = arith.addi %w, %q : !V
  %next = arith.addi %k, %c1 : index
  scf.yield %next, %n : index, !V }
%u = tensor.insert %seven into %r#1[%c0] : !V
return %r#2, %u : !V, !V

// --- twice: as the start of two values that a loop overwrites
%r:2 = scf.for %k = %c0 to %c2 step %c1 iter_args(%p = %square, %q = %square) -> (!V, !V) {
  %n = arith.index_cast %k : index to i32
  %s = linalg.fill ins(%n : i32) outs(%p : !V) -> !V
  %t = linalg.mul ins(%s, %b : !V, !V) outs(%q : !V) -> !V
  scf.yield %s, %t : !V, !V }
return %r#0, %r#1 : !V, !V

// --- twice: as both destinations of a generic
%r:2 = linalg.generic #three ins(%b : !V) outs(%square, %square : !V, !V) { ^bb0(%v: i32, %o: i32, %p: i32):
  %s = scf.if %flag -> i32 { %n = arith.muli %v, %v : i32  scf.yield %n : i32 } else { scf.yield %seven : i32 }
  linalg.yield %s, %v : i32, i32 } -> (!V, !V)
return %r#0, %r#1 : !V, !V

// --- twice: returned by a branch and by a call that is not inlined
%r:2 = scf.if %flag -> (!V, !V) { scf.yield %square, %square : !V, !V } else { %s = arith.addi %a, %b : !V  scf.yield %s, %s : !V, !V }
%u = tensor.insert %seven into %r#1[%c0] : !V
%t:2 = func.call @again(%b) : (!V) -> (!V, !V)
%w = tensor.insert %seven into %t#1[%c0] : !V
return %r#0, %u, %t#0, %w : !V, !V, !V, !V
func.func private @again(%v: !V) -> (!V, !V) attributes {no_inline} { %s = arith.muli %v, %v : !V  return %s, %s : !V, !V }

// --- twice: as the start of two values that a loop never reads
%r:2 = scf.for %k = %c0 to %c2 step %c1 iter_args(%p = %square, %q = %square) -> (!V, !V) {
  %n = arith.index_cast %k : index to i32
  %s = linalg.fill ins(%n : i32) outs(%e : !V) -> !V
  %t = arith.subi %s, %b : !V
  scf.yield %s, %t : !V, !V }
return %r#0, %r#1 : !V, !V

// --- twice: yielded, once through a selection
%t:2 = scf.for %k = %c0 to %c2 step %c1 iter_args(%p = %square, %q = %square) -> (!V, !V) {
  %s = arith.muli %p, %b : !V
  %c = arith.select %flag, %s, %p : !V
  scf.yield %s, %c : !V, !V }
%u = tensor.insert %seven into %t#1[%c0] : !V
return %t#0, %u : !V, !V

// --- twice: as both shared results of a parallel loop
%r:2 = scf.forall (%l) in (2) shared_outs(%p = %square, %q = %square) -> (!V, !V) {
  %one = tensor.extract_slice %h[%l] [1] [1] : !H to tensor<1xi32>
  %two = arith.muli %one, %one : tensor<1xi32>
  scf.forall.in_parallel {
    tensor.parallel_insert_slice %one into %p[%l] [1] [1] : tensor<1xi32> into !V
    tensor.parallel_insert_slice %two into %q[%l] [1] [1] : tensor<1xi32> into !V } }
return %r#0, %r#1 : !V, !V

// --- twice: as both destinations of a generic that reads neither
%r:2 = linalg.generic #three ins(%b : !V) outs(%square, %square : !V, !V) { ^bb0(%v: i32, %o: i32, %p: i32):
  memref.store %v, %x[%c0] : !B
  linalg.yield %seven, %v : i32, i32 } -> (!V, !V)
%s = arith.subi %r#0, %r#1 : !V
return %s : !V

// --- insert: in a loop of blocks, into a tensor from before it
cf.br ^step(%c0 : index)
^step(%k: index):
  %p = arith.muli %h, %h : !H
  %t = tensor.insert_slice %p into %square[%k] [4] [1] : !H into !V
  %v = tensor.extract %t[%c1] : !V
  memref.store %v, %x[%k] : !B
  %next = arith.addi %k, %c4 : index
  %more = arith.cmpi slt, %next, %c8 : index
  cf.cond_br %more, ^step(%next : index), ^end
^end:
return

// --- insert: in a branch in a loop, into a selection of tensors from outside
%other = arith.addi %a, %b : !V
%r = scf.for %k = %c0 to %c8 step %c4 iter_args(%s = %b) -> !V {
  %chosen = arith.select %flag, %square, %other : !V
  %t = scf.if %flag -> !V {
    %p = arith.muli %h, %h : !H
    %w = tensor.insert_slice %p into %chosen[%k] [4] [1] : !H into !V
    %u = arith.addi %s, %w : !V
    scf.yield %u : !V } else { scf.yield %s : !V }
  scf.yield %t : !V }
return %r : !V

// --- loop: of tensors and of memrefs, which both change places
%r:4 = scf.for %k = %c0 to %c3 step %c1 iter_args(%p = %a, %q = %b, %u = %x, %w = %y) -> (!V, !V, !B, !B) {
  %s = arith.addi %p, %q : !V
  memref.store %zero, %u[%k] : !B
  scf.yield %q, %s, %w, %u : !V, !V, !B, !B }
return %r#1 : !V

// --- loop: of tensors, beside a loop of memrefs
%v = scf.for %k = %c0 to %c3 step %c1 iter_args(%u = %x) -> !B { memref.store %zero, %u[%k] : !B  scf.yield %y : !B }
%r:2 = scf.for %k = %c0 to %c3 step %c1 iter_args(%p = %a, %q = %b) -> (!V, !V) {
  %s = arith.addi %p, %q : !V
  scf.yield %q, %s : !V, !V }
return %r#1 : !V

// --- loop: of new memrefs, each of which lives for two steps
%r:2 = scf.for %k = %c0 to %c4 step %c1 iter_args(%p = %x, %q = %y) -> (!B, !B) {
  %s = memref.alloc() : !B
  linalg.add ins(%p, %q : !B, !B) outs(%s : !B)
  scf.yield %q, %s : !B, !B }
%t = bufferization.to_tensor %r#0 restrict : !B to !V
return %t, %r#1 : !V, !B

// --- loop: of new memrefs, in a loop of the same, from a start that is read afterwards
%first = memref.alloc() : !B
memref.copy %x, %first : !B to !B
%r = scf.for %k = %c0 to %c2 step %c1 iter_args(%p = %first) -> !B {
  %inner = scf.for %l = %c0 to %c2 step %c1 iter_args(%q = %p) -> !B {
    %s = memref.alloc() : !B
    linalg.add ins(%p, %q : !B, !B) outs(%s : !B)
    scf.yield %s : !B }
  scf.yield %inner : !B }
linalg.sub ins(%r, %first : !B, !B) outs(%y : !B)
return

// --- loop: that may not run, and whose start is needed afterwards
%n = arith.select %flag, %c0, %c2 : index
%r = scf.for %k = %c0 to %n step %c1 iter_args(%p = %square) -> !V { scf.yield %b : !V }
%u = tensor.insert %seven into %r[%c0] : !V
return %u, %square : !V, !V

// --- loop: whose condition makes another tensor than it takes
%r:2 = scf.while (%k = %c0, %s = %a) : (index, !V) -> (!H, index) {
  %more = arith.cmpi slt, %k, %c2 : index
  %t = tensor.extract_slice %s[1] [4] [2] : !V to !H
  scf.condition(%more) %t, %k : !H, index
} do { ^bb0(%p: !H, %k: index):
  %q = arith.addi %p, %h : !H
  %n = tensor.concat dim(0) %q, %p : (!H, !H) -> !V
  %next = arith.addi %k, %c1 : index
  scf.yield %next, %n : index, !V }
return %r#0 : !H

// --- effect: loads before a store, read after it
%g = linalg.generic #make outs(%e : !V) { ^bb0(%o: i32):
  %k = linalg.index 0 : index  %v = memref.load %x[%k] : !B  linalg.yield %v : i32 } -> !V
linalg.fill ins(%zero : i32) outs(%x : !B)
%r = arith.addi %g, %a : !V
return %r : !V

// --- effect: the same loads before and after a store, read by the core
%g = tensor.generate { ^bb0(%k: index): %v = memref.load %x[%k] : !B  tensor.yield %v : i32 } : !V
memref.copy %y, %x : !B to !B
%n = tensor.generate { ^bb0(%k: index): %v = memref.load %x[%k] : !B  tensor.yield %v : i32 } : !V
%p = math.ctpop %g : !V
%r = arith.subi %p, %n : !V
return %r : !V

// --- effect: stores in a body whose result is read later, or never
%g = linalg.generic #map ins(%a : !V) outs(%e : !V) { ^bb0(%v: i32, %o: i32):
  %k = linalg.index 0 : index  memref.store %v, %x[%k] : !B  linalg.yield %v : i32 } -> !V
%dead = linalg.generic #map ins(%b : !V) outs(%e : !V) { ^bb0(%v: i32, %o: i32):
  %k = linalg.index 0 : index  %w = memref.load %x[%k] : !B  %s = arith.addi %v, %w : i32
  memref.store %s, %y[%k] : !B  linalg.yield %v : i32 } -> !V
%r = arith.muli %g, %b : !V
return %r : !V

// --- effect: a call that loads, before a store
%g = linalg.generic #map ins(%a : !V) outs(%e : !V) { ^bb0(%v: i32, %o: i32):
  %w = func.call @first(%x) : (!B) -> i32  %s = arith.addi %v, %w : i32  linalg.yield %s : i32 } -> !V
memref.store %seven, %x[%c0] : !B
%r = arith.muli %g, %b : !V
return %r : !V
func.func private @first(%x: !B) -> i32 { %c0 = arith.constant 0 : index  %v = memref.load %x[%c0] : !B  return %v : i32 }

// --- effect: a pad that loads, and a tensor of a memref, before a store
%p = tensor.pad %h low[2] high[2] { ^bb0(%k: index): %v = memref.load %x[%k] : !B  tensor.yield %v : i32 } : !H to !V
%t = bufferization.to_tensor %x restrict : !B to !V
%s = arith.muli %t, %t : !V
linalg.fill ins(%zero : i32) outs(%x : !B)
%r = arith.addi %s, %p : !V
return %r : !V

// --- effect: a global tensor, read before and after a store
%old = ml_program.global_load @state : !H
ml_program.global_store @state = %h : !H
%new = ml_program.global_load @state : !H
%r = arith.subi %old, %new : !H
return %r : !H
ml_program.global private mutable @state(dense<[1, 2, 3, 4]> : !H) : !H

// --- effect: look-ups in the generic's own destination
%r = linalg.generic #make outs(%square : !V) { ^bb0(%o: i32):
  %k = linalg.index 0 : index  %n = affine.apply affine_map<(i) -> (7 - i)>(%k)
  %v = tensor.extract %square[%n] : !V  linalg.yield %v : i32 } -> !V
return %r : !V

// --- memref: a loop's index
linalg.generic #make outs(%x : !B) { ^bb0(%o: i32):
  %k = linalg.index 0 : index  %n = arith.index_cast %k : index to i32  %s = arith.addi %o, %n : i32
  linalg.yield %s : i32 }
return

// --- memref: long sums of narrow elements
%g = memref.alloc() : memref<64x8xi8>
linalg.generic {indexing_maps = [affine_map<(i, j) -> (j)>, #ij], iterator_types = ["parallel", "parallel"]}
  ins(%y : !B) outs(%g : memref<64x8xi8>) { ^bb0(%v: i32, %o: i8): %n = arith.trunci %v : i32 to i8  linalg.yield %n : i8 }
linalg.reduce ins(%g : memref<64x8xi8>) outs(%x : !B) dimensions = [0] (%v: i8, %o: i32) {
  %w = arith.extsi %v : i8 to i32  %s = arith.addi %o, %w : i32  linalg.yield %s : i32 }
return

// --- memref: two results, of which one is the other's old value
linalg.generic #map outs(%x, %y : !B, !B) { ^bb0(%o: i32, %p: i32):
  %s = arith.muli %o, %p : i32  %t = arith.muli %s, %o : i32  %u = arith.muli %t, %s : i32  %w = arith.xori %u, %p : i32
  linalg.yield %w, %o : i32, i32 }
return

// --- memref: two results that change places
linalg.generic #map outs(%x, %y : !B, !B) { ^bb0(%o: i32, %p: i32): linalg.yield %p, %o : i32, i32 }
return

// --- memref: packed with padding, and unpacked
%g = memref.alloc() : memref<3x3xi32>
linalg.pack %x padding_value(%seven : i32) inner_dims_pos = [0] inner_tiles = [3] into %g : !B -> memref<3x3xi32>
%t = memref.alloc() : memref<3x3xi32>
linalg.transpose ins(%g : memref<3x3xi32>) outs(%t : memref<3x3xi32>) permutation = [1, 0]
linalg.unpack %t inner_dims_pos = [0] inner_tiles = [3] into %y : memref<3x3xi32> -> !B
return

// --- memref: a softmax in place
%g = memref.alloc() : memref<8xf32>
linalg.map ins(%x : !B) outs(%g : memref<8xf32>) (%v: i32, %o: f32) {
  %n = arith.andi %v, %seven : i32  %f = arith.sitofp %n : i32 to f32  linalg.yield %f : f32 }
linalg.softmax dimension(0) ins(%g : memref<8xf32>) outs(%g : memref<8xf32>)
linalg.map ins(%g : memref<8xf32>) outs(%y : !B) (%v: f32, %o: i32) { %n = arith.bitcast %v : f32 to i32  linalg.yield %n : i32 }
return

// --- memref: a diagonal, and a division in a map
%v = memref.expand_shape %x [[0, 1]] output_shape [2, 4] : !B into memref<2x4xi32>
%s = memref.subview %y[1] [2] [3] : !B to memref<2xi32, strided<[3], offset: 1>>
linalg.generic {indexing_maps = [#i, affine_map<(i) -> (i, i + 1)>], iterator_types = ["parallel"]}
  ins(%s : memref<2xi32, strided<[3], offset: 1>>) outs(%v : memref<2x4xi32>) {
  ^bb0(%w: i32, %o: i32): linalg.yield %w : i32 }
linalg.generic {indexing_maps = [affine_map<(i) -> (i floordiv 4, i mod 4)>, #i], iterator_types = ["parallel"]}
  ins(%v : memref<2x4xi32>) outs(%y : !B) { ^bb0(%w: i32, %o: i32):
  %k = linalg.index 0 : index  %n = arith.index_cast %k : index to i32  %t = arith.muli %w, %n : i32  linalg.yield %t : i32 }
return

// --- kept: a producer that reads its destination, read twice
%p = linalg.generic #map ins(%a : !V) outs(%b : !V) { ^bb0(%v: i32, %o: i32):
  %s = arith.subi %v, %o : i32  linalg.yield %s : i32 } -> !V
%r = linalg.generic {indexing_maps = [affine_map<(i) -> (i floordiv 2)>, #i], iterator_types = ["parallel"]}
  ins(%p : !V) outs(%e : !V) { ^bb0(%v: i32, %o: i32): %s = arith.addi %v, %v : i32  linalg.yield %s : i32 } -> !V
return %r : !V

// --- kept: a producer that reads the destination of a dead result, read twice
%p:2 = linalg.generic #three ins(%a : !V) outs(%b, %e : !V, !V) { ^bb0(%v: i32, %o: i32, %q: i32):
  %s = arith.subi %v, %o : i32  linalg.yield %v, %s : i32, i32 } -> (!V, !V)
%r = linalg.generic {indexing_maps = [affine_map<(i) -> (i mod 3)>, #i], iterator_types = ["parallel"]}
  ins(%p#1 : !V) outs(%e : !V) { ^bb0(%v: i32, %o: i32): %s = arith.addi %v, %v : i32  linalg.yield %s : i32 } -> !V
return %r : !V

// --- kept: a producer that reads its destination, read along a skewed diagonal
%p = linalg.generic {indexing_maps = [#ij], iterator_types = ["parallel", "parallel"]} outs(%m : !M) {
  ^bb0(%o: i32): %s = arith.muli %o, %seven : i32  linalg.yield %s : i32 } -> !M
%two = tensor.empty() : tensor<2x2xi32>
%r = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i + j, i + j)>, #ij], iterator_types = ["parallel", "parallel"]}
  ins(%p : !M) outs(%two : tensor<2x2xi32>) { ^bb0(%v: i32, %o: i32):
  %s = arith.addi %v, %v : i32  linalg.yield %s : i32 } -> tensor<2x2xi32>
return %r : tensor<2x2xi32>
