"""The vector operations that move elements within and between vectors."""

import numpy as np
from torch_mlir import ir

from npu_compile.dialects.base import source_location
from npu_compile.reference.interpreter import Cause, Interpreter, Run
from npu_compile.reference.operations.indices import mixed, signed
from npu_compile.reference.operations.table import means
from npu_compile.reference.operations.tensors import with_part
from npu_compile.reference.values import Integers, Value, doubts_of, joined


def _numbers(op: ir.Operation, key: str) -> list[int]:
    return [each if isinstance(each, int) else each.value for each in op.attributes[key]]


@means("vector.shape_cast", "vector.transpose")
def _rearrange(_: Interpreter, op: ir.Operation) -> Run:
    if op.name == "vector.transpose":
        order = _numbers(op, "permutation")
        return lambda vector: vector.moved(lambda x: np.transpose(x, order))
    shape = op.result.type.shape
    return lambda vector: vector.moved(lambda x: np.reshape(x, shape))


@means("vector.extract", "vector.insert")
def _element(interpreter: Interpreter, op: ir.Operation) -> Run:
    static, inserts = _numbers(op, "static_position"), op.name == "vector.insert"
    cause = Cause("a position outside the vector", source_location(op.location))

    def run(*operands: Value) -> Value:
        vector, dynamic = operands[inserts], operands[inserts + 1 :]
        wanted = mixed(static, iter(dynamic))
        at = tuple(n % size for n, size in zip(wanted, vector.shape))
        result = with_part(vector, at, operands[0]) if inserts else vector.moved(lambda x: x[at])
        return result.doubted(doubts_of(dynamic) | interpreter.undefined(wanted != [*at], cause))

    return run


@means("vector.extract_strided_slice", "vector.insert_strided_slice")
def _slice(_: Interpreter, op: ir.Operation) -> Run:
    offsets, extracts = _numbers(op, "offsets"), op.name.startswith("vector.extract")
    sizes = _numbers(op, "sizes") if extracts else op.operands[0].type.shape
    sizes = [1] * (len(offsets) - len(sizes)) + sizes
    where = tuple(slice(at, at + size) for at, size in zip(offsets, sizes, strict=True))
    if extracts:
        return lambda vector: vector.moved(lambda x: x[where])
    return lambda part, vector: with_part(vector, where, part)


@means("vector.shuffle")
def _shuffle(interpreter: Interpreter, op: ir.Operation) -> Run:
    order = np.array(_numbers(op, "mask"))
    poison = (order < 0).reshape(-1, *[1] * (op.result.type.rank - 1))
    cause = Cause("an element that a shuffle leaves open", source_location(op.location), True)

    def run(*both: Value) -> Value:
        picked = joined(both, lambda *x: np.concatenate(np.atleast_1d(*x))[order])
        return picked.doubted(interpreter.undefined(poison, cause))

    return run


@means("vector.interleave")
def _interleave(_: Interpreter, op: ir.Operation) -> Run:
    shape = op.result.type.shape
    return lambda *both: joined(both, lambda *x: np.stack(x, -1).reshape(shape))


@means("vector.deinterleave")
def _deinterleave(_: Interpreter, __: ir.Operation) -> Run:
    return lambda vector: [vector.moved(lambda x, n=n: x[..., n::2]) for n in range(2)]


@means("vector.step")
def _step(_: Interpreter, op: ir.Operation) -> Run:
    value = Value(Integers.of(op.result.type).wrapped(np.arange(op.result.type.shape[0])))
    return lambda: value


@means("vector.create_mask", "vector.constant_mask")
def _corner(_: Interpreter, op: ir.Operation) -> Run:
    shape = op.result.type.shape
    static = _numbers(op, "mask_dim_sizes") if op.name == "vector.constant_mask" else []

    def run(*sizes: Value) -> Value:
        mask = np.zeros(shape or [1], np.uint8)
        mask[tuple(slice(max(0, n)) for n in static or signed(sizes))] = 1
        return Value(mask.reshape(shape), doubts_of(sizes))

    return run


@means("vector.to_elements")
def _to_elements(_: Interpreter, __: ir.Operation) -> Run:
    return lambda vector: [vector.moved(lambda x, at=at: x[at]) for at in np.ndindex(vector.shape)]
