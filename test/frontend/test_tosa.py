"""TOSA against NumPy, also on infinities, NaNs and signed zeros, and where MLIR would fold."""

import itertools

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from helpers.reading import evaluated

F, I8, I32 = np.float32, np.int8, np.int32
BIG, INF, NAN = np.finfo(F).max, np.inf, np.nan
SPECIAL = F([0, -0.0, INF, -INF, NAN, 1, -1, 2.5, -3.5, BIG, -BIG, 1e-40])
PAIRS = F(list(itertools.product(SPECIAL, repeat=2)))
WORDS = I32([0, 1, -1, 2, 7, -7, 300, -(2**31) + 1, 2**31 - 1])
RNG = np.random.default_rng(0)
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


class Program:
    """Collects operations, each with the array that it must give."""

    def __init__(self):
        self.lines, self.inputs, self.wanted, self.types = [], {}, {}, {}

    def _value(self, kind):
        self.types[name := f"%v{len(self.types)}"] = kind
        return name

    def argument(self, array):
        self.inputs[name := self._value(type_of(array))] = array
        return name

    def constant(self, array):
        name, kind = self._value(type_of(array)), type_of(array)
        values = f'dense<"0x{array.tobytes().hex()}"> : {kind}'
        self.lines.append(f'{name} = "tosa.const"() {{values = {values}}} : () -> {kind}')
        return name

    def shape(self, *sizes):
        name = self._value(kind := f"!tosa.shape<{len(sizes)}>")
        values = f"dense<{list(sizes)}> : tensor<{len(sizes)}xindex>"
        self.lines.append(f"{name} = tosa.const_shape {{values = {values}}} : () -> {kind}")
        return name

    def op(self, name, operands, wanted, attributes="", close=False):
        """An operand that is an array becomes a constant."""
        operands = [x if isinstance(x, str) else self.constant(x) for x in operands]
        result = self._value(type_of(wanted))
        kinds = f"({', '.join(self.types[x] for x in operands)}) -> {self.types[result]}"
        line = f"{result} = tosa.{name} {', '.join(operands)} {{{attributes}}} : {kinds}"
        self.lines.append(line)
        self.wanted[result] = wanted, close, line
        return result

    def check(self, folder, dynamic=False):
        """With `dynamic`, an unused argument makes the front end propagate shapes first."""
        arguments = [f"{name}: {self.types[name]}" for name in self.inputs]
        arguments += ["%unused: tensor<?xf32>"] * dynamic
        kinds = ", ".join(self.types[name] for name in self.wanted)
        head = f"func.func @f({', '.join(arguments)}) -> ({kinds}) {{"
        text = "\n".join([head, *self.lines, f"return {', '.join(self.wanted)} : {kinds} }}"])
        results = evaluated(folder, text, *self.inputs.values(), *[F([0])] * dynamic)
        wrong = []
        for got, (wanted, close, line) in zip(results, self.wanted.values(), strict=True):
            same = np.isclose(got, wanted, 1e-5 * close, 1e-6 * close, equal_nan=True)
            if wanted.dtype == F and not close:
                same &= np.isnan(got) | (np.signbit(got) == np.signbit(wanted))
            if not same.all():
                wrong.append(f"{line}: {got[~same][:4]}, not {wanted[~same][:4]}")
        assert not wrong, "\n".join(wrong)


def type_of(array):
    element = {"b": "i1", "f": f"f{8 * array.itemsize}"}.get(array.dtype.kind)
    return f"tensor<{'x'.join([*map(str, array.shape), element or f'i{8 * array.itemsize}'])}>"


def largest(a, b, ignore=False):
    """NumPy does not say which zero is larger."""
    found = (np.fmax if ignore else np.maximum)(a, b)
    return np.where((a == 0) & (b == 0), np.where(np.signbit(a), b, a), found)


def smallest(a, b, ignore=False):
    return -largest(-a, -b, ignore)


def ints(*shape):
    return RNG.integers(-128, 128, shape).astype(I8)


def windows(x, size, pad, value, stride=1, dilation=1):
    """An NHWC image as N x H x W x C x size x size."""
    x = np.pad(x, [(0, 0), pad[:2], pad[2:], (0, 0)], constant_values=value)
    reach = (size - 1) * dilation + 1
    found = sliding_window_view(x, (reach, reach), (1, 2))
    return found[:, ::stride, ::stride, :, ::dilation, ::dilation]


def array(*numbers):
    return f"array<i64: {', '.join(map(str, numbers))}>"


@pytest.mark.parametrize("dynamic", [False, True])
def test_float_arithmetic_with_arguments_and_constants(tmp_path, dynamic):
    p, (a, b) = Program(), PAIRS.T.copy()
    x, y, s = p.argument(a), p.argument(b), p.argument(SPECIAL)
    for name, meaning in {
        "add": np.add, "sub": np.subtract, "mul": np.multiply, "maximum": largest,
        "minimum": smallest, "equal": np.equal, "greater": np.greater,
        "greater_equal": np.greater_equal,
    }.items():  # fmt: skip
        shift = [I8([0])] * (name == "mul")
        p.op(name, [x, y, *shift], meaning(a, b))
        p.op(name, [x, x, *shift], meaning(a, a))
        p.op(name, [a, b, *shift], meaning(a, b))
        for value in F([0, -0.0, 1, NAN]) if name in ("add", "sub", "mul", "equal") else ():
            same = np.full_like(SPECIAL, value)
            p.op(name, [s, same, *shift], meaning(SPECIAL, same))
            p.op(name, [same, s, *shift], meaning(same, SPECIAL))
            p.op(name, [same, same, *shift], meaning(same, same))
    p.op("maximum", [x, y], largest(a, b, True), "nan_mode = IGNORE")
    p.op("minimum", [x, y], smallest(a, b, True), "nan_mode = IGNORE")
    p.check(tmp_path, dynamic)


def test_float_functions_and_chains_of_them(tmp_path):
    p, a, zero = Program(), SPECIAL, F([0])
    x = p.argument(a)
    for name, meaning in {"abs": np.abs, "ceil": np.ceil, "floor": np.floor}.items():
        p.op(name, [x], meaning(a))
    p.op("reciprocal", [p.op("reciprocal", [x], 1 / a)], 1 / (1 / a))
    p.op("negate", [p.op("negate", [x, zero, zero], -a), zero, zero], a)
    p.op("exp", [p.op("log", [x], np.log(a), close=True)], np.exp(np.log(a)), close=True)
    p.op("log", [p.op("exp", [x], np.exp(a), close=True)], np.log(np.exp(a)), close=True)
    p.op("sigmoid", [x], 1 / (1 + np.exp(-a)), close=True)
    p.op("tanh", [x], np.tanh(a), close=True)
    p.op("rsqrt", [x], 1 / np.sqrt(a), close=True)
    p.op("pow", [p.argument(abs(a)), np.full_like(a, 0.5)], abs(a) ** F(0.5), close=True)
    p.op("cast", [p.op("cast", [x], a.astype(np.float16))], a.astype(np.float16).astype(F))

    def clamp(value, given, low, high, mode="PROPAGATE"):
        bounds = [f"0x{F(bound).view(np.uint32):08X} : f32" for bound in (low, high)]
        wanted = smallest(largest(given, F(low), mode == "IGNORE"), F(high))
        attributes = f"min_val = {bounds[0]}, max_val = {bounds[1]}, nan_mode = {mode}"
        return p.op("clamp", [value], wanted, attributes), wanted

    for first, second in itertools.product(["PROPAGATE", "IGNORE"], repeat=2):
        clamp(*clamp(x, a, -2, 2, first), 1, 3, second)
        clamp(*clamp(x, a, -INF, INF, first), -BIG, BIG, second)
    clamp(*clamp(x, a, -2, -1), 1, 3)
    condition = p.op("greater_equal", [x, np.ones_like(a)], a >= 1)
    p.op("select", [condition, x, np.ones_like(a)], np.where(a >= 1, a, F(1)))
    p.check(tmp_path)


def test_casts_round_and_saturate_alike_for_arguments_and_constants(tmp_path):
    p = Program()
    for given in (F([0, 0.5, 1.5, -2.5, 2.7, 300, -300, 3e9, -3e9, INF, -INF]), WORDS):
        for kind in (I8, np.int16, I32, F) + (bool,) * (given.dtype == I32):
            wanted = given
            if given.dtype == F and kind != F:
                limits = np.iinfo(kind)
                wanted = np.rint(given.astype(float)).clip(limits.min, limits.max)
            wanted = wanted.astype(kind)
            there = p.op("cast", [p.argument(given)], wanted)
            if kind != F:
                p.op("cast", [there], wanted.astype(given.dtype))
            for value, result in zip(given, wanted):
                p.op("cast", [np.full(2, value)], np.full(2, result))
    p.check(tmp_path)


def test_integer_arithmetic_with_arguments_and_constants(tmp_path):
    p, a = Program(), I32([0, 1, -1, 2, 7, -7, 300, -30001])
    x = p.argument(a)

    def product(a, b, shift):
        return ((a.astype(np.int64) * b + (1 << shift >> 1)) >> shift).astype(I32)

    for value, shift in itertools.product([0, 1, -3, 4], [0, 2]):
        same = np.full_like(a, value)
        for operands, other in (([x, same], a), ([same, x], a), ([same, same], same)):
            p.op("mul", [*operands, I8([shift])], product(other, same, shift))
    for value in (1, -3):
        same = np.full_like(a, value)
        p.op("intdiv", [x, same], np.trunc(a / value).astype(I32))
        p.op("intdiv", [np.full_like(a, -7), same], np.full_like(a, int(-7 / value)))
        p.op("greater", [same, -same], same > -same)
        p.op("greater_equal", [same, -same], same >= -same)
        p.op("sub", [0 * same, x], -a)
    for count in (0, 1, 3):
        same = np.full_like(a, count)
        p.op("arithmetic_right_shift", [x, same], product(a, 1, count), "round = true")
        p.op("logical_right_shift", [x, same], (a.view(np.uint32) >> count).view(I32))
    b = I8([-128, -1, 0, 5, 127])
    y = p.argument(b)
    for before, after in ((0, 0), (-5, 3)):
        once = np.clip(after - (b.astype(int) - before), -128, 127)
        twice = np.clip(before - (once - after), -128, 127)
        negated = p.op("negate", [y, I8([before]), I8([after])], once.astype(I8))
        p.op("negate", [negated, I8([after]), I8([before])], twice.astype(I8))
    p.op("mul", [y, np.full_like(b, -1), I8([0])], -b.astype(I32))
    p.op("mul", [y, np.full_like(b, 1), I8([0])], b.astype(I32))
    p.op("mul", [np.full_like(b, -128), np.full_like(b, 5), I8([0])], np.full(5, -640, I32))
    table = ints(256)
    p.op("table", [y, table], table[b.astype(int) + 128])
    p.check(tmp_path)


def test_rescale(tmp_path):
    p, a = Program(), RNG.integers(-40_000, 40_000, (32, 2)).astype(I32)
    x, scale = p.argument(a), I32([1_518_500_250, 1 << 30])
    for mode, shift in itertools.product(["SINGLE_ROUND", "DOUBLE_ROUND"], ([38, 39], [31, 30])):
        shift = np.array(shift)
        extra = np.where(a >= 0, 1 << 30, -1 << 30) * (shift > 31) * (mode == "DOUBLE_ROUND")
        wanted = ((a.astype(np.int64) * scale + (1 << shift - 1) + extra) >> shift) - 7
        flags = (
            "scale32 = true, per_channel = true, input_unsigned = false, output_unsigned = false"
        )
        operands = [x, scale, I8(shift), I32([0]), I8([-7])]
        p.op("rescale", operands, I8(wanted.clip(-128, 127)), f"rounding_mode = {mode}, {flags}")
    p.op("rescale", operands, I8(wanted.clip(-128, 127)), f'rounding_mode = "{mode}", {flags}')
    p.check(tmp_path)


def test_reductions_start_from_infinity(tmp_path):
    p = Program()
    x, column, (a, b) = p.argument(PAIRS), p.argument(SPECIAL[:, None]), PAIRS.T
    image = p.argument(PAIRS.reshape(1, -1, 2, 1))
    for mode in ("PROPAGATE", "IGNORE"):
        ignore, axis = mode == "IGNORE", f"axis = 1 : i32, nan_mode = {mode}"
        high = largest(a, b, ignore)
        p.op("reduce_max", [x], high[:, None], axis)
        p.op("reduce_min", [x], smallest(a, b, ignore)[:, None], axis)
        p.op("reduce_max", [column], SPECIAL[:, None], axis)
        second = (b > a) | (np.isnan(a) & ~np.isnan(b) if ignore else np.isnan(b) & ~np.isnan(a))
        p.op("argmax", [x], I32(second), axis)
        pool = f"kernel = {array(1, 2)}, stride = {array(1, 1)}, nan_mode = {mode}"
        p.op("max_pool2d", [image], high.reshape(1, -1, 1, 1), f"{pool}, pad = {array(0, 0, 0, 0)}")
        padded = np.stack([a, high], 1).reshape(1, -1, 2, 1)
        p.op("max_pool2d", [image], padded, f"{pool}, pad = {array(0, 0, 1, 0)}")
    p.op("reduce_sum", [x], (0 + a + b)[:, None], "axis = 1 : i32")
    p.op("reduce_product", [x], (a * b)[:, None], "axis = 1 : i32")
    p.check(tmp_path)


@pytest.mark.parametrize(("size", "stride", "dilation"), [(1, 1, 1), (3, 2, 1), (2, 1, 2)])
def test_convolutions_pad_with_the_zero_point(tmp_path, size, stride, dilation):
    p, image, pad = Program(), ints(1, 5, 5, 2), (1, 1, 0, 2)
    x, bias, zeros = p.argument(image), I32(ints(6)), [I8([-5]), I8([3])]
    options = f"acc_type = i32, stride = {array(stride, stride)}"
    dilated = f"{options}, dilation = {array(dilation, dilation)}"
    inner = np.pad(image, [(0, 0), pad[:2], pad[2:], (0, 0)])
    zero_padded = p.op("pad", [x, p.shape(0, 0, *pad, 0, 0), I8([0])], inner)
    for source, value, own in ((x, -5, pad), (zero_padded, 0, (0, 0, 0, 0))):
        taps = windows(image, size, pad, value, stride, dilation).astype(I32) + 5
        attributes = f"{dilated}, pad = {array(*own)}"
        weights = ints(6, size, size, 2)
        wanted = np.einsum("nhwcij,oijc->nhwo", taps, I32(weights) - 3) + bias
        p.op("conv2d", [source, weights, bias, *zeros], wanted, attributes)
        weights = ints(size, size, 2, 3)
        wanted = np.einsum("nhwcij,ijcm->nhwcm", taps, I32(weights) - 3)
        wanted = wanted.reshape(*taps.shape[:3], 6) + bias
        p.op("depthwise_conv2d", [source, weights, bias, *zeros], wanted, attributes)
    weights, side = ints(6, size, size, 2), 4 * stride + size
    wanted = np.zeros((1, side + 1, side, 6), I32) + bias
    for i, j in np.ndindex(size, size):
        part = (I32(image) + 5) @ (I32(weights[:, i, j]) - 3).T
        wanted[:, i : i + 5 * stride : stride, j : j + 5 * stride : stride] += part
    attributes = f"{options}, out_pad = {array(0, 1, 0, 0)}"
    p.op("transpose_conv2d", [x, weights, bias, *zeros], wanted, attributes)
    p.check(tmp_path)


def test_pools_products_and_moves(tmp_path):
    p, image, pad = Program(), ints(1, 4, 4, 2), (1, 0, 0, 1)
    pool = f"kernel = {array(2, 2)}, stride = {array(1, 1)}"
    x, floats = p.argument(image), p.argument(F(image))
    sums = windows(I32(image) + 5, 2, pad, 0).sum((4, 5))
    counts = windows(np.ones_like(image), 2, pad, 0).sum((4, 5))
    means = np.sign(sums) * ((2 * abs(sums) + counts) // (2 * counts))
    attributes = f"{pool}, pad = {array(*pad)}"
    wanted = I8(np.clip(means + 3, -128, 127))
    p.op("avg_pool2d", [x, I8([-5]), I8([3])], wanted, f"{attributes}, acc_type = i32")
    wanted = F(sums / counts - 5)
    p.op("avg_pool2d", [floats, F([0]), F([0])], wanted, f"{attributes}, acc_type = f32", True)
    padded = np.pad(F(image), [(0, 0), pad[:2], pad[2:], (0, 0)])
    source = p.op("pad", [floats, p.shape(0, 0, *pad, 0, 0), F([0])], padded)
    attributes, taps = f"{pool}, pad = {array(0, 0, 0, 0)}", windows(F(image), 2, pad, 0)
    p.op("max_pool2d", [source], taps.max((4, 5)), attributes)
    p.op("avg_pool2d", [source, F([0]), F([0])], taps.mean((4, 5)), f"{attributes}, acc_type = f32")
    one = f"kernel = {array(1, 1)}, stride = {array(1, 1)}, pad = {array(0, 0, 0, 0)}"
    wanted = I8(np.clip(I32(image) + 8, -128, 127))
    p.op("avg_pool2d", [x, I8([-5]), I8([3])], wanted, f"{one}, acc_type = i32")

    a, b = ints(2, 3, 4), ints(2, 4, 2)
    left = p.argument(a)
    p.op("matmul", [left, b, I8([-5]), I8([3])], (I32(a) + 5) @ (I32(b) - 3))
    turned = p.op("transpose", [left], a.transpose(1, 2, 0), "perms = array<i32: 1, 2, 0>")
    p.op("transpose", [turned], a.transpose(2, 1, 0), "perms = array<i32: 1, 0, 2>")
    both = np.concatenate([a, a[:, ::-1]], 1)
    flipped = p.op("reverse", [left], a[:, ::-1], "axis = 1 : i32")
    joined = p.op("concat", [left, flipped], both, "axis = 1 : i32")
    for start, size in ((0, 3), (2, 2), (4, 2)):
        sizes = [p.shape(1, start, 1), p.shape(1, size, 2)]
        p.op("slice", [joined, *sizes], both[1:, start : start + size, 1:3])
    wide = np.pad(a, [(0, 0), (2, 2), (0, 0)], constant_values=9)
    source = p.op("pad", [left, p.shape(0, 0, 2, 2, 0, 0), I8([9])], wide)
    for start, size in ((0, 1), (1, 3), (3, 4), (6, 1)):
        sizes = [p.shape(0, start, 0), p.shape(2, size, 4)]
        p.op("slice", [source, *sizes], wide[:, start : start + size])
    p.op("tile", [left, p.shape(1, 2, 3)], np.tile(a, (1, 2, 3)))
    picks = I32([[2, 0], [1, 1]])
    p.op("gather", [left, p.argument(picks)], np.take_along_axis(a, picks[..., None], 1))
    p.check(tmp_path)


def test_resize(tmp_path):
    p, image = Program(), ints(1, 3, 3, 1)
    x, floats = p.argument(image), p.argument(F(image))
    for n, d, offset, border in ((2, 1, 0, 0), (4, 2, -1, 1), (1, 1, 0, 0), (2, 4, 0, 0)):
        at = np.arange((2 * n - offset + border) // d + 1) * d + offset
        low, high, part = np.clip(at // n, 0, 2), np.clip(at // n + 1, 0, 2), at % n
        blend = (
            np.eye(3, dtype=int)[low] * (n - part)[:, None]
            + np.eye(3, dtype=int)[high] * part[:, None]
        )
        nearest = np.where(2 * part >= n, high, low)
        shapes = [p.shape(n, d, n, d), p.shape(offset, offset), p.shape(border, border)]
        scaled = np.einsum("hi,wj,nijc->nhwc", blend, blend, image.astype(int))
        p.op("resize", [x, *shapes], I32(scaled), "mode = BILINEAR")
        p.op("resize", [floats, *shapes], F(scaled / n**2), 'mode = "BILINEAR"', close=True)
        p.op("resize", [x, *shapes], image[:, nearest][:, :, nearest], "mode = NEAREST_NEIGHBOR")
    p.check(tmp_path)


def test_bits_truths_tables_and_the_rest(tmp_path):
    p, a = Program(), np.append(WORDS, I32(-(2**31))).reshape(2, 5)
    x, b, three = p.argument(a), a[::-1].copy(), np.full_like(a, 3)
    for name, meaning in {
        "and": np.bitwise_and,
        "or": np.bitwise_or,
        "xor": np.bitwise_xor,
    }.items():
        p.op(f"bitwise_{name}", [x, b], meaning(a, b))
        truths = [p.argument(a > 0), p.argument(b > 1)]
        p.op(f"logical_{name}", truths, meaning(a > 0, b > 1))
    p.op("bitwise_not", [x], ~a)
    p.op("logical_left_shift", [x, three], a << 3)
    p.op("clz", [x], I32([[32 - int(n).bit_length() for n in row] for row in a.view(np.uint32)]))
    axis = "axis = 0 : i32"
    p.op("reduce_max", [x], a.max(0)[None], axis)
    p.op("reduce_min", [x], a.min(0)[None], axis)
    p.op("argmax", [x], I32(a.argmax(0)), axis)
    p.op("reduce_all", truths[:1], (a > 0).all(0)[None], axis)
    p.op("reduce_any", truths[:1], (a > 0).any(0)[None], axis)

    table, at = np.int16(RNG.integers(-9000, 9000, 513)), np.int16([-32768, -1, 0, 777, 32767])
    row, part = (I32(at) + 32768) >> 7, I32(at) & 127
    wanted = (I32(table[row]) << 7) + (table[row + 1] - table[row]) * part
    p.op("table", [p.argument(at), table], wanted)

    values, new, picks = ints(1, 4, 2), ints(1, 2, 2), I32([[3, 0]])
    wanted = values.copy()
    wanted[0, picks[0]] = new[0]
    p.op("scatter", [p.argument(values), p.argument(picks), new], wanted)

    volume, weights = ints(1, 3, 3, 3, 2), ints(2, 2, 2, 2, 2)
    padded = np.pad(I32(volume) + 5, [(0, 0), (1, 0), (0, 1), (0, 0), (0, 0)])
    taps = sliding_window_view(padded, (2, 2, 2), (1, 2, 3))
    wanted = np.einsum("ndhwcijk,oijkc->ndhwo", taps, I32(weights) - 3) + I32([4, -4])
    steps = f"stride = {array(1, 1, 1)}, dilation = {array(1, 1, 1)}"
    operands = [p.argument(volume), weights, I32([4, -4]), I8([-5]), I8([3])]
    p.op("conv3d", operands, wanted, f"acc_type = i32, pad = {array(1, 0, 0, 1, 0, 0)}, {steps}")
    p.check(tmp_path)
