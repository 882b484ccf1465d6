"""What the cases are made of."""

from dataclasses import dataclass, field

import numpy as np

from tflite_writer import Operator, Tensor, constant, serialise

IMAGE = (1, 7, 6, 4)
SAME, VALID = 0, 1
NONE, RELU, RELU_N1_TO_1, RELU6, TANH, SIGN_BIT = range(6)
REALS = ("float32", "int8", "int16")


@dataclass
class Case:
    """Its inputs are the tensors that nothing makes, and its outputs those that nothing uses."""

    operators: list
    domains: dict = field(
        default_factory=dict
    )  # By name, a function makes an input's values valid.
    more_graphs: tuple = ()
    twin: "Case | None" = None  # Micro runs this one in its place.
    is_defined: bool = True  # Without it, Micro's result depends on memory that nothing wrote.

    @property
    def inputs(self):
        made = [t for op in self.operators for t in op.outputs]
        used = dict.fromkeys(t for op in self.operators for t in op.inputs if t)
        return [t for t in used if t not in made and t.data is None and not t.is_variable]

    @property
    def outputs(self):
        used = [t for op in self.operators for t in op.inputs]
        return [t for op in self.operators for t in op.outputs if t not in used]

    @property
    def kinds(self):
        return {op.kind for op in self.operators}

    def flatbuffer(self):
        return serialise(self.inputs, self.operators, self.outputs, self.more_graphs)

    def sample(self, rng, spread=1):
        arrays = [self.domains.get(t.name, np.asarray)(_drawn(t, rng, spread)) for t in self.inputs]
        return [np.asarray(x).astype(t.dtype) for x, t in zip(arrays, self.inputs)]


def _drawn(tensor, rng, spread):
    shape = tuple(np.abs(tensor.shape).astype(int))
    if tensor.dtype == "float32":  # Some of these are ties, and some are out of an integer's range.
        return rng.integers(-600, 600, shape) / 64 * spread
    if tensor.dtype == "bool":
        return rng.random(shape) < 0.8
    limits = np.iinfo(tensor.dtype)
    low, high = max(limits.min, -(2**15)), min(limits.max, 2**15)
    offsets = rng.integers(low, high, shape, endpoint=True) - tensor.zero_point
    return np.round(offsets * spread).astype(np.int64) + tensor.zero_point


def one(kind, inputs, outputs, options="", domains=None, **fields):
    outputs = outputs if isinstance(outputs, list) else [outputs]
    operator = Operator(kind, inputs, outputs, options and f"{options}Options", fields)
    return Case([operator], domains or {})


def chained(*cases):
    return Case([op for case in cases for op in case.operators])


def ints(*values, dtype=np.int32):
    return constant("parameter", np.array(values, dtype))


def number(value, dtype=np.int32):
    return constant("parameter", np.array(value, dtype))


def like(model, shape, name="y"):
    return Tensor(name, tuple(shape), model.dtype, model.scale, model.zero_point)


class Maker:
    """Makes tensors with random scales, zero points and weights."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def tensor(self, dtype, shape=IMAGE, name="x", reach=6):
        """A quantised one covers about as much as -reach to reach."""
        if dtype not in ("int8", "uint8", "int16"):
            return Tensor(name, tuple(shape), dtype)
        steps = 2**15 if dtype == "int16" else 2**7
        zero = 0 if dtype == "int16" else int(self.rng.integers(-60, 60)) + 128 * (dtype == "uint8")
        return Tensor(name, tuple(shape), dtype, self.rng.uniform(0.5, 1.5) * reach / steps, zero)

    def result(self, dtype, shape=IMAGE, reach=9):
        return self.tensor(dtype, shape, "y", reach)

    def weights(self, x, shape, dtype="int8", axis=None):
        """With an axis, each of its indices has a scale."""
        if x.dtype == "float32":
            return constant("weights", np.float32(self.rng.standard_normal(shape) / 4))
        top = 8 if dtype == "int4" else np.iinfo(dtype).max + 1
        scale = np.float32(self.rng.uniform(0.2, 0.6, 1 if axis is None else shape[axis]) / top)
        values = self.rng.integers(1 - top, top, shape).astype("int8" if dtype == "int4" else dtype)
        if dtype == "int4":
            halves = np.resize(values.view(np.uint8) & 15, (-(-values.size // 2), 2))
            values = halves[:, 0] | halves[:, 1] << 4
        return Tensor("weights", shape, dtype, scale, 0, axis or 0, values)

    def bias(self, x, weights, count, dtype="int32"):
        if dtype is None:
            return None
        if x.dtype == "float32":
            return constant("bias", np.float32(self.rng.standard_normal(count)))
        values = self.rng.integers(-2000, 2000, count).astype(dtype)
        return constant("bias", values, weights.scale * np.float32(x.scale))
