// RUN: npu-opt %s --split-input-file --verify-diagnostics

func.func @custom_form(%a: f32) {
  // expected-error @+1 {{unknown dialect 'torch' of operation 'torch.aten.relu'}}
  %y = torch.aten.relu %a : f32
  return
}

// -----

func.func @misspelt(%a: i32) {
  // expected-error @+1 {{unknown operation 'arith.add'}}
  %y = arith.add %a, %a : i32
  return
}

// -----

func.func @misspelt_in_generic_form(%a: i32) {
  // expected-error @+1 {{unknown operation 'arith.add'}}
  %y = "arith.add"(%a, %a) : (i32, i32) -> i32
  return
}

// -----

func.func @invalid(%a: i32) -> i64 {
  // expected-error @+1 {{doesn't match function result type}}
  return %a : i32
}

// -----

func.func private @"caf\C3\A9 \\E9"()

// expected-error @+1 {{this name is not valid UTF-8}}
func.func private @latin() loc("caf\E9.py":1:1)
