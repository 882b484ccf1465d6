"""The model's native code for a PE, against the kernels that the PE was made for."""

import ctypes
import random

import numpy as np
import pytest

from helpers.kernels import Simulator, merged, random_float_kernel, random_kernel
from npu_compile.kernel.formats import FORMATS
from npu_compile.kernel.kernel import Input, Kernel
from npu_compile.kernel.operations import OPERATIONS, spelled
from npu_compile.simulation.model.datapaths import source_of
from npu_compile.simulation.model.library import native
from npu_compile.target.description import VectorEngine


class Lane(Simulator):
    """It takes the inputs and the check that the PE's gates get."""

    def __init__(self, datapath):
        self.datapath = datapath

    def run(self, mapping, elements, rng):
        pe = self.datapath
        engine = VectorEngine.model_construct(lanes=1, readers=pe.streams, datapath=pe)
        code = native(source_of(engine, pe.switch_value(mapping)))
        call = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 4)(code.value)
        results = np.zeros((len(elements), len(pe.outputs)), np.uint64)
        for inputs, row in zip(elements, results, strict=True):
            streams, scalars = (
                np.array(list(self._ports("", feeds, widths, inputs, rng).values()), np.uint64)
                for feeds, widths in (
                    (mapping.streams, pe.streams),
                    (mapping.registers, pe.registers),
                )
            )
            pointers = streams.ctypes.data + 8 * np.arange(len(streams), dtype=np.uint64)
            call(row.ctypes.data, pointers.ctypes.data, scalars.ctypes.data, None)
        return results.tolist()


def check(*kernels):
    datapath = merged(*kernels)
    for each in datapath.kernels:
        Lane(datapath).check(each.kernel, each.mapping, count=200)


def side_by_side(given, *results):
    """Each result is an operation and its type, on the same inputs."""
    nodes = [spelled(key, tuple(range(OPERATIONS[key].arity)), kind) for key, kind in results]
    count = max(len(node.operands) for node in nodes)
    return Kernel((*[Input(given)] * count, *nodes), tuple(range(count, count + len(nodes))))


@pytest.mark.parametrize("seed", range(4))
def test_integer_kernels(seed):
    rng = random.Random(seed)
    check(*(random_kernel(rng, operations=12) for _ in range(3)))


def test_float_kernels_that_share_units():
    rng = random.Random(0)
    check(*(random_float_kernel(rng, ("f16", "bf16", "f32")) for _ in range(4)))


@pytest.mark.parametrize("form", FORMATS)
def test_every_float_unit(form):
    arith = "addf mulf divf minimumf maximumf minnumf maxnumf"
    math = "fma sqrt roundeven round floor ceil trunc exp"
    keys = [f"{d}.{n}" for d, names in (("arith", arith), ("math", math)) for n in names.split()]
    orders = [(f"arith.cmpf {each}", "i1") for each in ("olt", "oge", "oeq", "one", "ord")]
    converted = [("arith.convertf", other) for other in FORMATS if other != form]
    check(side_by_side(form, *((key, form) for key in keys), *orders, *converted))
    check(side_by_side("i64", ("arith.sitofp", form), ("arith.uitofp", form)))
