// RUN: npu-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{expected the PE's name, as in @name, but found 'pe'}}
phs.pe pe (%a : i8) {
  phs.yield %a : i8
}

// -----

// expected-error @+1 {{expected ':', but found ')'}}
phs.pe @pe (%a) {
  phs.yield %a : i8
}

// -----

// expected-error @+1 {{expected a type, but found '8'}}
phs.pe @pe (%a : 8) {
  phs.yield %a : i8
}

// -----

phs.pe @pe with %s (%a : i8) {
  // expected-error @+1 {{expected 'with', but found '('}}
  %m = phs.mux (%a : i8, %a : i8) -> i8
  phs.yield %m : i8
}

// -----

phs.pe @pe with %s (%a : i8) {
  // expected-error @+1 {{expected a value, as in %name, but found 's'}}
  %m = phs.mux with s (%a : i8, %a : i8) -> i8
  phs.yield %m : i8
}

// -----

phs.pe @pe with %s (%a : i8) {
  %r = phs.choose @c with %s (%a : i8) -> i8
    0) { phs.yield %a : i8 }
    // expected-error @+1 {{expected the case '1)', but found '2'}}
    2) { phs.yield %a : i8 }
  phs.yield %r : i8
}

// -----

phs.pe @pe with %s (%a : i8) {
  %r = phs.choose @c with %s (%a : i8) -> i8
    // expected-error @+1 {{a case needs one argument for each of the 1 operands, or none}}
    0) (%x, %y) { phs.yield %x : i8 }
  phs.yield %r : i8
}

// -----

phs.pe @pe (%a : i8) {
  // expected-error @+1 {{expected '}' before the end of the file}}
  phs.yield %a : i8

// -----

phs.pe @pe with %s (%a : i8) {
  %r = phs.choose @c with %s
      // expected-error @+1 {{use of undeclared SSA value name}}
      (%a : i8, %b : i8) -> i8
    0) { phs.yield %a : i8 }
  phs.yield %r : i8
}

// -----

phs.pe @pe with %s (%a : i8) {
  // expected-error @+2 {{unknown operation 'phs.mutex'}}
  // expected-note @+1 {{did you mean 'phs.mux'?}}
  %m = phs.mutex with %s (%a : i8, %a : i8) -> i8
  phs.yield %m : i8
}

// -----

// expected-error @+1 {{unknown operation 'phs.register'}}
"phs.register"() : () -> ()
