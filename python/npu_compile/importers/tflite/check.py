"""Compares each layer with TensorFlow Lite Micro, through the check that all importers share.

Micro runs neither every operator nor dynamic shapes, so it cannot simply run the model. Instead,
every layer is lowered once more, side by side in one function, with operands of its own.
"""

import logging
from collections.abc import Sequence
from importlib.util import find_spec

import numpy as np

from npu_compile.dialects.elements import Array
from npu_compile.importers.check.compare import check
from npu_compile.importers.lower.function import Lowered
from npu_compile.importers.lower.tensors import Tensor
from npu_compile.importers.network import Kind, Layer, Network, Sample
from npu_compile.importers.tflite.function import Named, build_function, location
from npu_compile.importers.tflite.graphs import Call
from npu_compile.importers.tflite.operators import lower_operator
from npu_compile.importers.tflite.operators.values import Value
from npu_compile.importers.tflite.samples import draw_operands, spreads_for
from npu_compile.support.errors import counted

MICRO = "TensorFlow Lite Micro"

_log = logging.getLogger(__name__)


def check_layers(calls: Sequence[Call], data: bytes, filename: str) -> None:
    """Raises a `CompileError` for the first wrong layer, and warns of those left unchecked."""
    if not find_spec("tflite_micro"):
        remedy = "pip install --pre tflite-micro"
        _log.warning("%s: no layer is checked, since %s is missing: %s", filename, MICRO, remedy)
        return
    from npu_compile.importers.tflite.micro import run_layers

    rng, spreads = np.random.default_rng(0), spreads_for(calls)
    calls = [call for call in calls if all(x.size for x in call.results)]
    operands = {call: [draw_operands(call, spread, rng) for spread in spreads] for call in calls}
    wanted = run_layers(data, operands)
    if wanted:
        samples = [
            _sample({call: (operands[call][n], wanted[call][n]) for call in wanted})
            for n in range(len(spreads))
        ]
        with np.errstate(all="ignore"):
            _compare(list(wanted), samples, filename)
    # Micro lacks some operators on constants, such as the DEQUANTIZE of float16 weights.
    left = [c for c in calls if c not in wanted and not all(x.is_constant for x in c.results)]
    if left:
        _log.warning(
            "%s: %s cannot run %s, which leaves %s unchecked; the first is '%s'",
            filename,
            MICRO,
            ", ".join(sorted(set(map(_described, left)))),
            counted(len(left), "layer"),
            left[0].operator.name,
        )


def _described(call: Call) -> str:
    varying = [x.operand.type for x in call.operands if x and not x.is_constant]
    types = dict.fromkeys([*varying[:1], call.operator.output.type])
    return f"this {call.operator.kind} on {' and '.join(types)}"


def _layer(call: Call, number: int) -> Layer:
    inputs = [f"{number}<{n}" for n, x in enumerate(call.operands) if x and not x.is_constant]
    outputs = [f"{number}>{n}" for n in range(len(call.results))]
    return Layer(call.operator.name, call.operator.kind, "", tuple(inputs), tuple(outputs))


def _sample(runs: dict[Call, tuple[list[Array], list[Array]]]) -> Sample:
    sample: Sample = {}
    for number, (call, (operands, results)) in enumerate(runs.items()):
        layer = _layer(call, number)
        sample |= zip((*layer.inputs, *layer.outputs), (*operands, *results), strict=True)
    return sample


def _compare(calls: Sequence[Call], samples: list[Sample], filename: str) -> None:
    layers = [_layer(call, number) for number, call in enumerate(calls)]
    inputs = [name for layer in layers for name in layer.inputs]
    tensors: dict[str, Tensor] = {}

    def side_by_side(arguments: list[Tensor]) -> list[Named]:
        given = iter(arguments)
        for call, layer in zip(calls, layers):
            operands = [
                Value.declared(next(given), x.operand) if x and not x.is_constant else x
                for x in call.operands
            ]
            with location(filename, layer.name):
                results = zip(layer.outputs, lower_operator(call.operator, operands), call.results)
                for name, x, model in results:
                    tensors[name] = Tensor.of(x.reshaped(model.shape).stored(), x.dtype)
        return []

    kinds = [(name, Kind.of(samples[0][name])) for name in inputs]
    module = build_function("main", filename, kinds, side_by_side)
    network = Network(filename, MICRO, inputs, list(tensors), layers, {}, samples)
    check(network, Lowered(module, layers, tensors))
