// Streams: loops, accesses and a scalar body, each as an operation of its own.

#ifndef NPU_STREAM_TD
#define NPU_STREAM_TD

include "mlir/IR/OpBase.td"

def Stream_Dialect : Dialect {
  let name = "stream";
  let summary = "Address generators and the hardware loop that consumes them";
  let description = [{
    A stream is a sequence of elements, of type `!stream.readable<T>` or `!stream.writable<T>`.
    Exactly one `stream.generic` consumes it, whole. Loops are listed outermost first.
  }];
}

class Stream_Op<string mnemonic, list<Trait> traits = []> : Op<Stream_Dialect, mnemonic, traits>;

class Stream_StridedOp<string mnemonic> : Stream_Op<mnemonic> {
  let arguments = (ins
    AnyMemRef:$source,
    I64Attr:$offset,
    DenseI64ArrayAttr:$bounds,
    DenseI64ArrayAttr:$strides
  );
  let results = (outs AnyType:$stream);
}

def Stream_StridedReadOp : Stream_StridedOp<"strided_read"> {
  let summary = "Reads memory in the order of a loop nest";
  let description = [{
    Step `i` reads the element that lies `offset + sum(strides[k] * i[k])` elements after the
    first element of `source`.

    ```mlir
    %x = "stream.strided_read"(%X) {offset = 0, bounds = array<i64: 8, 16>,
           strides = array<i64: 16, 1>} : (memref<8x16xi32>) -> !stream.readable<i32>
    ```
  }];
}

def Stream_StridedWriteOp : Stream_StridedOp<"strided_write"> {
  let summary = "Writes memory in the order of a loop nest";
  let description = [{
    As `stream.strided_read`, with a result of type `!stream.writable<T>`.
  }];
}

def Stream_ChannelOp : Stream_Op<"channel"> {
  let summary = "A queue from one generic to another";
  let description = [{
    What is written to `input` is read from `output` in the same order, and never stored.
  }];
  let results = (outs AnyType:$input, AnyType:$output);
}

def Stream_GenericOp : Stream_Op<"generic", [AttrSizedOperandSegments]> {
  let summary = "Repeats a scalar body over streams";
  let description = [{
    The body has one argument for each input, which is a readable stream or a scalar, and yields
    one value for each output.

    The innermost `reduced` loops are reductions. An output takes a value only in their last step.
    `accumulators` gives for each output the input that carries it from step to step, or -1; such
    an input is read only in the first step. So those streams have the other loops alone.

    ```mlir
    "stream.generic"(%x, %zero, %y) ({
    ^bb0(%a: i32, %sum: i32):
      %next = arith.addi %sum, %a : i32
      "stream.yield"(%next) : (i32) -> ()
    }) {bounds = array<i64: 8, 16>, reduced = 1, accumulators = array<i64: 1>,
        operandSegmentSizes = array<i32: 2, 1>}
      : (!stream.readable<i32>, i32, !stream.writable<i32>) -> ()
    ```
  }];
  let arguments = (ins
    Variadic<AnyType>:$inputs,
    Variadic<AnyType>:$outputs,
    DenseI64ArrayAttr:$bounds,
    I64Attr:$reduced,
    DenseI64ArrayAttr:$accumulators
  );
  let regions = (region SizedRegion<1>:$body);
}

def Stream_YieldOp : Stream_Op<"yield", [Terminator, HasParent<"GenericOp">]> {
  let summary = "The values of one step";
  let arguments = (ins Variadic<AnyType>:$values);
}

#endif // NPU_STREAM_TD
