// The rarer loops, views and vector operations. The core's run is the second opinion.
#upper = affine_set<(i)[n] : (i - 2 >= 0, n - i - 1 >= 0)>
#id = affine_map<(i) -> (i)>
func.func @f(%a: tensor<4x6xi32>, %m: memref<4x6xi32>, %x: tensor<8xi32>)
    -> (tensor<4x6xi32>, i32, i32, tensor<8xi32>, tensor<4x6xi32>, i32, tensor<9xi32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c4 = arith.constant 4 : index
  %zero = arith.constant 0 : i32
  %three = arith.constant 3 : i32

  %flipped = scf.forall (%i) in (4) shared_outs(%out = %a) -> tensor<4x6xi32> {
    %j = affine.apply affine_map<(i) -> (3 - i)>(%i)
    %row = tensor.extract_slice %a[%j, 1] [1, 3] [1, 2] : tensor<4x6xi32> to tensor<3xi32>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %row into %out[%i, 0] [1, 3] [1, 1] : tensor<3xi32> into tensor<4x6xi32>
    }
  }
  %sum = scf.parallel (%i, %j) = (%c0, %c1) to (%c4, %c4) step (%c1, %c2) init (%three) -> i32 {
    %v = memref.load %m[%i, %j] : memref<4x6xi32>
    scf.reduce(%v : i32) {
    ^bb0(%p: i32, %q: i32):
      %s = arith.addi %p, %q : i32
      scf.reduce.return %s : i32
    }
  }
  %all = affine.parallel (%i, %j) = (0, 1) to (4, 6) step (1, 2) reduce ("muli") -> i32 {
    %v = affine.load %m[%i, %j] : memref<4x6xi32>
    affine.yield %v : i32
  }

  %turned = memref.transpose %m (i, j) -> (j, i) : memref<4x6xi32> to memref<6x4xi32, strided<[1, 6]>>
  %flat = memref.collapse_shape %m [[0, 1]] : memref<4x6xi32> into memref<24xi32>
  %odd = memref.reinterpret_cast %flat to offset: [1], sizes: [6], strides: [3] : memref<24xi32> to memref<6xi32, strided<[3], offset: 1>>
  %column = memref.subview %m[0, 2] [4, 1] [1, 1] : memref<4x6xi32> to memref<4xi32, strided<[6], offset: 2>>
  affine.for %i = 0 to 6 {
    affine.if #upper(%i)[%c4] {
      %v = affine.load %odd[%i] : memref<6xi32, strided<[3], offset: 1>>
      affine.store %v, %turned[%i, %i floordiv 2] : memref<6x4xi32, strided<[1, 6]>>
    } else {
      %v = affine.load %column[%i mod 4] : memref<4xi32, strided<[6], offset: 2>>
      affine.store %v, %flat[%i * 2] : memref<24xi32>
    }
  }

  // Each lane takes its own way, and its own number of steps.
  %steps = linalg.generic {indexing_maps = [#id, #id], iterator_types = ["parallel"]}
      ins(%x : tensor<8xi32>) outs(%x : tensor<8xi32>) {
  ^bb0(%v: i32, %unused: i32):
    %end:2 = scf.while (%n = %v, %count = %zero) : (i32, i32) -> (i32, i32) {
      %more = arith.cmpi sgt, %n, %three : i32
      scf.condition(%more) %n, %count : i32, i32
    } do {
    ^bb0(%n: i32, %count: i32):
      %less = arith.divsi %n, %three : i32
      %next = arith.addi %count, %three : i32
      scf.yield %less, %next : i32, i32
    }
    %i = linalg.index 0 : index
    %inside = index.cmp ult(%i, %c4)
    %y = scf.if %inside -> i32 {
      %e = tensor.extract %a[%i, %i] : tensor<4x6xi32>
      scf.yield %e : i32
    } else {
      scf.yield %end#1 : i32
    }
    linalg.yield %y : i32
  } -> tensor<8xi32>

  %mask = vector.create_mask %c2, %c4 : vector<3x5xi1>
  %block = vector.transfer_read %a[%c1, %c2], %three, %mask
      {permutation_map = affine_map<(i, j) -> (j, i)>} : tensor<4x6xi32>, vector<5x3xi32>
  %poison = ub.poison : vector<2x3xi32>
  %first = vector.extract %block[1] : vector<3xi32> from vector<5x3xi32>
  %last = vector.extract %block[3] : vector<3xi32> from vector<5x3xi32>
  %mixed = vector.shuffle %first, %last [4, 0, 2] : vector<3xi32>, vector<3xi32>
  %half = vector.insert %first, %poison[0] : vector<3xi32> into vector<2x3xi32>
  %whole = vector.insert %mixed, %half[1] : vector<3xi32> into vector<2x3xi32>
  %patched = vector.insert_strided_slice %whole, %block {offsets = [2, 0], strides = [1, 1]} : vector<2x3xi32> into vector<5x3xi32>
  %written = vector.transfer_write %patched, %a[%c0, %c4] : vector<5x3xi32>, tensor<4x6xi32>
  %loaded = vector.load %flat[%c2] : memref<24xi32>, vector<4xi32>
  %folded = vector.reduction <xor>, %loaded : vector<4xi32> into i32

  // An output that moves with two loops is updated in order.
  %two = tensor.extract_slice %x[0] [2] [3] : tensor<8xi32> to tensor<2xi32>
  %start = tensor.splat %three : tensor<9xi32>
  %spread = linalg.generic {iterator_types = ["parallel", "reduction"],
      indexing_maps = [affine_map<(i, k) -> (i)>, affine_map<(i, k) -> (k)>, affine_map<(i, k) -> (i + k)>]}
      ins(%x, %two : tensor<8xi32>, tensor<2xi32>) outs(%start : tensor<9xi32>) {
  ^bb0(%p: i32, %q: i32, %old: i32):
    %product = arith.muli %old, %q : i32
    %y = arith.subi %product, %p : i32
    linalg.yield %y : i32
  } -> tensor<9xi32>
  return %flipped, %sum, %all, %steps, %written, %folded, %spread
      : tensor<4x6xi32>, i32, i32, tensor<8xi32>, tensor<4x6xi32>, i32, tensor<9xi32>
}
