"""The vector operations that move elements. Those that compute are compiled alone."""

from collections.abc import Callable, Sequence

import numpy as np
from torch_mlir import ir

from npu_compile.reference.interpreter import Interpreter, Run
from npu_compile.reference.native import compiled_alone
from npu_compile.reference.operations.maps import plain_loops
from npu_compile.reference.operations.table import checked_places, doubts_of, means, mixed
from npu_compile.reference.operations.tensors import with_part
from npu_compile.reference.values import Buffer, Data, Integers, Value, chosen, joined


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
    static = _numbers(op, "static_position")

    def position(vector: Value, dynamic: Sequence[Value]) -> tuple[int, ...]:
        at = tuple(mixed(static, iter(dynamic)))
        outside = any(not 0 <= n < size for n, size in zip(at, vector.shape))
        interpreter.forbid(outside, op, "a position is outside the vector")
        return at

    if op.name == "vector.insert":
        return lambda part, vector, *at: with_part(vector, position(vector, at), part)
    return lambda vector, *at: vector.moved(lambda x: x[position(vector, at)])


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
def _shuffle(_: Interpreter, op: ir.Operation) -> Run:
    order = _numbers(op, "mask")
    return lambda *both: joined(both, lambda *x: np.concatenate(np.atleast_1d(*x))[order])


@means("vector.to_elements")
def _to_elements(_: Interpreter, __: ir.Operation) -> Run:
    return lambda vector: [vector.moved(lambda x, at=at: x[at]) for at in np.ndindex(vector.shape)]


class _Memory:
    """Reads or writes those elements of a vector for which a mask holds."""

    def __init__(self, interpreter: Interpreter, op: ir.Operation, kind: ir.Type) -> None:
        self.interpreter, self.op, self.shape = interpreter, op, tuple(kind.shape)

    def block_at(self, origin: Sequence[Value]) -> list[Data]:
        """The indices of a vector that lies along the last axes."""
        steps = np.indices(self.shape, sparse=True)
        return [
            at.number + step for at, step in zip(origin, (0,) * (len(origin) - len(steps)) + steps)
        ]

    def read(
        self, source: Buffer | Value, indices: Sequence[Data], mask: Data, rest: Value | None
    ) -> Value:
        buffer = source if isinstance(source, Buffer) else Buffer.viewing(source)
        value = buffer.read(self._places(buffer, indices, mask))
        return value if rest is None else chosen(Value(mask), value, rest)

    def write(
        self, vector: Value, target: Buffer | Value, indices: Sequence[Data], mask: Data
    ) -> Value | None:
        buffer = target if isinstance(target, Buffer) else Buffer.holding(target)
        mask = np.broadcast_to(mask, self.shape)
        kept = vector.moved(lambda x: x[mask]).doubted(self.interpreter.control)
        buffer.write(self._places(buffer, indices, mask)[mask], kept)
        return None if buffer is target else buffer.frozen()

    def _places(self, buffer: Buffer, indices: Sequence[Data], mask: Data) -> Data:
        with self.interpreter.only(mask):
            places = checked_places(self.interpreter, self.op, buffer, indices)
        return np.broadcast_to(places, self.shape)


@means("vector.load", "vector.store")
def load_or_store(interpreter: Interpreter, op: ir.Operation) -> Run:
    memory = _Memory(interpreter, op, (op.results or op.operands)[0].type)
    if len(op.results):
        return lambda buffer, *at: memory.read(buffer, memory.block_at(at), True, None)
    return lambda vector, buffer, *at: memory.write(vector, buffer, memory.block_at(at), True)


@means("vector.maskedload", "vector.maskedstore", "vector.gather", "vector.scatter")
@means("vector.expandload", "vector.compressstore")
def _masked(interpreter: Interpreter, op: ir.Operation) -> Run:
    memory, rank = _Memory(interpreter, op, op.operands[-1].type), op.operands[0].type.rank
    kind = Integers.of(op.operands[1 + rank].type)

    def run(source: Buffer | Value, *operands: Value) -> Value | None:
        origin, (*offsets, flags, vector) = operands[:rank], operands[rank:]
        indices, mask = memory.block_at(origin), flags.data != 0
        if offsets or op.name in ("vector.expandload", "vector.compressstore"):
            indices = [each.number for each in origin]
            indices[-1] += (
                kind.signed(offsets[0].data).astype(int) if offsets else mask.cumsum() - 1
            )
        if op.name.endswith(("load", "gather")):
            return memory.read(source, indices, mask, vector).doubted(doubts_of([*offsets, flags]))
        return memory.write(vector, source, indices, mask)

    return run


def _transfer(interpreter: Interpreter, op: ir.Operation) -> Callable[..., Value | None]:
    """A function of the operands, and then perhaps a mask. What lies past an edge is left out."""
    reads, order = op.name == "vector.transfer_read", op.attributes["permutation_map"].value
    memory = _Memory(interpreter, op, (op.results if reads else op.operands)[0].type)
    axes, rank = plain_loops(order), order.n_dims

    def located(
        shape: Sequence[int], origin: Sequence[Value], flags: Sequence[Value]
    ) -> tuple[list[Data], Data]:
        steps = dict(zip(axes, np.indices(memory.shape, sparse=True)))
        indices = [at.number + steps.get(axis, 0) for axis, at in enumerate(origin)]
        moving = sorted(axis for axis in steps if axis is not None)
        mask = np.ones(memory.shape, bool)
        for axis in moving:
            mask &= indices[axis] < shape[axis]
        for each in flags:  # A mask's axes are in the memory's order.
            mask &= each.data[tuple(steps[axis] for axis in moving) or ...] != 0
        return indices, mask

    if reads:
        return lambda source, *rest: memory.read(
            source, *located(source.shape, rest[:rank], rest[rank + 1 :]), rest[rank]
        )
    return lambda vector, target, *rest: memory.write(
        vector, target, *located(target.shape, rest[:rank], rest[rank:])
    )


means("vector.transfer_read", "vector.transfer_write")(_transfer)


@means("vector.mask")
def _mask(interpreter: Interpreter, op: ir.Operation) -> Run:
    inner = op.regions[0].blocks[0].operations[0].operation
    if not inner.name.startswith("vector.transfer"):
        return compiled_alone(interpreter, op)
    transfer, slots = _transfer(interpreter, inner), [interpreter.slot(v) for v in inner.operands]
    return lambda mask, *_: transfer(*(interpreter.frame[slot] for slot in slots), mask)
