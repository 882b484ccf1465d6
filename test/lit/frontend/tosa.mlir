// RUN: npu-opt %s --lower-tosa --split-input-file --verify-diagnostics | FileCheck %s

// Rescaling becomes plain integer arithmetic, which a PE can do.
// CHECK-LABEL: func.func @rescale
// CHECK-NOT:     tosa.
// CHECK:         linalg.generic
// CHECK:           arith.muli {{.*}} : i64
// CHECK-NOT:     tosa.
func.func @rescale(%a: tensor<4xi32>) -> tensor<4xi8> {
  %multiplier = "tosa.const"() {values = dense<1234567890> : tensor<1xi32>} : () -> tensor<1xi32>
  %shift = "tosa.const"() {values = dense<40> : tensor<1xi8>} : () -> tensor<1xi8>
  %in_zero = "tosa.const"() {values = dense<0> : tensor<1xi32>} : () -> tensor<1xi32>
  %out_zero = "tosa.const"() {values = dense<-3> : tensor<1xi8>} : () -> tensor<1xi8>
  %y = tosa.rescale %a, %multiplier, %shift, %in_zero, %out_zero
    {input_unsigned = false, output_unsigned = false, per_channel = false, rounding_mode = DOUBLE_ROUND, scale32 = true}
    : (tensor<4xi32>, tensor<1xi32>, tensor<1xi8>, tensor<1xi32>, tensor<1xi8>) -> tensor<4xi8>
  return %y : tensor<4xi8>
}

// -----

func.func @custom(%a: tensor<4xi32>) -> tensor<4xi32> {
  // expected-error @+1 {{cannot lower 'tosa.custom' to linalg}}
  %y = tosa.custom %a {operator_name = "x", domain_name = "y", implementation_attrs = ""}
    : (tensor<4xi32>) -> tensor<4xi32>
  return %y : tensor<4xi32>
}
