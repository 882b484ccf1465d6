!V = tensor<16384xi32>
func.func @f(%a: !V) -> !V {
  %e = tensor.empty() : !V
  %zero = arith.constant 0 : i32
  %r = linalg.map ins(%a : !V) outs(%e : !V) (%x: i32, %o: i32) {
    %negative = arith.cmpi slt, %x, %zero : i32
    %y = scf.if %negative -> i32 {
      %square = arith.muli %x, %x : i32
      scf.yield %square : i32
    } else {
      scf.yield %x : i32
    }
    linalg.yield %y : i32
  }
  return %r : !V
}
