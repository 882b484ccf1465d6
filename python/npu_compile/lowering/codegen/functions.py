"""Gives the core and the host the math functions that a PE has, as functions of the module."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import product

import numpy as np
from torch_mlir import ir
from torch_mlir.dialects import arith, func, math, memref, scf, vector

from npu_compile.dialects.base import defining_op, replace_op, walk
from npu_compile.kernel.bodies import build_body, build_constant, build_operation, constant_of
from npu_compile.kernel.formats import FORMATS
from npu_compile.kernel.kernel import Constant, Operation
from npu_compile.kernel.math.formulas import FORMULAS
from npu_compile.kernel.math.powers import EXPONENTS, POWERS, power, small_exponent
from npu_compile.kernel.math.recipes import recipe

Scalar = Callable[..., ir.Value]


def define_functions(module: ir.Module) -> None:
    for op in walk(module, *POWERS):
        constant = constant_of(defining_op(op.operands[1]))
        exponent = small_exponent(constant) if constant else None
        if exponent is None:
            _replace_by_call(module, op, op.name, _any_power)
        else:
            _replace_by_call(module, op, f"{op.name}{exponent:g}", partial(_power, exponent))
    for op in walk(module, *FORMULAS):
        _replace_by_call(module, op, op.name, partial(_from_recipe, module, op.name))


def on_each_element(scalar: Scalar, operands: Sequence[ir.Value], result: ir.Type) -> ir.Value:
    kind = operands[0].type
    if not isinstance(kind, ir.VectorType):
        return scalar(*operands)
    results = [
        scalar(*(vector.extract(value, [], at) for value in operands))
        for at in product(*map(range, kind.shape))
    ]
    return vector.from_elements(ir.VectorType.get(kind.shape, result), results)


def element_of(kind: ir.Type) -> ir.Type:
    return kind.element_type if isinstance(kind, ir.VectorType) else kind


def _replace_by_call(module: ir.Module, op: ir.Operation, title: str, body: Scalar) -> None:
    types = [element_of(value.type) for value in op.operands]
    if str(types[0]) not in FORMATS:
        return
    name = ".".join([title, *map(str, types)])
    if name not in ir.SymbolTable(module.operation):
        with op.location, ir.InsertionPoint(module.body):
            function = func.FuncOp(name, (types, types[:1]), visibility="private")
            function.attributes["llvm.linkage"] = ir.Attribute.parse("#llvm.linkage<internal>")
            with ir.InsertionPoint(function.add_entry_block()):
                func.ReturnOp([body(*function.arguments)])
    with op.location, ir.InsertionPoint(op):
        result = on_each_element(lambda *xs: func.call(types[:1], name, xs), op.operands, types[0])
    replace_op(op, result)


def _from_recipe(module: ir.Module, name: str, x: ir.Value) -> ir.Value:
    made = recipe(name, FORMATS[str(x.type)])
    nodes, (result, *indices) = made.kernel.nodes, made.kernel.results
    values = {0: arith.bitcast(ir.Type.parse(nodes[0].type), x)}

    def value(number: int) -> ir.Value:
        if number not in values:
            node = nodes[number]
            if isinstance(node, Operation):
                values[number] = build_operation(node, [value(n) for n in node.operands])
            elif isinstance(node, Constant):
                values[number] = build_constant(node)
            else:
                table, index = made.tables[number - 1], value(indices[number - 1])
                symbol, kind = f"{name}.{x.type}.table{number}", ir.Type.parse(node.type)
                values[number] = _look_up(module, symbol, table, index, kind)
        return values[number]

    return arith.bitcast(x.type, value(result))


def _look_up(
    module: ir.Module, symbol: str, entries: Sequence[int], index: ir.Value, kind: ir.Type
) -> ir.Value:
    """The table holds each entry as 32-bit words, the lowest first."""
    count = -(-kind.width // 32)
    words = [[entry >> 32 * n & 0xFFFF_FFFF for n in range(count)] for entry in entries]
    contents = ir.DenseElementsAttr.get(np.array(words, np.uint32).view(np.int32))
    table = ir.MemRefType.get([len(entries), count], contents.type.element_type)
    with ir.InsertionPoint.at_block_begin(module.body):
        memref.global_(
            symbol, table, sym_visibility="private", initial_value=contents, constant=True
        )
    row, wide = arith.index_castui(ir.IndexType.get(), index), ir.Type.parse(f"i{32 * count + 1}")
    entry = arith.constant(wide, 0)
    for n in range(count):
        word = memref.load(memref.get_global(table, symbol), [row, arith.constant(row.type, n)])
        entry = arith.ori(entry, arith.shli(arith.extui(wide, word), arith.constant(wide, 32 * n)))
    return arith.trunci(kind, entry)


def _power(exponent: float, x: ir.Value, _: ir.Value) -> ir.Value:
    return build_body(power(str(x.type), exponent), [x])[0]


def _any_power(x: ir.Value, y: ir.Value) -> ir.Value:
    """A small exponent gives the same bits whether or not a compiler saw that it is constant."""
    double, is_float = ir.F64Type.get(), isinstance(y.type, ir.FloatType)
    exponent = _as_double(y) if is_float else arith.sitofp(double, y)

    def one_of(left: Sequence[float]) -> ir.Value:
        if not left:
            return math.powf(x, y) if is_float else _integer_power(x, y, exponent)
        test = arith.cmpf(arith.CmpFPredicate.OEQ, exponent, arith.constant(double, 1.0 * left[0]))
        choice = scf.IfOp(test, [x.type], has_else=True)
        with ir.InsertionPoint(choice.then_block):
            scf.yield_([_power(left[0], x, y)])
        with ir.InsertionPoint(choice.else_block):
            scf.yield_([one_of(left[1:])])
        return choice.result

    return one_of([n for n in EXPONENTS if is_float or isinstance(n, int)])


def _integer_power(x: ir.Value, count: ir.Value, exponent: ir.Value) -> ir.Value:
    """As a double, a large `count` is even, so the sign comes from the integer."""
    size = math.powf(math.absf(_as_double(x)), exponent)
    size = size if x.type == size.type else arith.truncf(x.type, size)
    one = arith.constant(count.type, 1)
    odd = arith.cmpi(arith.CmpIPredicate.eq, arith.andi(count, one), one)
    return arith.select(odd, math.copysign(size, x), size)


def _as_double(x: ir.Value) -> ir.Value:
    return x if isinstance(x.type, ir.F64Type) else arith.extf(ir.F64Type.get(), x)
