// Buffers, globals, affine loops, branches, recursion, and functions named like the C library's.
memref.global "private" @puts : memref<4xi32> = dense<[1, 2, 3, 4]>

func.func @main(%in: memref<4x6xi32>, %both: memref<4x6xi32>, %out: memref<4xi32>) -> i32 {
  %table = memref.get_global @puts : memref<4xi32>
  %big = memref.alloca() : memref<400xi32>
  %small = memref.alloca() : memref<4xi32>
  %heap = memref.alloc() : memref<4x6xi32>
  memref.copy %table, %small : memref<4xi32> to memref<4xi32>
  linalg.add ins(%in, %both : memref<4x6xi32>, memref<4x6xi32>) outs(%heap : memref<4x6xi32>)
  %from = memref.subview %heap[0, 0] [4, 3] [1, 2] : memref<4x6xi32> to memref<4x3xi32, strided<[6, 2]>>
  %to = memref.subview %both[0, 3] [4, 3] [1, 1] : memref<4x6xi32> to memref<4x3xi32, strided<[6, 1], offset: 3>>
  memref.copy %from, %to : memref<4x3xi32, strided<[6, 2]>> to memref<4x3xi32, strided<[6, 1], offset: 3>>
  linalg.reduce { arith.addi } ins(%heap : memref<4x6xi32>) outs(%table : memref<4xi32>) dimensions = [1]
  memref.dealloc %heap : memref<4x6xi32>
  affine.for %i = 0 to 400 {
    %v = affine.load %table[%i mod 4] : memref<4xi32>
    affine.store %v, %big[%i] : memref<400xi32>
  }
  scf.forall (%i) in (4) {
    %c99 = index.constant 99
    %j = index.mul %i, %c99
    %v = memref.load %big[%j] : memref<400xi32>
    %w = memref.load %small[%i] : memref<4xi32>
    %x = arith.xori %v, %w : i32
    memref.store %x, %out[%i] : memref<4xi32>
  }
  %c9 = arith.constant 9 : i32
  %r = call @memcpy(%c9) : (i32) -> i32
  return %r : i32
}

func.func @memcpy(%n: i32) -> i32 {
  %c1 = arith.constant 1 : i32
  %last = arith.cmpi sle, %n, %c1 : i32
  cf.cond_br %last, ^done, ^again
^done:
  return %c1 : i32
^again:
  %less = arith.subi %n, %c1 : i32
  %rest = call @memcpy(%less) : (i32) -> i32
  %all = arith.muli %n, %rest : i32
  return %all : i32
}
