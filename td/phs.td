// Programmable hardware synthesis: what a processing element can compute.

#ifndef NPU_PHS_TD
#define NPU_PHS_TD

include "mlir/IR/OpBase.td"

def PHS_Dialect : Dialect {
  let name = "phs";
  let summary = "Programmable processing elements";
  let description = [{
    A processing element (PE) is a graph of scalar operations without cycles. Its *switches*
    are set once for a job, and select what it computes and how its values are routed.
  }];
}

class PHS_Op<string mnemonic, list<Trait> traits = []> : Op<PHS_Dialect, mnemonic, traits>;

def PHS_PEOp : PHS_Op<"pe", [IsolatedFromAbove]> {
  let summary = "All that one processing element can compute";
  let description = [{
    The body's arguments are the data inputs, followed by `switch_no` switches of type `index`.
    Every value is defined before it is used, so the hardware has no combinational loop.

    ```mlir
    phs.pe @first_or_second with %s (%a : i64, %b : i64) {
      %m = phs.mux with %s (%a : i64, %b : i64) -> i64
      phs.yield %m : i64
    }
    ```
  }];
  let arguments = (ins
    SymbolNameAttr:$sym_name,
    TypeAttr:$function_type,
    I64Attr:$switch_no
  );
  let regions = (region SizedRegion<1>:$body);
}

def PHS_ChooseOp : PHS_Op<"choose"> {
  let summary = "A named choice between computations";
  let description = [{
    Switch value `i` selects region `i`. A region either has one argument for each data operand,
    or has none and uses those operands directly. It uses no other value from outside.

    ```mlir
    %r = phs.choose @alu with %s (%a : i64, %b : i64) -> i64
      0) {
        %sum = arith.addi %a, %b : i64
        phs.yield %sum : i64
      }
      1) (%x, %y) {
        %difference = arith.subi %x, %y : i64
        phs.yield %difference : i64
      }
    ```
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, Variadic<AnyType>:$data, Index:$switch);
  let results = (outs Variadic<AnyType>:$outputs);
  let regions = (region VariadicRegion<SizedRegion<1>>:$cases);
}

def PHS_MuxOp : PHS_Op<"mux"> {
  let summary = "A choice between two values";
  let description = [{
    Switch value 0 selects `lhs`, and 1 selects `rhs`. Both have the type of the result.

    ```mlir
    %m = phs.mux with %s (%a : i64, %b : i64) -> i64
    ```
  }];
  let arguments = (ins AnyType:$lhs, AnyType:$rhs, Index:$switch);
  let results = (outs AnyType:$result);
}

def PHS_YieldOp : PHS_Op<"yield", [Terminator, ParentOneOf<["PEOp", "ChooseOp"]>]> {
  let summary = "The results of a PE, or of one case of a choice";
  let description = [{
    ```mlir
    phs.yield %sum, %carry : i64, i1
    ```
  }];
  let arguments = (ins Variadic<AnyType>:$values);
}

#endif // NPU_PHS_TD
