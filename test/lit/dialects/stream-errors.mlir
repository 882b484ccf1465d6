// RUN: npu-opt %s --split-input-file --verify-diagnostics

func.func @no_source() {
  // expected-error @+1 {{needs 1 operand, but has 0}}
  %in = "stream.strided_read"() {offset = 0, bounds = array<i64: 4>, strides = array<i64: 1>}
    : () -> !stream.readable<i8>
  return
}

// -----

func.func @tensor(%x: tensor<4xi8>) {
  // expected-error @+1 {{needs a memref, but has tensor<4xi8>}}
  %in = "stream.strided_read"(%x) {offset = 0, bounds = array<i64: 4>, strides = array<i64: 1>}
    : (tensor<4xi8>) -> !stream.readable<i8>
  return
}

// -----

func.func @direction(%x: memref<4xi8>) {
  // expected-error @+1 {{has results of types (!stream.writable<i8>), but needs (!stream.readable<i8>)}}
  %in = "stream.strided_read"(%x) {offset = 0, bounds = array<i64: 4>, strides = array<i64: 1>}
    : (memref<4xi8>) -> !stream.writable<i8>
  return
}

// -----

func.func @no_offset(%x: memref<4xi8>) {
  // expected-error @+1 {{needs an integer as its attribute 'offset'}}
  %in = "stream.strided_read"(%x) {bounds = array<i64: 4>, strides = array<i64: 1>}
    : (memref<4xi8>) -> !stream.readable<i8>
  return
}

// -----

func.func @no_bounds(%x: memref<4xi8>) {
  // expected-error @+1 {{needs an array<i64> as its attribute 'bounds'}}
  %in = "stream.strided_read"(%x) {offset = 0, strides = array<i64: 1>}
    : (memref<4xi8>) -> !stream.readable<i8>
  return
}

// -----

func.func @empty_loop(%x: memref<4xi8>) {
  // expected-error @+1 {{needs bounds of at least 1}}
  %in = "stream.strided_read"(%x) {offset = 0, bounds = array<i64: 0>, strides = array<i64: 1>}
    : (memref<4xi8>) -> !stream.readable<i8>
  return
}

// -----

func.func @strides(%x: memref<4xi8>) {
  // expected-error @+1 {{needs one stride for each bound}}
  %in = "stream.strided_read"(%x) {offset = 0, bounds = array<i64: 4>, strides = array<i64>}
    : (memref<4xi8>) -> !stream.readable<i8>
  return
}

// -----

func.func @unused(%x: memref<4xi8>) {
  // expected-error @+1 {{needs one 'stream.generic' to use each stream}}
  %in = "stream.strided_read"(%x) {offset = 0, bounds = array<i64: 4>, strides = array<i64: 1>}
    : (memref<4xi8>) -> !stream.readable<i8>
  return
}

// -----

func.func @channel() {
  // expected-error @+1 {{needs a writable and a readable stream of one element type}}
  %ends:2 = "stream.channel"() : () -> (!stream.writable<i8>, !stream.readable<i16>)
  return
}

// -----

func.func @segments() {
  // expected-error @+1 {{needs the counts of its inputs and outputs in 'operandSegmentSizes'}}
  "stream.generic"() ({
    "stream.yield"() : () -> ()
  }) {bounds = array<i64: 4>, reduced = 0, accumulators = array<i64>,
      operandSegmentSizes = array<i32: 1, 0>} : () -> ()
  return
}

// -----

func.func @output(%a: i8) {
  // expected-error @+1 {{needs writable streams as its outputs}}
  "stream.generic"(%a) ({
    "stream.yield"() : () -> ()
  }) {bounds = array<i64: 4>, reduced = 0, accumulators = array<i64>,
      operandSegmentSizes = array<i32: 0, 1>} : (i8) -> ()
  return
}

// -----

func.func @arguments(%a: i8) {
  // expected-error @+1 {{has body arguments of types (i16), but needs (i8)}}
  "stream.generic"(%a) ({
  ^bb0(%b: i16):
    "stream.yield"() : () -> ()
  }) {bounds = array<i64: 4>, reduced = 0, accumulators = array<i64>,
      operandSegmentSizes = array<i32: 1, 0>} : (i8) -> ()
  return
}

// -----

func.func @yielded(%a: i8) {
  // expected-error @+1 {{has yielded values of types (i8), but needs ()}}
  "stream.generic"() ({
    "stream.yield"(%a) : (i8) -> ()
  }) {bounds = array<i64: 4>, reduced = 0, accumulators = array<i64>,
      operandSegmentSizes = array<i32: 0, 0>} : () -> ()
  return
}

// -----

func.func @reduced() {
  // expected-error @+1 {{cannot reduce 2 of 1 loops}}
  "stream.generic"() ({
    "stream.yield"() : () -> ()
  }) {bounds = array<i64: 4>, reduced = 2, accumulators = array<i64>,
      operandSegmentSizes = array<i32: 0, 0>} : () -> ()
  return
}

// -----

func.func @accumulator(%a: i8, %out: !stream.writable<i8>) {
  // expected-error @+1 {{needs for each output an accumulator of its type, or -1}}
  "stream.generic"(%out) ({
    "stream.yield"(%a) : (i8) -> ()
  }) {bounds = array<i64: 4>, reduced = 0, accumulators = array<i64: 0>,
      operandSegmentSizes = array<i32: 0, 1>} : (!stream.writable<i8>) -> ()
  return
}

// -----

func.func @bounds(%x: memref<4xi8>) {
  %in = "stream.strided_read"(%x) {offset = 0, bounds = array<i64: 4>, strides = array<i64: 1>}
    : (memref<4xi8>) -> !stream.readable<i8>
  // expected-error @+1 {{needs bounds [5] on operand 0, not [4]}}
  "stream.generic"(%in) ({
  ^bb0(%a: i8):
    "stream.yield"() : () -> ()
  }) {bounds = array<i64: 5>, reduced = 0, accumulators = array<i64>,
      operandSegmentSizes = array<i32: 1, 0>} : (!stream.readable<i8>) -> ()
  return
}

// -----

func.func @stray_yield() {
  // expected-error @+1 {{must end the body of a 'stream.generic'}}
  "stream.yield"() : () -> ()
  return
}
