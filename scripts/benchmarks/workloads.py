"""The benchmarks' programs, as MLIR text. Weights are random, and the same every time."""

import random
from collections.abc import Iterator, Sequence
from math import prod

Shape = Sequence[int]

_CHUNK = 1 << 20

_BLEND = """
    %full = arith.constant 255 : i16
    %eight = arith.constant 8 : i16
    %front = arith.extui %x0 : i8 to i16
    %back = arith.extui %x1 : i8 to i16
    %alpha = arith.extui %x2 : i8 to i16
    %rest = arith.subi %full, %alpha : i16
    %near = arith.muli %front, %alpha : i16
    %far = arith.muli %back, %rest : i16
    %sum = arith.addi %near, %far : i16
    %scaled = arith.shrui %sum, %eight : i16
    %y = arith.trunci %scaled : i16 to i8"""

# Bias, a fixed-point multiplier with rounding, and saturation.
_REQUANTISE = """
    %multiplier = arith.constant 1518500250 : i64
    %half = arith.constant 1099511627776 : i64
    %shift = arith.constant 41 : i64
    %least = arith.constant -128 : i32
    %most = arith.constant 127 : i32
    %biased = arith.addi %x0, %x1 : i32
    %wide = arith.extsi %biased : i32 to i64
    %product = arith.muli %wide, %multiplier : i64
    %rounded = arith.addi %product, %half : i64
    %shifted = arith.shrsi %rounded, %shift : i64
    %scaled = arith.trunci %shifted : i64 to i32
    %above = arith.maxsi %scaled, %least : i32
    %within = arith.minsi %above, %most : i32
    %y = arith.trunci %within : i32 to i8"""


def add(size: int, element: str) -> Iterator[str]:
    kind, body = _tensor([size], element), f"%y = arith.addi %x0, %x1 : {element}"
    arguments = {"%a": kind, "%b": kind}
    yield _head(arguments, kind)
    yield _elementwise("%r", arguments, [size], element, body)
    yield _tail("%r", kind)


def blend(shape: Shape) -> Iterator[str]:
    """Two images and an alpha channel."""
    kind = _tensor(shape, "i8")
    arguments = dict.fromkeys(("%a", "%b", "%c"), kind)
    yield _head(arguments, kind)
    yield _elementwise("%r", arguments, shape, "i8", _BLEND)
    yield _tail("%r", kind)


def matmul(m: int, n: int, k: int, batch: Shape = ()) -> Iterator[str]:
    arguments = {"%a": _tensor([*batch, m, k], "i8"), "%b": _tensor([*batch, k, n], "i8")}
    kind = _tensor([*batch, m, n], "i32")
    yield _head(arguments, kind)
    yield _contraction("%r", "batch_matmul" if batch else "matmul", arguments, kind)
    yield _tail("%r", kind)


def matvec(n: int, k: int) -> Iterator[str]:
    return _with_weights("matmul", [1, k], [k, n], [1, n])


def convolution(size: int, channels: int, filters: int) -> Iterator[str]:
    """3x3, with no padding."""
    image, result = [1, size, size, channels], [1, size - 2, size - 2, filters]
    return _with_weights("conv_2d_nhwc_hwcf", image, [3, 3, channels, filters], result)


def depthwise(size: int, channels: int) -> Iterator[str]:
    image, result = [1, size, size, channels], [1, size - 2, size - 2, channels]
    return _with_weights("depthwise_conv_2d_nhwc_hwc", image, [3, 3, channels], result)


def dense_layers(count: int, rows: int, width: int) -> Iterator[str]:
    """Each is two operations: a product with constant weights, and its requantisation."""
    kind, sums = _tensor([rows, width], "i8"), _tensor([rows, width], "i32")
    weights, bias = _tensor([width, width], "i8"), _tensor([width], "i32")
    yield _head({"%v0": kind}, kind)
    for n in range(count):
        yield from _weights(f"%w{n}", [width, width])
        values = random.Random(n).choices(range(-20_000, 20_000), k=width)
        yield f"  %b{n} = arith.constant dense<{values}> : {bias}\n"
        yield _contraction(f"%s{n}", "matmul", {f"%v{n}": kind, f"%w{n}": weights}, sums)
        inputs = {f"%s{n}": sums, f"%b{n}": bias}
        yield _elementwise(f"%v{n + 1}", inputs, [rows, width], "i8", _REQUANTISE)
    yield _tail(f"%v{count}", kind)


def _with_weights(op: str, argument: Shape, weights: Shape, result: Shape) -> Iterator[str]:
    given, kind = _tensor(argument, "i8"), _tensor(result, "i32")
    yield _head({"%a": given}, kind)
    yield from _weights("%w", weights)
    yield _contraction("%r", op, {"%a": given, "%w": _tensor(weights, "i8")}, kind)
    yield _tail("%r", kind)


def _tensor(shape: Shape, element: str) -> str:
    return f"tensor<{'x'.join(map(str, shape))}x{element}>"


def _head(arguments: dict[str, str], result: str) -> str:
    listed = ", ".join(f"{name}: {kind}" for name, kind in arguments.items())
    return f"func.func @kernel({listed}) -> {result} {{\n  %zero = arith.constant 0 : i32\n"


def _tail(name: str, kind: str) -> str:
    return f"  return {name} : {kind}\n}}\n"


def _weights(name: str, shape: Shape) -> Iterator[str]:
    rng, size = random.Random(name), prod(shape)
    yield f'  {name} = arith.constant dense<"0x'
    yield from (rng.randbytes(min(_CHUNK, size - at)).hex() for at in range(0, size, _CHUNK))
    yield f'"> : {_tensor(shape, "i8")}\n'


def _ins(inputs: dict[str, str]) -> str:
    return f"ins({', '.join(inputs)} : {', '.join(inputs.values())})"


def _contraction(name: str, op: str, inputs: dict[str, str], kind: str) -> str:
    return f"""  {name}.empty = tensor.empty() : {kind}
  {name}.zeros = linalg.fill ins(%zero : i32) outs({name}.empty : {kind}) -> {kind}
  {name} = linalg.{op} {_ins(inputs)} outs({name}.zeros : {kind}) -> {kind}
"""


def _elementwise(name: str, inputs: dict[str, str], shape: Shape, element: str, body: str) -> str:
    """`body` makes %y from %x0, %x1, ... An input of lower rank is broadcast, as in NumPy."""
    kind, loops = _tensor(shape, element), [f"d{n}" for n in range(len(shape))]
    operands = [each.removeprefix("tensor<")[:-1].split("x") for each in (*inputs.values(), kind)]
    maps = [
        f"affine_map<({', '.join(loops)}) -> ({', '.join(loops[-len(sizes) :])})>"
        for *sizes, _ in operands
    ]
    scalars = ", ".join(f"%x{n}: {operand[-1]}" for n, operand in enumerate(operands))
    iterators = ", ".join(['"parallel"'] * len(shape))
    return f"""  {name}.empty = tensor.empty() : {kind}
  {name} = linalg.generic {{indexing_maps = [{", ".join(maps)}], iterator_types = [{iterators}]}}
    {_ins(inputs)} outs({name}.empty : {kind}) {{
  ^bb0({scalars}): {body}
    linalg.yield %y : {element}
  }} -> {kind}
"""
