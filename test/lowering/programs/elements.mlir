// Elements that are not whole bytes, or that NumPy lacks, as arguments and as constants.
func.func @elements(%a: tensor<3xi1>, %b: tensor<3xi4>, %c: tensor<3xi24>, %d: tensor<3xi48>,
    %e: tensor<3xindex>, %f: tensor<3xbf16>, %g: tensor<3xf16>, %h: tensor<3xcomplex<f32>>,
    %u: tensor<3xui8>, %r: tensor<3xi32>)
    -> (tensor<3xi1>, tensor<3xi4>, tensor<3xi24>, tensor<3xi48>, tensor<3xindex>, tensor<3xbf16>,
        tensor<3xf16>, tensor<3xcomplex<f32>>, tensor<3xui8>, tensor<3xi32>) {
  %ka = arith.constant dense<[true, false, true]> : tensor<3xi1>
  %kb = arith.constant dense<[1, -2, 7]> : tensor<3xi4>
  %kc = arith.constant dense<[1, -2, 70000]> : tensor<3xi24>
  %kd = arith.constant dense<[1, -2, 70000000000]> : tensor<3xi48>
  %ke = arith.constant dense<[1, -200, 7]> : tensor<3xindex>
  %kf = arith.constant dense<[1.1, -2.0, 0.003]> : tensor<3xbf16>
  %kg = arith.constant dense<0.1> : tensor<3xf16>
  %kh = arith.constant dense<[(1.1, 2.0), (0.0, -1.0), (3.0, 0.3)]> : tensor<3xcomplex<f32>>
  %kr = arith.constant dense_resource<blob> : tensor<3xi32>
  %ya = arith.xori %a, %ka : tensor<3xi1>
  %yb = arith.maxsi %b, %kb : tensor<3xi4>
  %yc = arith.muli %c, %kc : tensor<3xi24>
  %yd = arith.subi %d, %kd : tensor<3xi48>
  %ye = arith.addi %e, %ke : tensor<3xindex>
  %yf = arith.mulf %f, %kf : tensor<3xbf16>
  %yg = arith.addf %g, %kg : tensor<3xf16>
  %yh = linalg.map ins(%h, %kh : tensor<3xcomplex<f32>>, tensor<3xcomplex<f32>>)
      outs(%h : tensor<3xcomplex<f32>>) (%x: complex<f32>, %k: complex<f32>, %old: complex<f32>) {
    %i = complex.constant [0.1 : f32, 1.0 : f32] : complex<f32>
    %m = complex.mul %x, %k : complex<f32>
    %q = complex.div %m, %i : complex<f32>
    linalg.yield %q : complex<f32>
  }
  %yr = arith.addi %r, %kr : tensor<3xi32>
  return %ya, %yb, %yc, %yd, %ye, %yf, %yg, %yh, %u, %yr : tensor<3xi1>, tensor<3xi4>,
      tensor<3xi24>, tensor<3xi48>, tensor<3xindex>, tensor<3xbf16>, tensor<3xf16>,
      tensor<3xcomplex<f32>>, tensor<3xui8>, tensor<3xi32>
}
{-# dialect_resources: {builtin: {blob: "0x040000000100000002000000FFFFFFFF"}} #-}
