// expected-error @+1 {{is never produced}}
func.func private @valid()

// -----

"acme.unexpected"() : () -> ()

// -----

// expected-error @+1 {{other words}}
"acme.text"() : () -> ()

// -----

// expected-error {{unknown dialect}}
"acme.line"() : () -> ()

// -----

// expected-error @+2 {{unknown dialect}}
// expected-note @+1 {{another remedy}}
"acme.note"() : () -> ()
