"""Runs a case in TensorFlow Lite Micro and as we import it, and compares the results."""

import pickle
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from tflite_micro.python.tflite_micro.runtime import Interpreter

from npu_compile.dialects.base import context
from npu_compile.importers.read import read_source
from npu_compile.lowering.signature import read_signature
from npu_compile.reference.host import Reference
from npu_compile.support.errors import CompileError
from npu_compile.toolchain import process

FAILURES = ("WRONG", "REFUSED")


def on_micro(data, samples, count=1):
    """The results of one call after another, or None if Micro refuses the model or aborts."""
    with TemporaryDirectory() as folder:
        file = Path(folder, "results")

        def run():
            results, interpreter = [], Interpreter.from_bytes(data, arena_size=1 << 22)
            for inputs in samples:
                for index, array in enumerate(inputs):
                    interpreter.set_input(array, index)
                interpreter.invoke()
                results.append([interpreter.get_output(index) for index in range(count)])
            file.write_bytes(pickle.dumps(results))

        return None if process.isolated(run, quiet=True) else pickle.loads(file.read_bytes())


def on_host(data, samples, **options):
    with TemporaryDirectory() as folder, context():
        model, source = Path(folder, "my model.tflite"), Path(folder, "source.mlirbc")
        model.write_bytes(data)
        module = read_source(model, **options)
        with source.open("wb") as stream:
            module.operation.write_bytecode(stream)
        reference, results = Reference(source, read_signature(module)), []
        for inputs in samples:
            results.append(reference.run(inputs))
            reference.state = reference.evaluate(inputs).state
        return results


def difference(got, want):
    """Integers must be equal. Floats may be summed in another order."""
    if (got.dtype, got.size) != (want.dtype, want.size):
        return f"{got.dtype}{got.shape} should be {want.dtype}{want.shape}"
    got, want = got.reshape(-1), want.reshape(-1)
    wrong = got != want
    if want.dtype.kind == "f":
        typical = np.median(abs(want)) if want.size else 0
        wrong = ~np.isclose(got, want, 1e-5, 1e-5 * max(typical, 0.1), equal_nan=True)
    if wrong.any():
        return f"{wrong.sum()} of {wrong.size}, such as {got[wrong][0]} for {want[wrong][0]}"
    return ""


def judge(case, seed=0):
    """A verdict, and what is behind it."""
    rng = np.random.default_rng(seed)
    data, samples = case.flatbuffer(), [case.sample(rng, spread) for spread in (1, 1, 1 / 8)]
    oracle = case.twin.flatbuffer() if case.twin else data
    wanted = on_micro(oracle, samples, len(case.outputs))
    try:
        results = on_host(data, samples)
    except CompileError as error:
        return ("REFUSED" if wanted else "refused, as by Micro"), error.message
    if wanted is None:
        return "compiles, but Micro does not run it", ""
    if not case.is_defined:
        return "compiles, but Micro's result is undefined", ""
    pairs = (pair for both in zip(results, wanted) for pair in zip(*both, strict=True))
    found = next(filter(None, (difference(*pair) for pair in pairs)), "")
    if found:
        return "WRONG", found
    return "agrees, once Micro's bias is widened" if case.twin else "agrees", ""
