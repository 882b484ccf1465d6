"""Random inputs that are as wild as they can be while the source stays defined."""

from collections.abc import Iterator, Sequence
from enum import Enum

import numpy as np

from npu_compile.dialects.elements import Array
from npu_compile.lowering.signature import Port
from npu_compile.reference.host import Expected, Reference
from npu_compile.reference.interpreter import UndefinedError

MOST_STEPS = 100_000  # A data-dependent loop may take so many, while tamer inputs remain.
MOST_TAMED_ALONE = 8


class Draw(Enum):
    """From wild to tame. Each is the cure for something: divisors, shifts, indices, bounds."""

    ANY = "over the whole range"
    NOT_ZERO = "without 0 and -1"
    BELOW_WIDTH = "small and not negative"
    TINY = "small and positive"
    ONE = "as all ones"
    ZERO = "as all zeros"


def draw_inputs(
    reference: Reference, seed: int, most_steps: int | None = None
) -> tuple[list[Array], Expected, list[str]]:
    """The inputs, what the host makes of them, and a note on each argument that was tamed.

    If no draw ends within MOST_STEPS, the loops may be long whatever the data. Then inputs that are
    all ones get `most_steps`.
    """
    ports = reference.signature.arguments
    best, failure = None, None
    for draws in _attempts(len(ports)):
        rng = np.random.default_rng(seed % 2**64)
        inputs = [_draw(rng, port, draw) for port, draw in zip(ports, draws, strict=True)]
        try:
            expected = reference.evaluate(inputs, MOST_STEPS)
        except UndefinedError as error:
            failure = failure or error
            continue
        if best is None or _undefined(expected) < _undefined(best[1]):
            best = inputs, expected, _notes(draws)
        if expected.cause is None or expected.cause.unwritten:
            break
    if best is not None:
        return best
    draws = [Draw.ONE] * len(ports)
    inputs = [_draw(rng, port, Draw.ONE) for port in ports]
    try:
        return inputs, reference.evaluate(inputs, most_steps), _notes(draws)
    except UndefinedError as error:
        raise failure or error from None


def _attempts(count: int) -> Iterator[list[Draw]]:
    yield [Draw.ANY] * count
    for draw in list(Draw)[1:] if count else []:
        for tamed in reversed(range(count)) if 1 < count <= MOST_TAMED_ALONE else []:
            yield [draw if number == tamed else Draw.ANY for number in range(count)]
        yield [draw] * count


def _draw(rng: np.random.Generator, port: Port, draw: Draw) -> Array:
    element = port.element
    if draw in (Draw.ONE, Draw.ZERO):
        return np.full(port.shape, draw == Draw.ONE).astype(element.dtype)
    values = _integers(rng, port, draw) if element.is_integer else _floats(rng, port, draw)
    return values.astype(element.dtype).reshape(port.shape)


def _floats(rng: np.random.Generator, port: Port, draw: Draw) -> Array:
    if draw == Draw.TINY:
        return rng.uniform(0.25, 1, port.count)
    values = rng.standard_normal(port.count)
    if port.element.dtype.kind == "c":
        return values + 1j * rng.standard_normal(port.count)
    return np.abs(values) if draw == Draw.BELOW_WIDTH else values


def _integers(rng: np.random.Generator, port: Port, draw: Draw) -> Array:
    least, most = port.element.range
    if draw == Draw.TINY:
        return rng.integers(min(1, most), min(3, most), port.count, endpoint=True)
    if draw == Draw.BELOW_WIDTH or port.element.name == "index":  # Its width is the target's.
        return rng.integers(0, min(port.element.bits - 1, most), port.count, endpoint=True)
    values = rng.integers(least, most, port.count, np.int64 if least else np.uint64, endpoint=True)
    corners = [value for value in (0, 1, -1, least, most) if least <= value <= most]
    if port.count > 2 * len(corners):
        values[rng.choice(port.count, len(corners), replace=False)] = corners
    if draw == Draw.NOT_ZERO:
        values[(values == 0) | (values == -1)] = min(1, most)
    return values


def _undefined(expected: Expected) -> int:
    return sum(int(mask.sum()) for mask in expected.undefined)


def _notes(draws: Sequence[Draw]) -> list[str]:
    tamed = [str(number) for number, draw in enumerate(draws) if draw != Draw.ANY]
    if not tamed:
        return []
    which = f"argument {tamed[0]} was" if len(tamed) == 1 else "all arguments were"
    return [f"{which} drawn {draws[int(tamed[0])].value}, so that the source is defined"]
