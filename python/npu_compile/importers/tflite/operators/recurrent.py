"""LSTM and SVDF. Each returns its result, and then the new values of its variable operands."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

import numpy as np
from torch_mlir import ir
from torch_mlir.dialects import arith, scf, tensor

from npu_compile.importers.lower.contractions import Factor
from npu_compile.importers.lower.moves import joined, sliced
from npu_compile.importers.lower.rescale import Ratio, rescaled, saturated
from npu_compile.importers.lower.scalars import Scalar, UnsupportedError, element_type
from npu_compile.importers.lower.tables import each
from npu_compile.importers.lower.tensors import Body, Tensor, elementwise
from npu_compile.importers.network import is_float
from npu_compile.importers.tflite.model import Operator
from npu_compile.importers.tflite.operators.contractions import Product, ratios
from npu_compile.importers.tflite.operators.lookups import box_at, with_box_at
from npu_compile.importers.tflite.operators.moves import picked
from npu_compile.importers.tflite.operators.rescale import activated, stored_as
from npu_compile.importers.tflite.operators.sigmoids import Sigmoids, logistic
from npu_compile.importers.tflite.operators.values import I16, I32, Lowering, Value
from npu_compile.importers.tflite.operators.windows import plainly

_TANH, _SIGN_BIT = 4, 5  # These are fused activations.
_GATE_POWER = -12  # The argument of a quantised gate has the scale 2**-12.

# By their places among an LSTM's operands, these are the parts that Micro lacks too.
_EXTRAS = {"peepholes": range(9, 12), "a projection": range(16, 18), "layer norms": range(20, 24)}


@dataclass(frozen=True)
class _Cell:
    """The scalar arithmetic of an LSTM, on floats or on integers."""

    add: Body
    gate: Body  # It squashes the argument of the input, the forget and the output gate.
    candidate: Body
    update: Body  # It takes the input gate, the forget gate, the candidate and the cell.
    squash: Body
    output: Body  # It takes the squashed cell and the output gate.

    @staticmethod
    def on_floats(clip: float) -> "_Cell":
        def update(take: Scalar, keep: Scalar, candidate: Scalar, cell: Scalar) -> Scalar:
            cell = keep * cell + take * candidate
            return cell.min(clip).max(-clip) if clip > 0 else cell

        def tanh(x: Scalar) -> Scalar:
            return x.math("tanh")

        return _Cell(Scalar.__add__, logistic, tanh, update, tanh, Scalar.__mul__)

    @staticmethod
    def on_integers(clip: float, hidden: Value, cells: Value) -> "_Cell":
        """The gates and the squashed cell have the scale 2**-15."""
        scale, gates = cells.scale, Sigmoids.for_power(_GATE_POWER)
        limit = int(min(clip / scale, 32767))

        def add(a: Scalar, b: Scalar) -> Scalar:
            return saturated(a.to(I32) + b, I16)

        def product(a: Scalar, b: Scalar, ratio: float) -> Scalar:
            return Ratio.of(ratio).apply(a.to(I32) * b)

        def update(take: Scalar, keep: Scalar, candidate: Scalar, cell: Scalar) -> Scalar:
            terms = product(keep, cell, 2**-15), product(take, candidate, 2**-30 / scale)
            cell = add(*(saturated(term, I16) for term in terms))
            return cell.min(limit).max(-limit) if clip > 0 else cell

        def output(cell: Scalar, gate: Scalar) -> Scalar:
            return stored_as(product(cell, gate, 2**-30 / hidden.scale), hidden.operand)

        squash = Sigmoids.for_power(round(math.log2(scale))).tanh
        return _Cell(add, gates.logistic, gates.tanh, update, squash, output)

    def step(self, given: Tensor, recurrent: Tensor, cells: Tensor) -> tuple[Tensor, Tensor]:
        """The new hidden state and cells, from the two halves of the gates' arguments."""
        sums, units = elementwise(self.add, given, recurrent), cells.shape[-1]
        take, keep, candidate, show = (
            elementwise(body, sliced(sums, {1: range(n * units, (n + 1) * units)}))
            for n, body in enumerate((self.gate, self.gate, self.candidate, self.gate))
        )
        cells = elementwise(self.update, take, keep, candidate, cells)
        return elementwise(self.output, elementwise(self.squash, cells), show), cells


def _gates(op: Operator, x: Value, weights: Sequence[Value], biases: Sequence[Value]) -> Tensor:
    """All four gates as one dense layer. It gives [row, gate * unit]."""
    parts = [Product.of(op, x, w, bias) for w, bias in zip_longest(weights, biases)]
    if len({part.w.zero for part in parts}) > 1:
        raise UnsupportedError("the zero points of its weights differ")
    stacked = Factor(joined([part.w.tensor for part in parts], 0), parts[0].w.zero)
    sums = replace(parts[0], w=stacked, bias=joined(biases, 0) if biases else None).dense()
    if not is_float(x.dtype):
        factors = [ratios(x, w, 2.0**_GATE_POWER) for w in weights]
        sums = rescaled(
            sums, np.ravel([np.broadcast_to(f, weights[0].shape[0]) for f in factors]), I16
        )
    return sums.reshaped([sums.shape[0], sums.shape[3]])


def _lstm(op: Operator, x: Value, *given: Any) -> Sequence[Tensor]:
    operands: list[Any] = [x, *given, *[None] * 4]
    for what, places in _EXTRAS.items():
        if any(operands[n] for n in places):
            raise UnsupportedError(f"it has {what}")
    if not operands[1]:
        raise UnsupportedError("it has no input gate")
    if op.options["FusedActivationFunction"] != _TANH or op.options["DiagonalRecurrentTensors"]:
        raise UnsupportedError("its activation must be TANH, and its recurrent weights full")
    time, clip = int(not op.options["TimeMajor"]), op.options["CellClip"]
    hidden, cells = operands[18:20]
    cell = _Cell.on_floats(clip) if is_float(x.dtype) else _Cell.on_integers(clip, hidden, cells)
    batch, units = x.shape[1 - time], operands[1].shape[0]
    # What the inputs add to the gates is one product for all steps.
    inputs = _gates(op, x, operands[1:5], operands[12:16]).reshaped([*x.shape[:2], 4 * units])

    def step(given: Tensor, state: Sequence[Tensor]) -> Sequence[Tensor]:
        recurrent = _gates(op, Value.declared(state[0], hidden.operand), operands[5:9], [])
        return cell.step(given, recurrent, state[1])

    first = [_for_batch(state, batch, units) for state in (hidden, cells)]
    return _scanned(inputs, time, first, step)


def _for_batch(state: Value, batch: int, size: int) -> Tensor:
    """A variable does not follow --shape, so its cleared value is repeated for a larger batch."""
    if state.is_constant:
        return Tensor.constant(np.resize(state.array, (batch, size)))
    return state.reshaped([batch, size])


def _scanned(
    inputs: Tensor,
    time: int,
    first: Sequence[Tensor],
    step: Callable[[Tensor, Sequence[Tensor]], Sequence[Tensor]],
) -> Sequence[Tensor]:
    """Loops over an axis. It gives the first part of every state, and then the last state."""
    steps, (batch, units) = inputs.shape[time], first[0].shape

    def sequence(length: int, width: int) -> list[int]:
        return [batch, length, width] if time else [length, batch, width]

    if steps == 1:
        state = step(inputs.reshaped([batch, inputs.shape[2]]), first)
        return [state[0].reshaped(sequence(1, units)), *state]
    zero, one, end = (arith.constant(ir.IndexType.get(), n) for n in (0, 1, steps))
    dtypes = [first[0].dtype, *(x.dtype for x in first)]
    empty = tensor.empty(sequence(steps, units), element_type(dtypes[0]))
    loop = scf.ForOp(zero, end, one, [empty, *(x.stored() for x in first)])
    with ir.InsertionPoint(loop.body):
        results, *state = map(Tensor.of, loop.inner_iter_args, dtypes)
        place = [loop.induction_variable if axis == time else zero for axis in range(3)]
        given = box_at(inputs, place, sequence(1, inputs.shape[2]))
        state = step(given.reshaped([batch, inputs.shape[2]]), state)
        results = with_box_at(results, place, state[0].reshaped(sequence(1, units)))
        scf.YieldOp([x.stored() for x in (results, *state)])
    return list(map(Tensor.of, loop.results, dtypes))


def _svdf(
    op: Operator, x: Value, features: Value, weights: Value, bias: Value | None, state: Value
) -> Sequence[Tensor]:
    """Each filter remembers its latest results. A unit weighs the memories of `rank` filters."""
    batch, (filters, length), rank = x.shape[0], weights.shape, op.options["Rank"]
    latest = Product.of(op, x, features, None).dense().reshaped([batch, filters, 1])
    if x.is_quantised:  # Micro adds the zero point after it saturates, so that may wrap.
        latest = rescaled(latest, x.scale * features.scale / state.scale, state.dtype)
        latest = each(lambda n: n + state.zero, latest) if state.zero else latest
    before = _for_batch(state, batch, filters * length).reshaped([batch, filters, length])
    memory = joined([picked(before, 2, range(1, length)), latest], 2)
    units, terms = filters // rank, rank * length
    product = Product.of(op, Value.declared(memory, state.operand), weights, bias)
    product = replace(product, dtype=I32) if x.is_quantised else product
    reads = [
        plainly(memory.reshaped([batch, units, terms]), 0, 1, 2),
        plainly(product.w.tensor.reshaped([units, terms]), 1, 2),
    ]
    sums = product.summed(product.biases([batch, units]), reads, 1)
    if x.is_quantised:  # Micro leaves out the activation.
        ratio = state.scale * weights.scale / op.output.scale
        results = rescaled(sums, ratio, op.output.dtype, op.output.zero)
    elif op.options["FusedActivationFunction"] == _TANH:
        results = each(lambda x: x.math("tanh"), sums)
    elif op.options["FusedActivationFunction"] == _SIGN_BIT:
        results = each(lambda x: x.compare("lt", 0).to(x.dtype), sums)
    else:
        results = activated(sums, op)
    return results, memory.reshaped([batch, filters * length])


OPERATORS: dict[str, Lowering] = {"UNIDIRECTIONAL_SEQUENCE_LSTM": _lstm, "SVDF": _svdf}
