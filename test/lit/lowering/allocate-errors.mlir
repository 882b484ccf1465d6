// RUN: npu-opt %s --split-input-file --verify-diagnostics --allocate="memory-mib=1"

func.func @dynamic(%n: index) {
  // expected-error @+1 {{the size of this buffer, memref<?xi8>, is known only at run time}}
  %a = memref.alloc(%n) : memref<?xi8>
  return
}

// -----

func.func @layout() {
  // expected-error @+1 {{cannot allocate memref<4xi8, 3>}}
  %a = memref.alloc() : memref<4xi8, 3>
  return
}

// -----

func.func @carried(%first: memref<4xi8>, %n: index) {
  %last = scf.for %i = %n to %n step %n iter_args(%old = %first) -> memref<4xi8> {
    // expected-error @+1 {{this buffer outlives the loop step or the call that allocates it}}
    %new = memref.alloc() : memref<4xi8>
    scf.yield %new : memref<4xi8>
  }
  return
}

// -----

func.func @recursive() {
  // expected-error @+1 {{a recursive function cannot have buffers of its own}}
  %a = memref.alloc() : memref<4xi8>
  call @recursive() : () -> ()
  return
}

// -----

memref.global constant @weights : memref<1024xi32> = dense<1>

// expected-error @+1 {{needs 1.6 MiB of main memory (512 KiB of arguments and results, 4 KiB of constants, 1 MiB of intermediate buffers), but memory.mib is 1}}
func.func @large(%in: memref<524288xi8>) {
  %a = memref.alloc() : memref<1048576xi8>
  return
}
