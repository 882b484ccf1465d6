"""Trains shapes.tflite: an int8 network that tells four shapes apart in a noisy 16x16 image.

    scripts/in-env python examples/models/make_shapes.py

It draws its own data, trains with NumPy, and quantises as TensorFlow Lite's converter would.
Beside the model it writes shapes-ring.npy, an input for `npu-run --input`.
"""

from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tflite_writer import Operator, Tensor, constant, serialise

CLASSES = ("disc", "ring", "frame", "cross")
SIZE, STEPS, BATCH = 16, 800, 32
RELU = 1

# Filters as TFLite lays them out: output channel, height, width, input channel.
FILTERS = {
    "stem": (16, 3, 3, 1),
    "depthwise": (1, 3, 3, 16),
    "pointwise": (16, 1, 1, 16),
    "head": (32, 3, 3, 16),
    "dense": (len(CLASSES), 1, 1, 32),
}


def draw(rng, count):
    """Images in [0, 1], and their classes."""
    labels = rng.integers(len(CLASSES), size=count)
    y, x = np.mgrid[:SIZE, :SIZE][:, None] - rng.uniform(6, 9, (2, count, 1, 1))
    radius = rng.uniform(3.5, 6, (count, 1, 1))
    distance, box = np.hypot(x, y), np.maximum(abs(x), abs(y))
    shapes = [
        distance < radius,
        abs(distance - radius) < 0.8,
        abs(box - radius) < 0.6,
        (np.minimum(abs(x), abs(y)) < 0.8) & (box < radius),
    ]
    images = np.choose(labels[:, None, None], shapes) * rng.uniform(0.5, 1, (count, 1, 1))
    images = np.clip(images + rng.normal(0.1, 0.1, images.shape), 0, 1)
    return images[..., None].astype(np.float32), labels


# Each layer returns its output, and a function from the output's gradient to the input's.


def convolution(x, name, weights, gradients):
    w, edge = weights[name], weights[name].shape[1] // 2
    padded = np.pad(x, [(0, 0), (edge, edge), (edge, edge), (0, 0)])
    windows = sliding_window_view(padded, w.shape[1:3], axis=(1, 2))
    output, filters = ("nyxc", "hwc") if name == "depthwise" else ("nyxo", "ohwc")

    def backward(dy):
        dw = np.einsum(f"nyxchw,{output}->{filters}", windows, dy, optimize=True)
        gradients[name], gradients[f"{name}/bias"] = dw.reshape(w.shape), dy.sum((0, 1, 2))
        spread = np.pad(dy, [(0, 0), (edge, edge), (edge, edge), (0, 0)])
        spread = sliding_window_view(spread, w.shape[1:3], axis=(1, 2))
        return np.einsum(f"{output}hw,ohwc->nyxc", spread, w[:, ::-1, ::-1], optimize=True)

    y = np.einsum(f"nyxchw,ohwc->{output}", windows, w, optimize=True)
    return y + weights[f"{name}/bias"], backward


def max_pool(x):
    y = x.reshape(len(x), x.shape[1] // 2, 2, x.shape[2] // 2, 2, -1).max((2, 4))
    return y, lambda dy: (x == y.repeat(2, 1).repeat(2, 2)) * dy.repeat(2, 1).repeat(2, 2)


def network(images, weights):
    """Every layer's output, and a function from the logits' gradient to the weights'."""
    gradients = {}
    stem, stem_back = convolution(images, "stem", weights, gradients)
    stem = stem.clip(0)
    pool, pool_back = max_pool(stem)
    depthwise, depthwise_back = convolution(pool, "depthwise", weights, gradients)
    depthwise = depthwise.clip(0)
    pointwise, pointwise_back = convolution(depthwise, "pointwise", weights, gradients)
    residual = (pool + pointwise).clip(0)
    head, head_back = convolution(residual, "head", weights, gradients)
    head = head.clip(0)
    average = head.mean((1, 2), keepdims=True)
    logits, dense_back = convolution(average, "dense", weights, gradients)

    def backward(d):
        d = dense_back(d[:, None, None]) / (SIZE // 2) ** 2
        d = head_back(d * (head > 0)) * (residual > 0)
        d = d + depthwise_back(pointwise_back(d) * (depthwise > 0))
        stem_back(pool_back(d) * (stem > 0))
        return gradients

    outputs = {"image": images, "stem": stem, "depthwise": depthwise, "pointwise": pointwise}
    return outputs | {"residual": residual, "head": head, "dense": logits[:, 0, 0]}, backward


def train(rng):
    """Adam on the cross-entropy, with new images for every step."""
    weights = {}
    for name, shape in FILTERS.items():
        fan_in, channels = (9, shape[3]) if name == "depthwise" else (np.prod(shape[1:]), shape[0])
        weights[name] = rng.normal(0, np.sqrt(2 / fan_in), shape).astype(np.float32)
        weights[f"{name}/bias"] = np.zeros(channels, np.float32)
    mean, square = dict.fromkeys(weights, 0.0), dict.fromkeys(weights, 0.0)
    for step in range(1, STEPS + 1):
        images, labels = draw(rng, BATCH)
        outputs, backward = network(images, weights)
        odds = np.exp(outputs["dense"] - outputs["dense"].max(1, keepdims=True))
        error = odds / odds.sum(1, keepdims=True) - np.eye(len(CLASSES), dtype=np.float32)[labels]
        rate = 0.01 * (1 - step / STEPS) * (1 - 0.999**step) ** 0.5 / (1 - 0.9**step)
        for name, gradient in backward(error / BATCH).items():
            mean[name] = 0.9 * mean[name] + 0.1 * gradient
            square[name] = 0.999 * square[name] + 0.001 * gradient**2
            weights[name] -= rate * mean[name] / (np.sqrt(square[name]) + 1e-8)
    return weights


def quantise(weights, samples):
    """The model's bytes. `samples` are every layer's outputs on typical images."""
    operators = []

    def activation(name):
        low, high = min(samples[name].min(), 0), samples[name].max()
        scale = (high - low) / 255
        return Tensor(
            name, (-1, *samples[name].shape[1:]), "int8", scale, round(-128 - low / scale)
        )

    def layer(kind, inputs, output, options="", **fields):
        operators.append(Operator(kind, inputs, [output], options, fields))
        return output

    def parameters(name, x, axis=0):
        w = weights[name]
        others = tuple(n for n in range(4) if n != axis)
        if name == "dense":  # one scale for all of a dense layer
            w, others = w[:, 0, 0], (0, 1)
        scale = (abs(w).max(others, keepdims=True) / 127).astype(np.float32)
        bias_scale = scale.ravel() * np.float32(x.scale)
        bias = np.round(weights[f"{name}/bias"] / bias_scale).astype(np.int32)
        filters = constant(
            f"{name}/weights", np.round(w / scale).astype(np.int8), scale.ravel(), 0, axis
        )
        return [x, filters, constant(f"{name}/bias", bias, bias_scale)]

    def conv(name, x, relu=RELU):
        fields = {"StrideH": 1, "StrideW": 1, "FusedActivationFunction": relu}
        if name == "depthwise":
            inputs, fields["DepthMultiplier"] = parameters(name, x, axis=3), 1
            return layer(
                "DEPTHWISE_CONV_2D", inputs, activation(name), "DepthwiseConv2DOptions", **fields
            )
        return layer("CONV_2D", parameters(name, x), activation(name), "Conv2DOptions", **fields)

    def pool(kind, name, x, size):
        side = x.shape[1] // size
        output = Tensor(name, (-1, side, side, x.shape[3]), "int8", x.scale, x.zero_point)
        fields = dict.fromkeys(("StrideH", "StrideW", "FilterHeight", "FilterWidth"), size)
        return layer(kind, [x], output, "Pool2DOptions", **fields)

    image = activation("image")
    x = pool("MAX_POOL_2D", "pool", conv("stem", image), 2)
    branch = conv("pointwise", conv("depthwise", x), relu=0)
    x = layer(
        "ADD", [x, branch], activation("residual"), "AddOptions", FusedActivationFunction=RELU
    )
    x = pool("AVERAGE_POOL_2D", "average", conv("head", x), SIZE // 2)
    flat = Tensor("flatten", (-1, x.shape[3]), "int8", x.scale, x.zero_point)
    x = layer("RESHAPE", [x, constant("flatten/shape", np.array(flat.shape, np.int32))], flat)
    x = layer(
        "FULLY_CONNECTED", parameters("dense", x), activation("dense"), "FullyConnectedOptions"
    )
    probabilities = Tensor("softmax", x.shape, "int8", 1 / 256, -128)
    layer("SOFTMAX", [x], probabilities, "SoftmaxOptions", Beta=1.0)
    return serialise([image], operators, [probabilities])


def to_int8(images):
    return (np.round(images * 255) - 128).astype(np.int8)


def main():
    rng, here = np.random.default_rng(0), Path(__file__).parent
    weights = train(rng)
    images, labels = draw(rng, 500)
    outputs, _ = network(images, weights)
    print(f"accuracy in float, on new images: {np.mean(outputs['dense'].argmax(1) == labels):.1%}")
    (here / "shapes.tflite").write_bytes(quantise(weights, outputs))
    np.save(here / "shapes-ring.npy", to_int8(images[labels == CLASSES.index("ring")][:1]))


if __name__ == "__main__":
    main()
