"""Builds calls of the C runtime in lib/runtime."""

from torch_mlir import ir
from torch_mlir.dialects import arith, builtin, func, llvm, memref

from npu_compile.dialects.base import DYNAMIC, defining_op, element_bytes
from npu_compile.nest.limits import as_first_part

RETURN_AN_ID = ("snrt_dma_start_1d", "snrt_dma_start_2d")


class RuntimeCalls:
    def __init__(self, module: ir.Module) -> None:
        self.module = module
        self.symbols = ir.SymbolTable(module.operation)
        self.word = ir.IntegerType.get_signless(32)

    def call(self, name: str, *arguments: int | ir.Value) -> None:
        values = [self.number(a) if isinstance(a, int) else a for a in arguments]
        results = [self.word] * (name in RETURN_AN_ID)
        if name not in self.symbols:
            with ir.InsertionPoint(self.module.body), ir.Location.unknown():
                kind = ([value.type for value in values], results)
                self.symbols.insert(func.FuncOp(name, kind, visibility="private"))
        func.CallOp(results, name, values)

    def number(self, value: int) -> ir.Value:
        return arith.ConstantOp(self.word, (value + 2**31) % 2**32 - 2**31).result

    def count(self, value: int | ir.Value, factor: int = 1) -> int | ir.Value:
        """The product of an index and a factor, as an argument of a call."""
        if isinstance(value, int):
            return value * factor
        return arith.muli(arith.index_cast(self.word, value), self.number(factor))

    def pointer(self, value: ir.Value, offset: int = 0) -> ir.Value:
        """Builds a pointer to the element that lies `offset` elements after a memref's first."""
        value, _ = as_first_part(value)
        item = element_bytes(value.type.element_type)
        start = value.type.get_strides_and_offset()[1]
        maker = defining_op(value)
        cast = maker.opview if maker and maker.name == "memref.reinterpret_cast" else None
        if start != DYNAMIC:
            elements = self.number(start + offset)
        else:
            index = cast.offsets[0] if cast else memref.ExtractStridedMetadataOp(value).offset
            elements = arith.addi(arith.index_cast(self.word, index), self.number(offset))
        base = cast.source if cast else value
        address = arith.index_cast(self.word, memref.extract_aligned_pointer_as_index(base))
        address = arith.addi(address, arith.muli(elements, self.number(item)))
        return llvm.inttoptr(llvm.PointerType.get(), address)

    def halves(self, value: int | ir.Value, repeated: bool = False) -> tuple[int | ir.Value, ...]:
        """Splits a scalar's bits into two words. `repeated` fills all eight bytes with copies."""
        if isinstance(value, int):
            return value % 2**32, value >> 32
        kind, wide = value.type, ir.IntegerType.get_signless(64)
        item = element_bytes(kind)
        copies = sum(1 << 8 * byte for byte in range(0, 8, item)) if repeated else 1
        if (bits := constant_bits(value)) is not None:
            return self.halves(bits % (1 << 8 * item) * copies)
        if isinstance(kind, ir.IndexType):
            value = arith.index_castui(self.word, value)
        elif isinstance(kind, ir.FloatType):
            value = arith.bitcast(ir.IntegerType.get_signless(kind.width), value)
        elif not kind.is_signless:
            signless = ir.IntegerType.get_signless(kind.width)
            value = builtin.UnrealizedConversionCastOp([signless], [value]).result
        value = value if value.type == wide else arith.extui(wide, value)
        value = arith.muli(value, arith.constant(wide, copies))
        high = arith.shrui(value, arith.constant(wide, 32))
        return arith.trunci(self.word, value), arith.trunci(self.word, high)


def constant_bits(value: ir.Value) -> int | None:
    """Returns the bits of `value` if it is an integer constant."""
    op = defining_op(value)
    if op and op.name == "arith.constant" and isinstance(value.type, ir.IntegerType):
        return int(op.attributes["value"].value) % (1 << int(value.type.width))
    return None
