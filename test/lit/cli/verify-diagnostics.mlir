// RUN: npu-opt %s -split-input-file -verify-diagnostics

"acme.op"() : () -> () // expected-error {{unknown dialect 'acme'}}

// -----

// expected-error-re @below {{unknown dialect '{{[a-z]+}}' of}}
// expected-note @below {{lower it to linalg}}
"acme.op"() : () -> ()

// -----

"acme.op"() : () -> ()
// expected-error @above {{acme.op}}

// -----

"acme.op"() : () -> () loc(unknown) // expected-error @unknown {{acme.op}}
