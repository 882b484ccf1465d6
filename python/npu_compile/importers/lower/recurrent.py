"""RNN, GRU and LSTM. One product takes in the whole sequence, and a loop then runs the cell."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce

from torch_mlir import ir

from npu_compile.importers.lower import pointwise
from npu_compile.importers.lower.contractions import Factor, matrix_product
from npu_compile.importers.lower.loops import blank, looped, row, with_row
from npu_compile.importers.lower.moves import expanded, joined, sliced
from npu_compile.importers.lower.pointwise import Lowering
from npu_compile.importers.lower.scalars import Scalar, UnsupportedError, working_type
from npu_compile.importers.lower.tensors import Tensor, elementwise, folded, iota
from npu_compile.importers.network import Kind

# ONNX lists the activations' parameters in order, and each activation takes those that it has.
_PARAMETERS = {
    **dict.fromkeys(("Relu", "Tanh", "Sigmoid", "Softsign", "Softplus"), ()),
    **dict.fromkeys(("LeakyRelu", "Elu"), ("alpha",)),
    "HardSigmoid": ("alpha", "beta"),
}
Activation = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class _Direction:
    """The weights and settings of one direction. The gates lie one after the other in `weights`."""

    weights: Tensor  # They multiply the hidden state.
    bias: Tensor | None  # It is added to that product.
    peepholes: Tensor | None
    activations: Sequence[Activation]
    clip: float | None

    def product(self, hidden: Tensor, gates: range, *starts: Tensor) -> Tensor:
        terms = [*starts, self.part(self.bias, gates)] if self.bias else starts
        start = reduce(partial(elementwise, Scalar.__add__), terms)
        return _dense(hidden, self.part(self.weights, gates, 0), start)

    def part(self, x: Tensor, gates: range | int, axis: int = -1) -> Tensor:
        size = self.weights.shape[1]
        gates = range(gates, gates + 1) if isinstance(gates, int) else gates
        return sliced(x, {axis % x.rank: range(gates.start * size, gates.stop * size)})

    def gate(self, activation: int, x: Tensor) -> Tensor:
        if (limit := self.clip) is not None:
            x = elementwise(lambda x: x.max(-limit).min(limit), x)
        return self.activations[activation](x)


def _rnn_cell(d: _Direction, x: Tensor, hidden: Tensor) -> list[Tensor]:
    return [d.gate(0, d.product(hidden, range(1), x))]


def _gru_cell(
    d: _Direction, x: Tensor, hidden: Tensor, *, linear_before_reset: int = 0
) -> list[Tensor]:
    both = d.gate(0, d.product(hidden, range(2), d.part(x, range(2))))
    update, reset = d.part(both, 0), d.part(both, 1)
    if linear_before_reset:
        new = elementwise(_plus_product, d.part(x, 2), reset, d.product(hidden, range(2, 3)))
    else:
        new = d.product(elementwise(Scalar.__mul__, reset, hidden), range(2, 3), d.part(x, 2))
    new = d.gate(1, new)
    return [elementwise(lambda z, new, old: (-z + 1) * new + z * old, update, new, hidden)]


def _lstm_cell(
    d: _Direction, x: Tensor, hidden: Tensor, cell: Tensor, *, input_forget: int = 0
) -> list[Tensor]:
    """The gates are the input, the output, the forget gate and the new content, in that order."""
    sums = d.product(hidden, range(4), x)

    def gate(number: int, cell: Tensor) -> Tensor:
        sum = d.part(sums, number)
        if d.peepholes:
            sum = elementwise(_plus_product, sum, d.part(d.peepholes, number), cell)
        return d.gate(0, sum)

    admit, new = gate(0, cell), d.gate(1, d.part(sums, 3))
    keep = elementwise(lambda admit: -admit + 1, admit) if input_forget else gate(2, cell)
    cell = elementwise(_plus_product, elementwise(Scalar.__mul__, keep, cell), admit, new)
    return [elementwise(Scalar.__mul__, gate(1, cell), d.activations[2](cell)), cell]


def _plus_product(a: Scalar, b: Scalar, c: Scalar) -> Scalar:
    return a + b * c


def _dense(x: Tensor, weights: Tensor, start: Tensor) -> Tensor:
    return matrix_product(Factor(x), Factor(weights.transposed([1, 0])), start)


def _activations(
    names: Sequence[str], alphas: Sequence[float], betas: Sequence[float]
) -> Iterator[Activation]:
    given = {"alpha": list(alphas), "beta": list(betas)}

    def apply(name: str, attributes: dict[str, float], x: Tensor) -> Tensor:
        result = pointwise.OPERATORS[name](Kind(x.shape, x.dtype), x, **attributes)
        assert isinstance(result, Tensor)
        return result

    for spelling in names:
        name = next((known for known in _PARAMETERS if known.lower() == spelling.lower()), None)
        if name is None:
            raise UnsupportedError(f"it has the activation {spelling}")
        yield partial(apply, name, {p: given[p].pop(0) for p in _PARAMETERS[name] if given[p]})


def _run(
    cell: Callable[..., list[Tensor]],
    inputs: Tensor,
    state: Sequence[Tensor],
    lengths: Tensor | None,
    backwards: bool,
) -> list[Tensor]:
    """Gives every hidden state, and then the last state. Past its length, a sequence gives 0."""
    steps, batch = inputs.shape[:2]
    live = lengths and elementwise(
        lambda time, length: time.compare("lt", length), iota([steps, 1, 1], 0), lengths.along(1, 3)
    )

    def step(time: ir.Value, outputs: Tensor, *old: Tensor) -> list[Tensor]:
        new = cell(row(inputs, time), *old)
        output = new[0]
        if live:
            output = _masked(row(live, time), output)
            new = [elementwise(Scalar.select, row(live, time), *pair) for pair in zip(new, old)]
        return [with_row(outputs, output, time), *new]

    outputs = blank(Kind((steps, batch, state[0].shape[1]), inputs.dtype))
    outputs, *last = looped(steps, [outputs, *state], step, backwards)
    if live:
        last = [_masked(sliced(live, {0: range(1)}).reshaped([batch, 1]), x) for x in last]
    return [outputs, *last]


def _masked(live: Tensor, x: Tensor) -> Tensor:
    return elementwise(lambda live, x: live.select(x, 0), live, x)


def _layer(cell: Callable[..., list[Tensor]], states: int, *defaults: str) -> Lowering:
    def lower(
        _: Kind,
        x: Tensor,
        w: Tensor,
        r: Tensor,
        biases: Tensor | None = None,
        lengths: Tensor | None = None,
        first_hidden: Tensor | None = None,
        first_cell: Tensor | None = None,
        peepholes: Tensor | None = None,
        *,
        direction: str = "forward",
        activations: Sequence[str] = (),
        activation_alpha: Sequence[float] = (),
        activation_beta: Sequence[float] = (),
        clip: float | None = None,
        layout: int = 0,
        hidden_size: int = 0,  # The weights' shapes give it too.
        output_sequence: int = 0,  # Old opsets said with it whether the first result is wanted.
        **options: int,
    ) -> tuple[Tensor, ...]:
        wide, (directions, width, size) = working_type(x.dtype), r.shape
        swap = [1, 0, 2] if layout else [0, 1, 2]
        steps, batch, features = (x := x.transposed(swap)).shape
        rows = x.to(wide).reshaped([steps * batch, features])
        zero = Tensor.constant(0, wide)
        biases = biases or expanded(zero, [directions, 2 * width])
        firsts = [s.transposed(swap) if s else None for s in (first_hidden, first_cell)[:states]]
        functions = _activations(
            activations or defaults * directions, activation_alpha, activation_beta
        )

        def one_way(number: int) -> list[Tensor]:
            def own(x: Tensor) -> Tensor:
                return sliced(x, {0: range(number, number + 1)}).reshaped(x.shape[1:]).to(wide)

            before, after = (sliced(own(biases), {0: range(n, n + width)}) for n in (0, width))
            inside = after if options.get("linear_before_reset") else None
            if not inside:  # Both biases can be added once, outside the loop.
                before = folded(lambda a, b: a + b, before, after)
            chosen = [next(functions) for _ in defaults]
            d = _Direction(own(r), inside, peepholes and own(peepholes), chosen, clip)
            inputs = _dense(rows, own(w), before).reshaped([steps, batch, width])
            state = [own(s) if s else expanded(zero, [batch, size]) for s in firsts]
            backwards = number == 1 or direction == "reverse"
            return _run(partial(cell, d, **options), inputs, state, lengths, backwards)

        outputs, *lasts = zip(*map(one_way, range(directions)))
        every = joined([y.reshaped([steps, 1, batch, size]) for y in outputs], 1)
        results = [every.transposed([2, 0, 1, 3]) if layout else every]
        for parts in lasts:
            results.append(
                joined([y.reshaped([1, batch, size]) for y in parts], 0).transposed(swap)
            )
        return tuple(y.to(x.dtype) for y in results)

    return lower


OPERATORS: dict[str, Lowering] = {
    "RNN": _layer(_rnn_cell, 1, "Tanh"),
    "GRU": _layer(_gru_cell, 1, "Sigmoid", "Tanh"),
    "LSTM": _layer(_lstm_cell, 2, "Sigmoid", "Tanh", "Tanh"),
}
