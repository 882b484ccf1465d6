"""Compares what a kernel of `npu_compile.lang` compiles to with the kernel run as Python."""

import numpy as np

from helpers.host import reference_of
from npu_compile.dialects.base import context
from npu_compile.lang.types import ArrayType


def text_of(program, write=None):
    with context():
        module = write(program) if write else program.build_module()
        module.operation.verify()
        return str(module)


def inputs_for(kernel, seed=0):
    """Integers cover their whole range, so that they overflow."""
    rng, inputs = np.random.default_rng(seed), []
    for name in kernel.signature.parameters:
        kind = kernel.types[name]
        element, shape = (kind.element, kind.shape) if isinstance(kind, ArrayType) else (kind, ())
        if element.kind == "f":
            values = rng.uniform(-2, 2, shape).astype(element.dtype)
        else:
            values = rng.integers(*element.range, shape, element.dtype, endpoint=True)
        inputs.append(values)
    return inputs


def in_python(kernel, inputs):
    """What it returns, and then the other arguments that it changes."""
    copies = [np.array(each) for each in inputs]
    returned = kernel(*copies)
    results = list(returned) if isinstance(returned, tuple) else [returned] * (returned is not None)
    changed = (a for a, b in zip(copies, inputs) if a.tobytes() != np.asarray(b).tobytes())
    return results + [a for a in changed if not any(a is result for result in results)]


def assert_same(got, want, tolerance=0):
    assert len(got) == len(want)
    for a, b in zip(got, want):
        if tolerance:
            np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance)
        else:
            np.testing.assert_array_equal(a, b)


def check_on_the_host(kernel, inputs=None, tolerance=0, write=None):
    """Returns the text of its module."""
    inputs = inputs_for(kernel) if inputs is None else inputs
    text = text_of(kernel, write)
    expected = reference_of(text).evaluate(inputs)
    assert not any(each.any() for each in expected.undefined), expected.cause
    assert_same(expected.outputs, in_python(kernel, inputs), tolerance)
    return text
