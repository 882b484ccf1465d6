"""What the ATen operators of ordinary models amount to in ONNX's terms."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import torch

_LINEAR = ("upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d")

# We have better forms for these than their decompositions.
KEPT_WHOLE = (
    *("linear", "matmul", "_safe_softmax", "slice_scatter", "select_scatter", "copy"),
    *("hardsigmoid", "hardswish", "mish", "silu", "softplus", "_prelu_kernel"),
    *("upsample_nearest1d", "upsample_nearest2d", "upsample_nearest3d", *_LINEAR),
    *("reflection_pad1d", "reflection_pad2d", "replication_pad1d", "replication_pad2d"),
)


@dataclass(frozen=True)
class Meaning:
    operator: str
    operands: Sequence[Any]  # Each is a tensor, a number or None.
    attributes: dict[str, Any]
    common: Any = None  # PyTorch converts the operands to this type, except a condition.


# The arguments by their names in the operator's schema, and `result`, the first that it gave.
Arguments = SimpleNamespace
Translation = Callable[[Arguments], Meaning | None]


def _is(operator: str, *operands: Any, **attributes: Any) -> Meaning:
    return Meaning(operator, operands, attributes)


def _arithmetic(operator: str, *names: str, **attributes: Any) -> Translation:
    def translate(a: Arguments) -> Meaning | None:
        unusual = getattr(a, "alpha", 1) != 1 or getattr(a, "rounding_mode", None)
        if unusual or (a.result.dtype == torch.bool and operator in ("Add", "Sub")):
            return None
        operands = [getattr(a, name) for name in names or ["self"]]
        return Meaning(operator, operands, attributes, a.result.dtype)

    return translate


def _comparison(operator: str) -> Translation:
    return lambda a: Meaning(operator, [a.self, a.other], {}, torch.result_type(a.self, a.other))


def _logic(operator: str, *names: str) -> Translation:
    translate = _arithmetic(operator, *names)
    return lambda a: translate(a) if a.result.dtype == torch.bool else None


def _reduction(operator: str, **attributes: Any) -> Translation:
    def translate(a: Arguments) -> Meaning | None:
        if hasattr(a, "other") or not a.self.dim():
            return None
        axes = getattr(a, "dim", None)
        given = attributes | {"axes": [axes] if isinstance(axes, int) else axes}
        return Meaning(operator, [a.self], given, a.result.dtype)

    return translate


def _variance(a: Arguments) -> Meaning | None:
    correction = getattr(a, "correction", False)
    if correction is False:
        return None
    return _reduction("ReduceVariance", correction=1 if correction is None else correction)(a)


def _each(values: Sequence[int], count: int) -> list[int]:
    return list(values) * (count // len(values))


def _convolution(a: Arguments) -> Meaning:
    count = a.weight.dim() - 2
    return _is(
        "ConvTranspose" if a.transposed else "Conv",
        *(a.input, a.weight, a.bias),
        strides=_each(a.stride, count),
        dilations=_each(a.dilation, count),
        pads=_each(a.padding, count) * 2,
        group=a.groups,
    )


def _pool(operator: str, count: int) -> Translation:
    def translate(a: Arguments) -> Meaning | None:
        if a.self.dim() != count + 2 or getattr(a, "divisor_override", None):
            return None
        return _is(
            operator,
            a.self,
            kernel_shape=_each(a.kernel_size, count),
            strides=_each(a.stride or a.kernel_size, count),
            dilations=_each(getattr(a, "dilation", [1]), count),
            pads=_each(a.padding, count) * 2,
            **({"count_include_pad": a.count_include_pad} if operator == "AveragePool" else {}),
        )

    return translate


def _adaptive_pool(a: Arguments) -> Meaning:
    pairs = list(zip(a.self.shape[2:], a.output_size))
    if a.self.dim() != len(a.output_size) + 2 or any(old % new for old, new in pairs):
        return _is("AdaptiveAveragePool", a.self)
    window = [old // new for old, new in pairs]
    return _is("AveragePool", a.self, kernel_shape=window, strides=window)


def _pad(mode: str) -> Translation:
    def translate(a: Arguments) -> Meaning:
        amounts = list(a.pad if mode == "constant" else a.padding)
        axes = [-1 - n for n in range(len(amounts) // 2)]
        pads, value = amounts[::2] + amounts[1::2], getattr(a, "value", 0)
        return _is("Pad", a.self, pads=pads, value=value, axes=axes, mode=mode)

    return translate


def _slice(a: Arguments) -> Meaning:
    start, end, step = slice(a.start, a.end, a.step).indices(a.self.shape[a.dim])
    return _is("Slice", a.self, starts=[start], ends=[end], axes=[a.dim], steps=[step])


def _flip(a: Arguments) -> Meaning:
    ends, back = [-1 - a.self.shape[axis] for axis in a.dims], [-1] * len(a.dims)
    return _is("Slice", a.self, starts=back, ends=ends, axes=a.dims, steps=back)


def _interpolation(mode: str) -> Translation:
    def translate(a: Arguments) -> Meaning | None:
        if not hasattr(a, "scale_factors"):
            return None
        corners = "align_corners" if getattr(a, "align_corners", False) else "half_pixel"
        return _is(
            "Resize",
            a.input,
            scales=a.scale_factors and [1, 1, *a.scale_factors],
            mode=mode,
            coordinate_transformation_mode="asymmetric" if mode == "nearest" else corners,
            nearest_mode="floor",
        )

    return translate


def _layer_norm(a: Arguments) -> Meaning:
    axis = -len(a.normalized_shape)
    return _is("LayerNormalization", a.input, a.weight, a.bias, axis=axis, epsilon=a.eps)


def _batch_norm(a: Arguments) -> Meaning | None:
    if not hasattr(a, "running_mean"):  # InstanceNorm arrives in this form.
        meaning = _is("InstanceNormalization", a.input, a.weight, a.bias, epsilon=a.eps)
        return meaning if len(a.input) == 1 else None
    scale = torch.ones_like(a.running_var) if a.weight is None else a.weight
    bias = torch.zeros_like(a.running_var) if a.bias is None else a.bias
    operands = a.input, scale, bias, a.running_mean, a.running_var
    training = getattr(a, "training", False)
    return _is("BatchNormalization", *operands, epsilon=a.eps, training_mode=training)


def _scatter(a: Arguments) -> Meaning | None:
    reductions = {"sum": "add", "prod": "mul", "multiply": "mul", "amax": "max", "amin": "min"}
    if not getattr(a, "include_self", True) or not a.self.dim():
        return None
    updates = a.src if hasattr(a, "src") else torch.tensor(a.value).to(a.self.dtype)
    name = getattr(a, "reduce", "none")
    reduction = reductions.get(name, name)
    return _is("ScatterElements", a.self, a.index, updates, axis=a.dim, reduction=reduction)


def _index_put(a: Arguments) -> Meaning:
    return _is(
        "IndexPut", a.self, a.values, *a.indices, reduction="add" if a.accumulate else "none"
    )


def _index(a: Arguments) -> Meaning | None:
    (axis, indices), *others = ((n, each) for n, each in enumerate(a.indices) if each is not None)
    is_plain = not others and indices.dtype in (torch.int32, torch.int64)
    return _is("Index", a.self, indices, axis=axis) if is_plain else None


def _slice_scatter(a: Arguments) -> Meaning:
    size, axis = a.self.shape[a.dim], a.dim % a.self.dim()
    is_one = hasattr(a, "index")
    kept = range(size)[a.index :][:1] if is_one else range(size)[a.start : a.end : a.step]
    return Meaning("SliceScatter", [a.self, a.src], {"axis": axis, "kept": kept}, a.result.dtype)


def _grid_sample(a: Arguments) -> Meaning:
    return _is(
        "GridSample",
        *(a.input, a.grid),
        mode=("linear", "nearest", "cubic")[a.interpolation_mode],
        padding_mode=("zeros", "border", "reflection")[a.padding_mode],
        align_corners=a.align_corners,
        reflects_first=True,
    )


def _attention(a: Arguments) -> Meaning:
    operands = a.query, a.key, a.value, a.attn_mask
    return _is("Attention", *operands, scale=a.scale, is_causal=a.is_causal)


def _elu(a: Arguments) -> Meaning | None:
    return _is("Elu", a.self, alpha=a.alpha) if a.scale == a.input_scale == 1 else None


def _softplus(a: Arguments) -> Meaning | None:
    return _is("Softplus", a.self) if a.beta == 1 and a.threshold >= 20 else None


def _quantisation(a: Arguments) -> list[Any]:
    """The operands of an operator of quantized_decomposed."""
    if hasattr(a, "scales"):
        return [a.input, a.scales, a.zero_points]
    pairs = (a.scale, torch.float32), (a.zero_point, a.dtype)
    return [a.input, *(x if torch.is_tensor(x) else torch.tensor(x, dtype=t) for x, t in pairs)]


def _quantize(a: Arguments) -> Meaning:
    limits, whole = (int(a.quant_min), int(a.quant_max)), torch.iinfo(a.dtype)
    narrower = {} if limits == (whole.min, whole.max) else {"limits": limits}
    return _is("QuantizeLinear", *_quantisation(a), axis=getattr(a, "axis", 1), **narrower)


def _dequantize(a: Arguments) -> Meaning:
    return _is("DequantizeLinear", *_quantisation(a), axis=getattr(a, "axis", 1))


_BINARY = {
    "add": "Add",
    "sub": "Sub",
    "mul": "Mul",
    "div": "Div",
    "maximum": "Max",
    "minimum": "Min",
}
_COMPARISONS = {
    "eq": "Equal",
    "ne": "NotEqual",
    "lt": "Less",
    "gt": "Greater",
    "le": "LessOrEqual",
    "ge": "GreaterOrEqual",
}
_UNARY = "Neg Abs Reciprocal Sqrt Rsqrt Exp Log Tanh Erf Relu Sigmoid HardSwish Mish"
_RESHAPES = "view _unsafe_view squeeze unsqueeze clone alias detach"

OPERATORS: dict[str, Translation] = {
    **{name: _arithmetic(operator, "self", "other") for name, operator in _BINARY.items()},
    **{name: _comparison(operator) for name, operator in _COMPARISONS.items()},
    **{operator.lower(): _arithmetic(operator) for operator in _UNARY.split()},
    **{
        f"{family}_{operator.lower()}": _logic(operator, "self", *["other"] * (operator != "Not"))
        for family in ("logical", "bitwise")
        for operator in ("And", "Or", "Xor", "Not")
    },
    "round": lambda a: (
        _is("Round", a.self)
        if a.self.is_floating_point() and not getattr(a, "decimals", 0)
        else None
    ),
    "pow": _arithmetic("Pow", "self", "exponent"),
    "where": _arithmetic("Where", "condition", "self", "other"),
    "clamp": _arithmetic("Clip", "self", "min", "max"),
    "hardtanh": _arithmetic("Clip", "self", "min_val", "max_val"),
    "silu": _arithmetic("Swish"),
    "hardsigmoid": _arithmetic("HardSigmoid", alpha=1 / 6),
    "_prelu_kernel": _arithmetic("PRelu", "self", "weight"),
    "leaky_relu": lambda a: _is("LeakyRelu", a.self, alpha=a.negative_slope),
    "gelu": lambda a: _is("Gelu", a.self, approximate=a.approximate),
    "elu": _elu,
    "softplus": _softplus,
    "_to_copy": lambda a: _is("Cast", a.self),
    # Moves
    **dict.fromkeys(_RESHAPES.split(), lambda a: _is("Reshape", a.self)),
    "permute": lambda a: _is("Transpose", a.self, perm=a.dims),
    "expand": lambda a: _is("Expand", a.self),
    "slice": _slice,
    "select": lambda a: _is("Gather", a.self, torch.tensor(a.index), axis=a.dim),
    "flip": _flip,
    "index_select": lambda a: _is("Gather", a.self, a.index, axis=a.dim),
    "embedding": lambda a: _is("Gather", a.weight, a.indices),
    "split_with_sizes": lambda a: _is("Split", a.self, axis=a.dim),
    "cat": lambda a: Meaning("Concat", a.tensors, {"axis": a.dim}, a.result.dtype),
    "constant_pad_nd": _pad("constant"),
    **{f"reflection_pad{n}d": _pad("reflect") for n in (1, 2)},
    **{f"replication_pad{n}d": _pad("edge") for n in (1, 2)},
    **{f"upsample_nearest{n}d": _interpolation("nearest") for n in (1, 2, 3)},
    **dict.fromkeys(_LINEAR, _interpolation("linear")),
    **{f"grid_sampler_{n}d": _grid_sample for n in (2, 3)},
    **dict.fromkeys(("scatter", "scatter_reduce"), _scatter),
    "scatter_add": lambda a: _scatter(SimpleNamespace(**vars(a), reduce="sum")),
    "index": _index,
    "index_put": _index_put,
    **dict.fromkeys(("slice_scatter", "select_scatter"), _slice_scatter),
    "copy": lambda a: Meaning("Expand", [a.src], {}, a.result.dtype),
    # Reductions
    "topk": lambda a: _is("TopK", a.self, axis=a.dim, largest=a.largest),
    "sort": lambda a: _is("TopK", a.self, axis=a.dim, largest=a.descending),
    "sum": _reduction("ReduceSum"),
    "mean": _reduction("ReduceMean"),
    "cumsum": lambda a: _is("CumSum", a.self, a.dim) if a.self.dtype == a.result.dtype else None,
    "linalg_vector_norm": lambda a: _reduction("ReduceL2")(a) if a.ord == 2 else None,
    "var": _variance,
    **dict.fromkeys(("amax", "max", "any"), _reduction("ReduceMax")),
    **dict.fromkeys(("amin", "min"), _reduction("ReduceMin")),
    "_softmax": lambda a: _is("Softmax", a.self, axis=a.dim),
    "_safe_softmax": lambda a: _is("Softmax", a.self, axis=a.dim, safe=True),
    "_log_softmax": lambda a: _is("LogSoftmax", a.self, axis=a.dim),
    "native_layer_norm": _layer_norm,
    "native_group_norm": lambda a: _is(
        "GroupNormalization", a.input, a.weight, a.bias, num_groups=a.group, epsilon=a.eps
    ),
    "_native_batch_norm_legit": _batch_norm,
    "_native_batch_norm_legit_no_training": _batch_norm,
    **{f"max_pool{n}d_with_indices": _pool("MaxPool", n) for n in (2, 3)},
    **{f"avg_pool{n}d": _pool("AveragePool", n) for n in (1, 2, 3)},
    **{f"_adaptive_avg_pool{n}d": _adaptive_pool for n in (2, 3)},
    **{f"adaptive_max_pool{n}d": lambda a: _is("AdaptiveMaxPool", a.self) for n in (2, 3)},
    # Contractions
    **dict.fromkeys(("mm", "bmm"), lambda a: _is("MatMul", a.self, a.mat2)),
    "matmul": lambda a: _is("MatMul", a.self, a.other),
    "linear": lambda a: _is("Gemm", a.input, a.weight, a.bias, transB=1),
    "addmm": lambda a: _is("Gemm", a.mat1, a.mat2, a.self, alpha=a.alpha, beta=a.beta),
    "convolution": _convolution,
    "scaled_dot_product_attention": _attention,
    # Quantised models
    "_int_mm": lambda a: _is("MatMulInteger", a.self, a.mat2),
    **{f"quantized_decomposed.quantize_per_{each}": _quantize for each in ("tensor", "channel")},
    **{
        f"quantized_decomposed.dequantize_per_{each}": _dequantize for each in ("tensor", "channel")
    },
}
