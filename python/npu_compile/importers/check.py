"""Compares every imported layer, run on the host, with what the framework computed.

Each layer is given the framework's own operands. So rounding does not pile up from layer to layer,
the tolerance can be tight however deep the model is, and a wrong layer is known by name.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from math import prod
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from torch_mlir import ir
from torch_mlir.dialects import func

from npu_compile.dialects.base import entry_function, walk
from npu_compile.dialects.elements import Array
from npu_compile.errors import CompileError, Location, counted
from npu_compile.frontend.read_nest import shape_of
from npu_compile.importers.lower.function import Lowered
from npu_compile.importers.lower.tensors import Tensor
from npu_compile.importers.network import (
    REPLACE,
    Layer,
    Network,
    Sample,
    float_limits,
    is_float,
    refusal,
)
from npu_compile.simulation.reference import Reference, UndefinedError
from npu_compile.software.signature import read_signature

_NUDGES = 3
_WORTH_OPTIMISING = 2_000_000  # iterations that take as long as LLVM takes to optimise their loops


@dataclass(frozen=True)
class _Tap:
    layer: Layer
    name: str
    tensor: Tensor


def check(network: Network, lowered: Lowered) -> None:
    """Raises a `CompileError` for the first wrong layer. It uses up the module."""
    taps = [
        _Tap(layer, name, lowered.tensors[name])
        for layer in lowered.layers
        for name in layer.outputs
        if name in network.samples[0] and not lowered.tensors[name].is_constant
    ]
    if not taps:
        return
    try:
        _compare(network, taps, _Tapped(network, lowered.module, taps))
    except UndefinedError as error:
        name = error.location.layer if error.location else ""
        if layer := next((each for each in lowered.layers if each.name == name), None):
            why = f"{network.framework} accepts the sample inputs, but {error.message}"
            raise refusal(network.filename, layer, why) from None
        raise CompileError(error.message, Location(network.filename), REPLACE) from None


class _Tapped:
    """The model, cut at each tap: what flows in is a result, and what flows on an argument."""

    def __init__(self, network: Network, module: ir.Module, taps: Sequence[_Tap]) -> None:
        self.inputs, self.taps = network.inputs, taps
        function = entry_function(module)
        sizes = list(map(_iterations, walk(module, "linalg.generic")))
        optimised = sum(sizes) * len(network.samples) > _WORTH_OPTIMISING * len(sizes)
        block = function.regions[0].blocks[0]
        block.operations[len(block.operations) - 1].erase()
        results = []
        arguments: dict[ir.Value, ir.Value] = {}
        for tap in taps:
            value = tap.tensor.data
            results.append(arguments.get(value, value))  # a transposition has no value of its own
            arguments[value] = block.add_argument(results[-1].type, function.location)
            results[-1].replace_all_uses_with(arguments[value])
        with ir.InsertionPoint(block):
            func.ReturnOp(results)
        types = ir.FunctionType.get(block.arguments.types, [value.type for value in results])
        function.attributes["function_type"] = ir.TypeAttr.get(types)
        with TemporaryDirectory(prefix="npu-compile-") as folder:
            source = Path(folder, "tapped.mlirbc")
            with source.open("wb") as stream:
                module.operation.write_bytecode(stream)
            self.reference = Reference(source, read_signature(module), optimised)

    def run(self, sample: Sample) -> Sample:
        given = [sample[name] for name in self.inputs]
        given += [sample[tap.name].transpose(tap.tensor.order) for tap in self.taps]
        outputs = self.reference.run(given)
        return {
            tap.name: output.view(tap.tensor.dtype).transpose(np.argsort(tap.tensor.order))
            for tap, output in zip(self.taps, outputs, strict=True)
        }

    def sensitivity(self, sample: Sample, ours: Sample) -> Sample:
        """How far the results move with noise in the operands. A jump on one side is left out."""
        rng = np.random.default_rng(0)
        floats = [name for name, array in sample.items() if is_float(array.dtype)]
        found = {name: np.zeros(array.shape) for name, array in ours.items()}
        for _ in range(_NUDGES):
            noise = {
                n: rng.uniform(-1, 1, sample[n].shape) * _tolerance(sample[n].dtype) for n in floats
            }
            up, down = (
                self.run(
                    sample
                    | {
                        n: (sample[n] * (1 + sign * noise[n])).astype(sample[n].dtype)
                        for n in floats
                    }
                )
                for sign in (1, -1)
            )
            for name, array in ours.items():
                moves = (np.abs(side[name].astype(float) - array) for side in (up, down))
                found[name] = np.fmax(found[name], np.minimum(*moves))
        return found


def _iterations(generic: ir.Operation) -> int:
    maps = (attribute.value for attribute in generic.opview.indexing_maps)
    pairs = (zip(m.results, shape_of(value)) for m, value in zip(maps, generic.operands))
    bounds = {e.position: n for pair in pairs for e, n in pair if isinstance(e, ir.AffineDimExpr)}
    return prod(bounds.values())


def _compare(network: Network, taps: Sequence[_Tap], model: _Tapped) -> None:
    unchecked = dict.fromkeys(taps)
    typical = {tap.name: _typical([sample[tap.name] for sample in network.samples]) for tap in taps}
    for sample in network.samples:
        ours = model.run(sample)
        sensitivity = cache(partial(model.sensitivity, sample, ours))
        for tap in taps:
            operands = [sample[name] for name in tap.layer.inputs if name in sample]
            if any(is_float(x.dtype) and np.isnan(x).any() for x in operands):
                continue  # the frameworks do not agree among themselves on what follows
            unchecked.pop(tap, None)
            got, want = ours[tap.name], sample[tap.name]
            if is_float(want.dtype):
                wrong = _wrong_floats(got, want, operands, typical[tap.name], tap.name, sensitivity)
            elif _rounds_its_own_sums(tap.layer, sample):
                wrong = np.abs(got.astype(int) - want) > 1
            else:
                wrong = got != want
            if wrong.any():
                raise _disagreement(network, tap.layer, got, want, wrong)
    if unchecked:
        logging.getLogger(__name__).warning(
            "%s: %s could not be checked, as every sample input gave them NaNs; the first is '%s'",
            network.filename,
            counted(len(unchecked), "layer"),
            next(iter(unchecked)).layer.name,
        )


def _tolerance(dtype: np.dtype[np.generic]) -> float:
    """Half of the digits. Kernels for f64 often have no more than f32's constants."""
    return max(float(float_limits(dtype).eps) ** 0.5, 1e-6)


def _typical(arrays: Sequence[Array]) -> float:
    """The median magnitude, which masks of huge values and zeros from a ReLU do not move."""
    sizes = np.abs(np.concatenate([array.reshape(-1) for array in arrays]).astype(float))
    sizes = sizes[(sizes > 0) & (sizes < 1e8)]
    return float(np.median(sizes)) if sizes.size else 0


def _wrong_floats(
    got: Array,
    want: Array,
    operands: Sequence[Array],
    typical: float,
    name: str,
    sensitivity: Callable[[], Sample],
) -> Array:
    tolerance = _tolerance(want.dtype)
    # A framework's sigmoid or erf is only as accurate in its tails as it is near 1.
    largest = max((np.abs(x).max(initial=0) for x in operands if is_float(x.dtype)), default=0)
    floor = 4 * tolerance**2 * min(float(largest), 1)
    got, want = got.astype(float), want.astype(float)
    allowed = np.where(np.isfinite(want), tolerance * (np.abs(want) + typical) + floor, 0)
    error = np.where((got == want) | np.isnan(want), 0, np.abs(got - want))
    if not (error <= allowed).all():  # as where a sum cancels, and only its terms' errors are left
        allowed = allowed + np.nan_to_num(sensitivity()[name], posinf=0)
    return np.asarray(~(error <= allowed))


def _rounds_its_own_sums(layer: Layer, sample: Sample) -> bool:
    """Then a value next to a tie may fall on either side."""
    if layer.meaning == "QuantizeLinear":
        return layer.inputs[0] not in sample
    return layer.meaning.startswith("QLinear")


def _disagreement(
    network: Network, layer: Layer, got: Array, want: Array, wrong: Array
) -> CompileError:
    index = tuple(map(int, np.unravel_index(np.argmax(wrong), wrong.shape)))
    why = (
        f"on a sample input, the import differs from {network.framework} in {int(wrong.sum()):,}"
        f" of {wrong.size:,} elements: the first, {list(index)}, is {got[index]!s}"
        f" but should be {want[index]!s}"
    )
    return refusal(network.filename, layer, why)
