func.func @f(%a: tensor<126x128xi8>) -> tensor<128x128xi8> {
  %one = arith.constant 1 : index
  %rows = arith.constant 126 : index
  %zero = arith.constant 0 : i8
  %r = tensor.generate {
  ^bb0(%i: index, %j: index):
    %row = arith.subi %i, %one : index
    %inside = arith.cmpi ult, %row, %rows : index
    %y = scf.if %inside -> i8 {
      %x = tensor.extract %a[%row, %j] : tensor<126x128xi8>
      scf.yield %x : i8
    } else {
      scf.yield %zero : i8
    }
    tensor.yield %y : i8
  } : tensor<128x128xi8>
  return %r : tensor<128x128xi8>
}
