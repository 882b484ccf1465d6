"""Small TFLite models, each with one use of one operator, or one idiom of real models."""

import numpy as np

from tflite_writer import Operator, Tensor, constant

RNG = np.random.default_rng(0)
SAME, VALID = 0, 1
RELU, RELU6 = 1, 3
IMAGE = (1, 7, 6, 4)


def x(shape=IMAGE, scale=0.047, zero=-9, name="x", dtype="int8"):
    return Tensor(name, shape, dtype, scale, zero)


def y(shape=IMAGE, scale=0.083, zero=5, name="y", dtype="int8"):
    return Tensor(name, shape, dtype, scale, zero)


def wide(name, shape=IMAGE, scale=0.0003):
    return Tensor(name, shape, "int16", scale)


def like_x(shape, name="y"):
    return x(shape, name=name)


def ints(*values, name="parameter"):
    return constant(name, np.array(values, np.int32))


def weights(shape, axis=0, per_channel=True, bias="int32", input_scale=0.047):
    scale = np.float32(RNG.uniform(0.001, 0.003, shape[axis] if per_channel else 1))
    values = RNG.integers(-127, 128, shape).astype(np.int8)
    offsets = RNG.integers(-2000, 2000, shape[axis]).astype(bias or "int32")
    biases = constant("bias", offsets, scale * np.float32(input_scale))
    return [constant("weights", values, scale, axis=axis), biases if bias else None]


def one(kind, inputs, output, options="", **fields):
    outputs = output if isinstance(output, list) else [output]
    return [Operator(kind, inputs, outputs, options, fields)]


def window(stride=1, padding=SAME, **fields):
    return {"StrideH": stride, "StrideW": stride, "Padding": padding, **fields}


def conv(shape, filters=(5, 3, 3, 4), per_channel=True, **fields):
    inputs = [x(), *weights(filters, per_channel=per_channel)]
    return one("CONV_2D", inputs, y(shape), "Conv2DOptions", **window(**fields))


def depthwise(shape, **fields):
    inputs = [x(), *weights((1, 3, 3, shape[3]), axis=3)]
    fields = window(DepthMultiplier=shape[3] // 4, **fields)
    return one("DEPTHWISE_CONV_2D", inputs, y(shape), "DepthwiseConv2DOptions", **fields)


def dense(source, shape, keep=False, per_channel=False, **details):
    inputs = [source, *weights((shape[-1], source.shape[-1]), per_channel=per_channel, **details)]
    return one("FULLY_CONNECTED", inputs, y(shape), "FullyConnectedOptions", KeepNumDims=keep)


def pool(kind, shape, size=3, **fields):
    fields = window(FilterHeight=size, FilterWidth=size, **fields)
    return one(kind, [x()], like_x(shape), "Pool2DOptions", **fields)


def binary(kind, options="", shape=IMAGE, **fields):
    return one(kind, [x(), x(shape, 0.031, 20, "second")], y(), options, **fields)


def reducer(kind, output, *axes):
    return one(kind, [x(), ints(*axes)], output, "ReducerOptions", KeepDims=len(output.shape) == 4)


def resize(mode, size=(14, 12), **fields):
    options = f"Resize{mode.title().replace('_', '')}Options"
    return one(f"RESIZE_{mode}", [x(), ints(*size)], like_x((1, *size, 4)), options, **fields)


def keras_flatten():
    """A reshape whose size is computed from the dynamic batch."""
    source, flat = x((-1, 2, 3, 4)), like_x((-1, 24), "flat")
    shape, batch, sizes = (
        Tensor(name, dims, "int32") for name, dims in (("s", (4,)), ("b", ()), ("p", (2,)))
    )
    bounds = [ints(0, name="begin"), ints(1, name="end"), ints(1, name="step")]
    rest = constant("rest", np.array(24, np.int32))
    return [
        *one("SHAPE", [source], shape, "ShapeOptions", OutType=2),
        *one("STRIDED_SLICE", [shape, *bounds], batch, "StridedSliceOptions", ShrinkAxisMask=1),
        *one("PACK", [batch, rest], sizes, "PackOptions", ValuesCount=2),
        *one("RESHAPE", [source, sizes], flat),
        *dense(flat, (-1, 5)),
    ]


def with_interface(dtype, scale=None, zero=0):
    """An int8 model whose inputs and outputs have another type."""
    inner = x((2, 8), name="inner")
    (layer,) = dense(inner, (2, 5))
    leave = "DEQUANTIZE" if scale is None else "QUANTIZE"
    result = Tensor("result", (2, 5), dtype, scale and 0.083, zero and 133)
    return [
        *one("QUANTIZE", [Tensor("x", (2, 8), dtype, scale, zero)], inner),
        layer,
        *one(leave, layer.outputs, result),
    ]


def wide_layer(kind, source, filters, shape, options, axis=0, **fields):
    parameters = weights(filters, axis, len(filters) > 2, "int64", source.scale)
    return one(kind, [source, *parameters], wide("y", shape, 0.001), options, **fields)


def transpose_conv(shape, **fields):
    filters, bias = weights((5, 3, 3, 4))
    inputs = [ints(*shape), filters, x(), bias]
    return one("TRANSPOSE_CONV", inputs, y(shape), "TransposeConvOptions", **window(**fields))


def floats(name, *shape):
    return constant(name, RNG.standard_normal(shape).astype(np.float32))


def real(name, *shape):
    return Tensor(name, shape, "float32")


MARGINS = constant("margins", np.array([[0, 0], [1, 2], [2, 0], [0, 0]], np.int32))
ALPHA = constant("alpha", np.array([[[10, -60, 90, 127]]], np.int8), 0.004, -3)
AXIS = constant("axis", np.array(3, np.int32))
EDGES = constant("edges", np.array([[1, 1], [0, 2]], np.int32))
FILLER = constant("filler", np.array(17, np.int8), 0.047, -9)
PAIRS = window(FilterHeight=2, FilterWidth=2)
PROBABILITY = {"scale": 1 / 256, "zero": -128}

CASES = {
    "conv": conv((1, 7, 6, 5), FusedActivationFunction=RELU),
    "conv strided": conv((1, 4, 3, 5), stride=2, FusedActivationFunction=RELU6),
    "conv with unused rows": conv((1, 3, 2, 5), stride=2, padding=VALID),
    "conv dilated": conv((1, 7, 6, 5), DilationHFactor=2, DilationWFactor=3),
    "conv per tensor": conv((1, 7, 6, 5), per_channel=False),
    "conv 1x1 strided": conv((1, 4, 3, 5), filters=(5, 1, 1, 4), stride=2),
    "conv grouped": conv((1, 7, 6, 6), filters=(6, 3, 3, 2)),
    "conv float": one(
        "CONV_2D",
        [real("x", *IMAGE), floats("weights", 5, 3, 3, 4), floats("bias", 5)],
        real("y", 1, 7, 6, 5),
        "Conv2DOptions",
        **window(FusedActivationFunction=RELU),
    ),
    "depthwise": depthwise((1, 4, 3, 4), stride=2),
    "depthwise multiplier": depthwise((1, 5, 4, 8), padding=VALID),
    "depthwise dilated": depthwise(IMAGE, DilationHFactor=2, DilationWFactor=2),
    "transpose conv": transpose_conv((1, 14, 12, 5), stride=2),
    "transpose conv valid": transpose_conv((1, 9, 8, 5), padding=VALID),
    "dense": dense(x((3, 20)), (3, 7)),
    "dense per channel": dense(x((1, 20)), (1, 7), per_channel=True),
    "dense without bias": dense(x((1, 20)), (1, 7), bias=None),
    "dense over a sequence": dense(x((-1, 3, 20)), (-1, 3, 7), keep=True),
    "batch matmul": one(
        "BATCH_MATMUL",
        [x((2, 3, 8)), x((2, 5, 8), 0.003, 7, "second")],
        y((2, 3, 5)),
        "BatchMatMulOptions",
        AdjY=True,
    ),
    "average pool": pool("AVERAGE_POOL_2D", (1, 3, 3, 4), size=2, stride=2, padding=VALID),
    "average pool padded": pool("AVERAGE_POOL_2D", (1, 4, 3, 4), stride=2),
    "max pool": pool("MAX_POOL_2D", (1, 3, 3, 4), size=2, stride=2, padding=VALID),
    "max pool padded": pool("MAX_POOL_2D", IMAGE, FusedActivationFunction=RELU),
    "average pool activated": pool("AVERAGE_POOL_2D", IMAGE, FusedActivationFunction=RELU6),
    "max pool float": one(
        "MAX_POOL_2D",
        [real("x", *IMAGE)],
        real("y", *IMAGE),
        "Pool2DOptions",
        **window(FilterHeight=2, FilterWidth=2, FusedActivationFunction=RELU6),
    ),
    "transpose conv activated": transpose_conv((1, 7, 6, 5), FusedActivationFunction=RELU),
    "mean": reducer("MEAN", y((1, 4), 0.01), 1, 2),
    "mean keeping dimensions": reducer("MEAN", like_x((1, 1, 1, 4)), 1, 2),
    "mean of channels": reducer("MEAN", y((1, 7, 6, 1)), 3),
    "sum": reducer("SUM", y((1, 7, 6), 0.2), 3),
    "reduce max": reducer("REDUCE_MAX", like_x((1, 4)), 1, 2),
    "add": binary("ADD", "AddOptions", FusedActivationFunction=RELU),
    "add broadcast": binary("ADD", "AddOptions", (4,)),
    "sub": binary("SUB", "SubOptions", FusedActivationFunction=RELU6),
    "mul": binary("MUL", "MulOptions", (1, 1, 1, 4), FusedActivationFunction=RELU),
    "squared difference": binary("SQUARED_DIFFERENCE"),
    "maximum": one("MAXIMUM", [x(), like_x(IMAGE, "second")], like_x(IMAGE)),
    "minimum": one("MINIMUM", [x(), like_x(IMAGE, "second")], like_x(IMAGE)),
    "relu": one("RELU", [x()], y(IMAGE, 0.03, -128)),
    "relu6": one("RELU6", [x()], like_x(IMAGE)),
    "leaky relu": one("LEAKY_RELU", [x()], y(), "LeakyReluOptions", Alpha=0.2),
    "prelu": one("PRELU", [x(), ALPHA], y()),
    "hard swish": one("HARD_SWISH", [x()], y(IMAGE, 0.027, -110)),
    "logistic": one("LOGISTIC", [x()], y(**PROBABILITY)),
    "tanh": one("TANH", [x()], y(IMAGE, 1 / 128, 0)),
    "rsqrt": one("RSQRT", [x(zero=-128)], y(IMAGE, 0.02, -128)),
    "softmax": one("SOFTMAX", [x((5, 10))], y((5, 10), **PROBABILITY), "SoftmaxOptions", Beta=1.0),
    "arg max": one(
        "ARG_MAX", [x(), AXIS], Tensor("y", (1, 7, 6), "int32"), "ArgMaxOptions", OutputType=2
    ),
    "requantize": one("QUANTIZE", [x()], y()),
    "quantize": one("QUANTIZE", [real("x", 50)], y((50,), 0.03, 0)),
    "float interface": with_interface("float32"),
    "uint8 interface": with_interface("uint8", 0.047, 119),
    "pad": one("PAD", [x(), MARGINS], like_x((1, 10, 8, 4))),
    "mirror pad": one("MIRROR_PAD", [x(), MARGINS], like_x((1, 10, 8, 4)), "MirrorPadOptions"),
    "concatenation": one(
        "CONCATENATION",
        [x(), like_x((1, 7, 6, 3), "second")],
        like_x((1, 7, 6, 7)),
        "ConcatenationOptions",
        Axis=-1,
    ),
    "split": one(
        "SPLIT",
        [AXIS, x()],
        [like_x((1, 7, 6, 2)), like_x((1, 7, 6, 2), "z")],
        "SplitOptions",
        NumSplits=2,
    ),
    "slice": one("SLICE", [x(), ints(0, 1, 2, 0), ints(1, 3, -1, 4)], like_x((1, 3, 4, 4))),
    "strided slice": one(
        "STRIDED_SLICE",
        [x(), ints(0, 1, 0, 0), ints(1, 7, 6, 4), ints(1, 2, 2, 1)],
        like_x((1, 3, 3, 4)),
        "StridedSliceOptions",
    ),
    "transpose": one("TRANSPOSE", [x(), ints(0, 3, 1, 2)], like_x((1, 4, 7, 6))),
    "reshape": one("RESHAPE", [x((-1, 7, 6, 4)), ints(-1, 168)], like_x((-1, 168))),
    "expand dims": one("EXPAND_DIMS", [x((-1, 7, 6)), AXIS], like_x((-1, 7, 6, 1))),
    "squeeze": one("SQUEEZE", [x()], like_x((7, 6, 4)), "SqueezeOptions"),
    "keras flatten": keras_flatten(),
    "gather": one("GATHER", [x(), ints(5, 0, 2)], like_x((1, 3, 6, 4)), "GatherOptions", Axis=1),
    "depth to space": one(
        "DEPTH_TO_SPACE", [x()], like_x((1, 14, 12, 1)), "DepthToSpaceOptions", BlockSize=2
    ),
    "arg min": one(
        "ARG_MIN", [x(), AXIS], Tensor("y", (1, 7, 6), "int32"), "ArgMinOptions", OutputType=2
    ),
    "reduce min": reducer("REDUCE_MIN", like_x((1, 4)), 1, 2),
    "pad with a value": one("PADV2", [x(), MARGINS, FILLER], like_x((1, 10, 8, 4))),
    "space to depth": one(
        "SPACE_TO_DEPTH",
        [x((1, 4, 6, 3))],
        like_x((1, 2, 3, 12)),
        "SpaceToDepthOptions",
        BlockSize=2,
    ),
    "batch to space": one(
        "BATCH_TO_SPACE_ND", [x((4, 3, 4, 3)), ints(2, 2), EDGES], like_x((1, 4, 6, 3))
    ),
    "unpack": one("UNPACK", [x((2, 5))], [like_x((5,)), like_x((5,), "z")], "UnpackOptions", Num=2),
    "pack": one(
        "PACK", [x((5,)), like_x((5,), "second")], like_x((2, 5)), "PackOptions", ValuesCount=2
    ),
    "split unevenly": one(
        "SPLIT_V",
        [x(), ints(1, 3), AXIS],
        [like_x((1, 7, 6, 1)), like_x((1, 7, 6, 3), "z")],
        "SplitVOptions",
        NumSplits=2,
    ),
    "int16 conv": wide_layer(
        "CONV_2D", wide("x"), (5, 3, 3, 4), (1, 7, 6, 5), "Conv2DOptions", **window()
    ),
    "int16 depthwise": wide_layer(
        "DEPTHWISE_CONV_2D",
        wide("x"),
        (1, 3, 3, 4),
        IMAGE,
        "DepthwiseConv2DOptions",
        axis=3,
        **window(DepthMultiplier=1),
    ),
    "int16 dense": wide_layer(
        "FULLY_CONNECTED", wide("x", (2, 20)), (7, 20), (2, 7), "FullyConnectedOptions"
    ),
    "int16 add": one(
        "ADD",
        [wide("x"), wide("second", scale=0.0002)],
        wide("y", scale=0.0004),
        "AddOptions",
        PotScaleInt16=False,
    ),
    "int16 average pool": one("AVERAGE_POOL_2D", [wide("x")], wide("y"), "Pool2DOptions", **PAIRS),
    "int16 max pool": one("MAX_POOL_2D", [wide("x")], wide("y"), "Pool2DOptions", **PAIRS),
    "int16 mean": one("MEAN", [wide("x"), ints(1, 2)], wide("y", (1, 4), 1e-4), "ReducerOptions"),
    "int16 leaky relu": one("LEAKY_RELU", [wide("x")], wide("y"), "LeakyReluOptions", Alpha=0.2),
    "int16 to int8": one("QUANTIZE", [wide("x")], y()),
    "upsample": resize("NEAREST_NEIGHBOR"),
    "upsample from centres": resize("NEAREST_NEIGHBOR", HalfPixelCenters=True),
    "nearest": resize("NEAREST_NEIGHBOR", (10, 4), HalfPixelCenters=True),
    "nearest, corners aligned": resize("NEAREST_NEIGHBOR", (13, 9), AlignCorners=True),
    "bilinear": resize("BILINEAR", (10, 4)),
    "bilinear from centres": resize("BILINEAR", HalfPixelCenters=True),
    "bilinear, corners aligned": resize("BILINEAR", (13, 9), AlignCorners=True),
}


def interface(operators):
    """The tensors that nothing makes, and those that nothing uses."""
    made = [t for op in operators for t in op.outputs]
    used = list(dict.fromkeys(t for op in operators for t in op.inputs if t and t.data is None))
    return [t for t in used if t not in made], [t for t in made if t not in used]
