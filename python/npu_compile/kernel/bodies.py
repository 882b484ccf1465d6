"""Converts between a kernel and the block of a `linalg.generic` or `stream.generic`."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from torch_mlir import ir
from torch_mlir.dialects import arith

from npu_compile.dialects.base import defining_op, source_location
from npu_compile.dialects.constants import constant_array
from npu_compile.kernel.bits import as_signed, ones
from npu_compile.kernel.formats import FORMATS
from npu_compile.kernel.kernel import Constant, Input, Kernel, KernelBuilder, Node, Operation
from npu_compile.kernel.lookups import build_lookup, read_lookup
from npu_compile.kernel.operations import LOOKUP, RETYPE, bit_width, spelled

PURE_DIALECTS = ("arith", "math", "complex", "index")
PURE_OPERATIONS = ("linalg.index", "affine.apply", "tensor.extract", "memref.load", RETYPE)
# These only make more inputs undefined, so the operation is still right without them.
PROMISES = ("overflowFlags", "isExact", "nonNeg")
NUMBER_BITS = {"predicate": 64, "dim": 64, "roundingmode": 32}
EXTENDED = ("arith.addui_extended", "arith.subui_extended", "arith.mulsi_extended",
            "arith.mului_extended")  # fmt: skip


def read_body(
    block: ir.Block, uniform_arguments: Collection[int] = ()
) -> tuple[Kernel, list[ir.Value]] | None:
    """Gives the block's kernel, and the values from outside that are its last, uniform inputs.

    The result is None if the block holds regions or side effects.
    """
    reader = BodyReader()
    for number, argument in enumerate(block.arguments):
        node = Input(str(argument.type), number in uniform_arguments)
        reader.numbers[argument] = reader.builder.add(node)
    *operations, terminator = (op.operation for op in block.operations)
    if not all(reader.read(op) for op in operations):
        return None
    results = [reader.number(value) for value in terminator.operands]
    return reader.builder.finish(results), reader.captured


class BodyReader:
    """Turns operations into a kernel's nodes, one after the other."""

    def __init__(self) -> None:
        self.builder = KernelBuilder()
        self.numbers: dict[ir.Value, int] = {}
        self.captured: list[ir.Value] = []

    def number(self, value: ir.Value) -> int:
        if value not in self.numbers:
            node: Node | None = constant_of(defining_op(value))
            if node is None:
                node = Input(str(value.type), uniform=True)
                self.captured.append(value)
            self.numbers[value] = self.builder.add(node)
        return self.numbers[value]

    def read(self, op: ir.Operation) -> bool:
        """Adds the operation, or returns False if no kernel can hold it."""
        if (found := read_lookup(op, self.builder, self.number)) is not None:
            self.numbers[op.result] = found
            return True
        pure = op.name.partition(".")[0] in PURE_DIALECTS or op.name in PURE_OPERATIONS
        if not pure or len(op.regions):
            return False
        operands = tuple(self.number(value) for value in op.operands)
        if op.name in EXTENDED and bit_width(str(op.results[0].type)):
            results = self._expanded(op, operands)
        elif len(op.results) == 1:
            results = [self.builder.add(constant_of(op) or operation_of(op, operands))]
        else:
            return False
        self.numbers.update(zip(op.results, results, strict=True))
        return True

    def _expanded(self, op: ir.Operation, operands: tuple[int, ...]) -> list[int]:
        def add(key: str, result: str, *arguments: int) -> int:
            made = spelled(key, arguments, result)
            return self.builder.add(replace(made, location=source_location(op.location)))

        narrow = str(op.results[0].type)
        if op.name == "arith.addui_extended":
            total = add("arith.addi", narrow, *operands)
            return [total, add("arith.cmpi ult", "i1", total, operands[0])]
        if op.name == "arith.subui_extended":
            return [add("arith.subi", narrow, *operands), add("arith.cmpi ult", "i1", *operands)]
        width, signed = bit_width(narrow), op.name == "arith.mulsi_extended"
        wide = f"i{2 * width}"
        extend, cut = "arith.extsi" if signed else "arith.extui", "arith.trunci"
        if narrow == "index":
            extend = cut = "arith.index_cast" if signed else "arith.index_castui"
        product = add("arith.muli", wide, *(add(extend, wide, n) for n in operands))
        high = add("arith.shrui", wide, product, self.builder.add(Constant(wide, width)))
        return [add(cut, narrow, product), add(cut, narrow, high)]


def operation_of(op: ir.Operation, operands: tuple[int, ...]) -> Operation:
    def read(name: str) -> tuple[str, int | str]:
        value = op.attributes[name]
        is_number = name in NUMBER_BITS and isinstance(value, ir.IntegerAttr)
        return name, value.value if is_number else str(value)

    attributes = tuple(map(read, sorted(set(op.attributes) - {*PROMISES, "fastmath"})))
    location = source_location(op.location)
    return Operation(op.name, operands, str(op.result.type), attributes, location, fastmath_of(op))


def fastmath_of(op: ir.Operation) -> tuple[str, ...]:
    """The bindings have no class for this attribute, so its flags are found in its text."""
    text = str(op.attributes["fastmath"]) if "fastmath" in op.attributes else ""
    return tuple(flag.name for flag in arith.FastMathFlags if flag.name in text or "<fast>" in text)


def constant_of(op: ir.Operation | None) -> Constant | None:
    if op is None or op.name != "arith.constant":
        return None
    scalar_type, value = str(op.result.type), op.attributes["value"]
    if scalar_type in FORMATS:  # Python's own float would lose the bits of a signalling NaN.
        splat = ir.DenseElementsAttr.get_splat(ir.RankedTensorType.get([], value.type), value)
        return Constant(scalar_type, int.from_bytes(constant_array(splat).tobytes(), "little"))
    if isinstance(value, ir.IntegerAttr | ir.BoolAttr) and (width := bit_width(scalar_type)):
        return Constant(scalar_type, value.value & ones(width))
    return None


def build_constant(constant: Constant) -> ir.Value:
    scalar_type, bits = ir.Type.parse(constant.type), constant.bits
    if isinstance(scalar_type, ir.FloatType):
        value = ir.Attribute.parse(f"0x{bits:X} : {scalar_type}")
    else:
        value = ir.IntegerAttr.get(scalar_type, as_signed(bits, bit_width(constant.type)))
    return ir.Operation.create("arith.constant", [scalar_type], attributes={"value": value}).result


def build_operation(operation: Operation, operands: Sequence[ir.Value]) -> ir.Value:
    if operation.name == LOOKUP:
        return build_lookup(operation, operands[0])
    where = operation.location
    attributes = {
        name: ir.IntegerAttr.get(ir.IntegerType.get_signless(NUMBER_BITS[name]), value)
        if isinstance(value, int)
        else ir.Attribute.parse(value)
        for name, value in operation.attributes
    }
    if flags := ",".join(operation.fastmath):
        attributes["fastmath"] = ir.Attribute.parse(f"#arith.fastmath<{flags}>")
    return ir.Operation.create(
        operation.name,
        [ir.Type.parse(operation.type)],
        list(operands),
        attributes,
        loc=ir.Location.file(where.file, where.line, where.column) if where else None,
    ).result


def build_body(
    kernel: Kernel,
    arguments: Sequence[ir.Value],
    build: Callable[[Operation, list[ir.Value]], ir.Value] = build_operation,
) -> list[ir.Value]:
    """Builds the kernel's operations at the current insertion point, and returns its results."""
    values = list(arguments)
    for node in kernel.nodes[len(values) :]:
        if isinstance(node, Constant):
            values.append(build_constant(node))
        elif isinstance(node, Operation):
            values.append(build(node, [values[n] for n in node.operands]))
    return [values[result] for result in kernel.results]
