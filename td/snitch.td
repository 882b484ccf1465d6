// Snitch's floating-point side: stream registers and the hardware loop.

#ifndef NPU_SNITCH_TD
#define NPU_SNITCH_TD

include "mlir/IR/OpBase.td"

def Snitch_Dialect : Dialect {
  let name = "snitch";
  let summary = "What a Snitch core runs while its stream registers are on";
  let description = [{
    Instructions in SSA form. They run in the order in which they are written, and
    `snitch-allocate-registers` gives their results an attribute `registers`. Offsets are in bytes.
  }];
}

class Snitch_Op<string mnemonic, list<Trait> traits = []> : Op<Snitch_Dialect, mnemonic, traits>;

def Snitch_StreamingOp : Snitch_Op<"streaming"> {
  let summary = "Runs its body with the stream registers on";
  let description = [{
    The body has one argument for each pointer: a cursor that starts there. It holds only operations
    of this dialect, which may use `f64` values from outside.
  }];
  let arguments = (ins Variadic<AnyType>:$pointers);
  let regions = (region SizedRegion<1>:$body);
}

def Snitch_FpuOp : Snitch_Op<"fpu"> {
  let summary = "One instruction of the FPU";
  let description = [{
    With `reorder`, a reduction through it may be computed in any order.

    ```mlir
    %y = "snitch.fpu"(%a, %b, %c) {opcode = "fmadd.d"} : (f64, f64, f64) -> f64
    ```
  }];
  let arguments = (ins Variadic<F64>:$inputs, StrAttr:$opcode, UnitAttr:$reorder);
  let results = (outs F64:$value);
}

def Snitch_PopOp : Snitch_Op<"pop"> {
  let summary = "The next element of a read stream";
  let description = [{
    It is no instruction: the next one, which must be its only user, names the stream's register.
  }];
  let arguments = (ins I64Attr:$mover);
  let results = (outs F64:$value);
}

def Snitch_PushOp : Snitch_Op<"push"> {
  let summary = "Appends a value to a write stream";
  let description = [{
    It is no instruction: the one before it, whose result has no other user, names the stream's
    register.
  }];
  let arguments = (ins F64:$value, I64Attr:$mover);
}

def Snitch_LoopOp : Snitch_Op<"loop"> {
  let summary = "Repeats its body `count` times";
  let description = [{
    The body's arguments are `inputs` at first, and then what it yielded. With `frep`, the FPU's
    sequencer repeats it; otherwise the integer core does.
  }];
  let arguments = (ins Variadic<F64>:$inputs, I64Attr:$count, UnitAttr:$frep);
  let results = (outs Variadic<F64>:$values);
  let regions = (region SizedRegion<1>:$body);
}

def Snitch_YieldOp : Snitch_Op<"yield", [Terminator]> {
  let summary = "Ends a body";
  let arguments = (ins Variadic<F64>:$values);
}

def Snitch_LoadOp : Snitch_Op<"load"> {
  let summary = "Reads an operand that has no stream";
  let arguments = (ins AnyType:$cursor, I64Attr:$offset);
  let results = (outs F64:$value);
}

def Snitch_StoreOp : Snitch_Op<"store"> {
  let summary = "Writes a result that has no stream";
  let arguments = (ins F64:$value, AnyType:$cursor, I64Attr:$offset);
}

def Snitch_AdvanceOp : Snitch_Op<"advance"> {
  let summary = "Moves a cursor";
  let arguments = (ins AnyType:$cursor, I64Attr:$offset);
}

def Snitch_StartOp : Snitch_Op<"start"> {
  let summary = "Starts a stream at a cursor, as `snrt_ssr_read` or `snrt_ssr_write` does";
  let arguments = (ins AnyType:$cursor, I64Attr:$mover, I64Attr:$levels, UnitAttr:$write);
}

#endif // NPU_SNITCH_TD
