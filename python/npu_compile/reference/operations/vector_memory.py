"""The vector operations that read or write a buffer or a tensor."""

from collections.abc import Callable, Sequence

import numpy as np
from torch_mlir import ir

from npu_compile.dialects.base import source_location
from npu_compile.reference.buffers import Buffer
from npu_compile.reference.interpreter import Cause, Interpreter, Run
from npu_compile.reference.operations.indices import checked, signed
from npu_compile.reference.operations.maps import plain_loops
from npu_compile.reference.operations.table import means
from npu_compile.reference.operations.tensors import with_part
from npu_compile.reference.operations.vector_reductions import reduction
from npu_compile.reference.values import Data, Integers, Value, chosen, doubts_of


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
        self, source: Buffer | Value, indices: Sequence[Data], mask: Data, rest: Value
    ) -> Value:
        buffer = source if isinstance(source, Buffer) else Buffer.viewing(source)
        mask = np.broadcast_to(mask, self.shape)
        others = rest.moved(lambda x: np.broadcast_to(x, self.shape))
        return with_part(others, mask, buffer.read(self._places(buffer, indices, mask)))

    def write(
        self, vector: Value, target: Buffer | Value, indices: Sequence[Data], mask: Data
    ) -> Value | None:
        buffer = target if isinstance(target, Buffer) else Buffer.holding(target)
        mask = np.broadcast_to(mask, self.shape)
        kept = vector.moved(lambda x: x[mask]).doubted(self.interpreter.control)
        buffer.write(self._places(buffer, indices, mask), kept)
        return None if buffer is target else buffer.frozen()

    def _places(self, buffer: Buffer, indices: Sequence[Data], mask: Data) -> Data:
        wanted = [np.broadcast_to(at, self.shape)[mask] for at in indices]
        places = buffer.places(checked(self.interpreter, self.op, buffer.shape, wanted))
        return np.broadcast_to(places, int(mask.sum()))


@means("vector.load", "vector.store")
def load_or_store(interpreter: Interpreter, op: ir.Operation) -> Run:
    memory = _Memory(interpreter, op, (op.results or op.operands)[0].type)
    if not len(op.results):
        return lambda vector, buffer, *at: memory.write(vector, buffer, memory.block_at(at), True)
    cause = Cause("a load past the end of an axis", source_location(op.location))

    def load(buffer: Buffer, *origin: Value) -> Value:
        indices, inside = memory.block_at(origin), np.ones(memory.shape, bool)
        for at, size in zip(indices, buffer.shape, strict=True):
            inside &= at < size
        value = memory.read(buffer, indices, inside, Value(np.zeros((), buffer.data.dtype)))
        return value.doubted(doubts_of(origin) | interpreter.undefined(~inside, cause))

    return load


def _beyond(shape: Sequence[int], origin: Sequence[int], steps: Data) -> list[Data]:
    """Steps past a row's end go on in the next rows, as upstream's vectoriser assumes."""
    indices = list[Data](origin)
    for axis in reversed(range(1, len(shape))):
        steps, indices[axis] = np.divmod(indices[axis] + steps, shape[axis])
    indices[0] += steps
    return indices


@means("vector.maskedload", "vector.maskedstore", "vector.gather", "vector.scatter")
@means("vector.expandload", "vector.compressstore")
def _masked(interpreter: Interpreter, op: ir.Operation) -> Run:
    memory, rank = _Memory(interpreter, op, op.operands[-1].type), op.operands[0].type.rank
    kind = Integers.of(op.operands[1 + rank].type)

    def run(source: Buffer | Value, *operands: Value) -> Value | None:
        origin, (*offsets, flags, vector) = operands[:rank], operands[rank:]
        indices, mask = memory.block_at(origin), flags.data != 0
        if offsets or op.name in ("vector.expandload", "vector.compressstore"):
            steps = kind.signed(offsets[0].data).astype(int) if offsets else mask.cumsum() - 1
            indices = _beyond(source.shape, signed(origin), steps)
        if op.name.endswith(("load", "gather")):
            return memory.read(source, indices, mask, vector).doubted(doubts_of(operands[:-1]))
        return memory.write(vector.doubted(doubts_of(operands[:-1])), source, indices, mask)

    return run


@means("vector.transfer_read", "vector.transfer_write")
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


@means("vector.mask")
def _mask(interpreter: Interpreter, op: ir.Operation) -> Run:
    *masked, end = (each.operation for each in op.regions[0].blocks[0].operations)
    inner = (*masked, end)[0]
    slots = [interpreter.slot(value) for value in inner.operands]

    def given() -> list[Value]:
        return [interpreter.frame[slot] for slot in slots]

    if not masked:
        return lambda mask, *rest: chosen(mask, *given(), *rest) if rest else given()
    if inner.name.startswith("vector.transfer"):
        transfer = _transfer(interpreter, inner)
        return lambda mask, *_: transfer(*given(), mask)
    if inner.name != "vector.gather":
        return reduction(interpreter, op)
    gather = _masked(interpreter, inner)

    def run(mask: Value, *rest: Value) -> Value:
        *where, flags, others = given()
        both = Value(mask.data & flags.data, mask.doubts | flags.doubts)
        return chosen(mask, gather(*where, both, others), (*rest, others)[0])

    return run
