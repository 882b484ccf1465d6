// RUN: npu-opt %s --split-input-file --phs-aggregate --verify-diagnostics

phs.pe @float with %s (%a : f32) {
  // expected-error @+1 {{a PE has no unit for arith.remf on f32}}
  %y = arith.remf %a, %a : f32
  phs.yield %y : f32
}

// -----

// expected-error @+1 {{a PE's ports carry scalars of at most 64 bits, not i128}}
phs.pe @wide with %s (%a : i128) {
  phs.yield %a : i128
}

// -----

phs.pe @impure with %s (%a : i1) {
  // expected-error @+1 {{a PE has no unit for cf.assert}}
  cf.assert %a, "never"
  phs.yield %a : i1
}

// -----

// expected-error @+1 {{there is no engine "tensor"}}
phs.pe @lost with %s (%a : i8) attributes {phs.engine = "tensor"} {
  phs.yield %a : i8
}

// -----

// expected-error @+1 {{'lonely' is for the matrix engine, so it must have two streams and one result}}
phs.pe @lonely with %s (%a : i8) attributes {phs.engine = "combine"} {
  phs.yield %a : i8
}

// -----

// expected-error @+1 {{'phs.uniform' must be an array<i64> of input numbers}}
phs.pe @marked with %s (%a : i8) attributes {phs.uniform = 0} {
  phs.yield %a : i8
}

// -----

// expected-error @+1 {{@many can be set in more than 1024 ways}}
phs.pe @many with %s0, %s1, %s2, %s3, %s4, %s5, %s6, %s7, %s8, %s9, %s10 (%v0 : i8) {
  %v1 = phs.choose @c0 with %s0 (%v0 : i8) -> i8 0) { phs.yield %v0 : i8 } 1) { phs.yield %v0 : i8 }
  %v2 = phs.choose @c1 with %s1 (%v1 : i8) -> i8 0) { phs.yield %v1 : i8 } 1) { phs.yield %v1 : i8 }
  %v3 = phs.choose @c2 with %s2 (%v2 : i8) -> i8 0) { phs.yield %v2 : i8 } 1) { phs.yield %v2 : i8 }
  %v4 = phs.choose @c3 with %s3 (%v3 : i8) -> i8 0) { phs.yield %v3 : i8 } 1) { phs.yield %v3 : i8 }
  %v5 = phs.choose @c4 with %s4 (%v4 : i8) -> i8 0) { phs.yield %v4 : i8 } 1) { phs.yield %v4 : i8 }
  %v6 = phs.choose @c5 with %s5 (%v5 : i8) -> i8 0) { phs.yield %v5 : i8 } 1) { phs.yield %v5 : i8 }
  %v7 = phs.choose @c6 with %s6 (%v6 : i8) -> i8 0) { phs.yield %v6 : i8 } 1) { phs.yield %v6 : i8 }
  %v8 = phs.choose @c7 with %s7 (%v7 : i8) -> i8 0) { phs.yield %v7 : i8 } 1) { phs.yield %v7 : i8 }
  %v9 = phs.choose @c8 with %s8 (%v8 : i8) -> i8 0) { phs.yield %v8 : i8 } 1) { phs.yield %v8 : i8 }
  %v10 = phs.choose @c9 with %s9 (%v9 : i8) -> i8 0) { phs.yield %v9 : i8 } 1) { phs.yield %v9 : i8 }
  %v11 = phs.choose @c10 with %s10 (%v10 : i8) -> i8 0) { phs.yield %v10 : i8 } 1) { phs.yield %v10 : i8 }
  phs.yield %v11 : i8
}

// -----

phs.pe @edited with %s (%a : i8, %b : i8) attributes {phs.kernels = [], phs.streams = 2} {
  // expected-error @+1 {{not as phs-aggregate writes one: 'arith.muli' is neither wiring nor a unit's mode}}
  %y = arith.muli %a, %b : i8
  phs.yield %y : i8
}

// -----

phs.pe @edited with %s0, %s1 (%a : i8, %b : i8) attributes {phs.kernels = [], phs.streams = 2} {
  %x = phs.mux with %s0 (%a : i8, %b : i8) -> i8
  // expected-error @+1 {{only a unit or a result may take a multiplexer's value}}
  %y = phs.mux with %s1 (%x : i8, %b : i8) -> i8
  phs.yield %y : i8
}

// -----

phs.pe @edited with %s (%a : i8, %b : i8) attributes {phs.kernels = [], phs.streams = 2} {
  // expected-error @+1 {{'arith.mului_extended' does not have one result}}
  %low, %high = arith.mului_extended %a, %b : i8
  phs.yield %high : i8
}

// -----

// expected-error @+1 {{its record of kernels is wrong}}
phs.pe @edited with %s (%a : i8) attributes {phs.kernels = ["add"], phs.streams = 1} {
  phs.yield %a : i8
}
