// RUN: npu-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{'phs.pe' op needs a string as its attribute 'sym_name'}}
"phs.pe"() ({
^bb0(%a: i8, %s: index):
  "phs.yield"(%a) : (i8) -> ()
}) {function_type = (i8, index) -> i8, switch_no = 1} : () -> ()

// -----

// expected-error @+1 {{needs a function type as its attribute 'function_type'}}
"phs.pe"() ({
^bb0(%a: i8, %s: index):
  "phs.yield"(%a) : (i8) -> ()
}) {sym_name = "pe", function_type = i8, switch_no = 1} : () -> ()

// -----

// expected-error @+1 {{needs an integer as its attribute 'switch_no'}}
"phs.pe"() ({
^bb0(%a: i8, %s: index):
  "phs.yield"(%a) : (i8) -> ()
}) {sym_name = "pe", function_type = (i8, index) -> i8, switch_no = "1"} : () -> ()

// -----

// expected-error @+1 {{has arguments of types (i8, index), but needs (i8)}}
"phs.pe"() ({
^bb0(%a: i8, %s: index):
  "phs.yield"(%a) : (i8) -> ()
}) {sym_name = "pe", function_type = (i8) -> i8, switch_no = 1} : () -> ()

// -----

// expected-error @+1 {{cannot have 3 switches among 2 arguments}}
"phs.pe"() ({
^bb0(%a: i8, %s: index):
  "phs.yield"(%a) : (i8) -> ()
}) {sym_name = "pe", function_type = (i8, index) -> i8, switch_no = 3} : () -> ()

// -----

// expected-error @+1 {{has switches of types (i8, index), but needs (index, index)}}
"phs.pe"() ({
^bb0(%a: i8, %s: index):
  "phs.yield"(%a) : (i8) -> ()
}) {sym_name = "pe", function_type = (i8, index) -> i8, switch_no = 2} : () -> ()

// -----

// expected-error @+1 {{needs 0 results, but has 1}}
%r = "phs.pe"() ({
^bb0(%a: i8, %s: index):
  "phs.yield"(%a) : (i8) -> ()
}) {sym_name = "pe", function_type = (i8, index) -> i8, switch_no = 1} : () -> i8

// -----

// expected-error @+1 {{needs one block in each region, but one has 2}}
"phs.pe"() ({
^bb0(%a: i8, %s: index):
  "phs.yield"(%a) : (i8) -> ()
^bb1:
  "phs.yield"(%a) : (i8) -> ()
}) {sym_name = "pe", function_type = (i8, index) -> i8, switch_no = 1} : () -> ()

// -----

"phs.pe"() ({
^bb0(%a: i8):
  // expected-error @+1 {{'phs.yield' op has operands of types (i8), but needs (i16)}}
  "phs.yield"(%a) : (i8) -> ()
}) {sym_name = "pe", function_type = (i8) -> i16, switch_no = 0} : () -> ()

// -----

// expected-error @+1 {{needs 'phs.yield' at the end of each region}}
phs.pe @pe (%a : i8) {
  %b = arith.addi %a, %a : i8
}

// -----

// expected-error @+1 {{works on scalars, not on tensor<4xi8>}}
phs.pe @pe (%a : tensor<4xi8>) {
  phs.yield
}

// -----

phs.pe @pe with %s (%a : i8, %w : i16) {
  // expected-error @+1 {{must end a 'phs.pe' or a case of a 'phs.choose'}}
  phs.yield %a : i8
  phs.yield %a : i8
}

// -----

phs.pe @pe with %s (%a : i8, %w : i16) {
  // expected-error @+1 {{'phs.mux' op cannot use its operand #1: it is not defined earlier in the PE}}
  %m = phs.mux with %s (%a : i8, %loop : i8) -> i8
  %loop = arith.addi %m, %a : i8
  phs.yield %m : i8
}

// -----

%outside = arith.constant 1 : i8
phs.pe @pe () {
  // expected-error @+1 {{'phs.yield' op cannot use its operand #0}}
  phs.yield %outside : i8
}

// -----

phs.pe @pe with %s (%a : i8, %w : i16) {
  %zero = arith.constant 0 : index
  // expected-error @+1 {{'phs.mux' op needs a switch of its PE}}
  %m = phs.mux with %zero (%a : i8, %a : i8) -> i8
  phs.yield %m : i8
}

// -----

phs.pe @pe with %s (%a : i8, %w : i16) {
  // expected-error @+1 {{uses a switch as its operand #0}}
  %b = arith.index_cast %s : index to i8
  phs.yield %b : i8
}

// -----

phs.pe @pe with %s (%a : i8, %w : i16) {
  // expected-error @+1 {{has inputs of types (i8, i16), but needs (i8, i8)}}
  %m = phs.mux with %s (%a : i8, %w : i16) -> i8
  phs.yield %m : i8
}

// -----

phs.pe @pe with %s (%a : i8, %w : i16) {
  // expected-error @+1 {{needs 3 operands, but has 4}}
  %m = phs.mux with %s (%a : i8, %a : i8, %a : i8) -> i8
  phs.yield %m : i8
}

// -----

phs.pe @pe with %s (%a : i8, %w : i16) {
  // expected-error @+1 {{'scf.execute_region' op has a region, which a PE cannot hold}}
  scf.execute_region {
    scf.yield
  }
  phs.yield
}

// -----

phs.pe @pe with %s (%a : i8, %w : i16) {
  %r = phs.choose @c with %s (%a : i8) -> i8
    0) {
      %wide = arith.extsi %a : i8 to i16
      // expected-error @+1 {{'phs.yield' op has operands of types (i16), but needs (i8)}}
      phs.yield %wide : i16
    }
  phs.yield %r : i8
}

// -----

phs.pe @pe with %s (%a : i8, %w : i16) {
  %r = phs.choose @c with %s (%a : i8) -> i8
    0) {
      // expected-error @+1 {{it is neither an input of this case nor defined earlier in it}}
      %b = arith.trunci %w : i16 to i8
      phs.yield %b : i8
    }
  phs.yield %r : i8
}

// -----

phs.pe @pe with %s (%a : i8, %w : i16) {
  %r = phs.choose @c with %s (%a : i8) -> i8
    0) { phs.yield %a : i8 }
  // expected-error @+1 {{has the name @c of an earlier choice in its PE}}
  %t = phs.choose @c with %s (%a : i8) -> i8
    0) { phs.yield %a : i8 }
  phs.yield %r : i8
}

// -----

phs.pe @pe with %s (%a : i8, %w : i16) {
  // expected-error @+1 {{needs at least one case}}
  %r = "phs.choose"(%a, %s) {sym_name = "c"} : (i8, index) -> i8
  phs.yield %r : i8
}

// -----

phs.pe @pe with %s (%a : i8, %w : i16) {
  // expected-error @+1 {{has case arguments of types (i16), but needs (i8)}}
  "phs.choose"(%a, %s) ({
  ^bb0(%x: i16):
    phs.yield
  }) {sym_name = "c"} : (i8, index) -> ()
  phs.yield
}

// -----

func.func @f(%a: i8, %s: index) {
  // expected-error @+1 {{must stand directly in a 'phs.pe'}}
  %m = phs.mux with %s (%a : i8, %a : i8) -> i8
  return
}
