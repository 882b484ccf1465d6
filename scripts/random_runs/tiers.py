"""Ways to run a random program. Each checks another part of the compiler against NumPy.

RTL costs seconds a program. So most tiers stop before the firmware, and run the IR on the host.
"""

import ctypes
import re
import traceback
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
from torch_mlir import ir, rewrite
from torch_mlir.execution_engine import ExecutionEngine
from torch_mlir.passmanager import PassManager

from npu_compile import driver, simulation
from npu_compile.dialects import passes
from npu_compile.dialects.base import context, walk
from npu_compile.driver.phases import Given, phases_of
from npu_compile.frontend.read import read_program
from npu_compile.lowering.allocate import Allocate
from npu_compile.lowering.bufferize import Bufferize
from npu_compile.lowering.codegen.symbols import name_functions, take_data
from npu_compile.lowering.signature import read_signature
from npu_compile.reference.host import Reference
from npu_compile.reference.native import library_symbols
from npu_compile.reference.processor import pin_to_baseline
from npu_compile.support.errors import CompileError
from npu_compile.target.existing import load_npu

NOISE = 0x5B  # Memory that nothing has written holds this byte.
# The reference cannot run what these leave, or they change the entry's type. The JIT covers them.
NOT_AUDITED = re.compile(r".*(llvm|-to-cf|unrealized|out-params|to-funcs)")


class Outcome(NamedTuple):
    verdict: str  # It is "right", "refused", "wrong" or "crashed".
    detail: str = ""


def check(tier, program, npu):
    """Runs `program` through one of the TIERS, for the NPU in the folder `npu`."""
    with TemporaryDirectory() as folder:
        (source := Path(folder, "kernel.mlir")).write_text(program.text)
        request = driver.Request(output=Path(folder, "out"), source=source, npu=npu)
        try:
            faults = TIERS[tier](program.f, request)
        except CompileError as error:
            is_ours = error.message.startswith("internal error")
            return Outcome("crashed" if is_ours else "refused", error.message)
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            return Outcome("crashed", f"{Path(place.filename).name}, {place.name}: {error!r}")
    return Outcome("wrong", "; ".join(faults)) if faults else Outcome("right")


def differences(f, outputs):
    """The ports whose bits differ from NumPy's. One that is not among `outputs` keeps its input."""
    actual = {f"argument{n}": array for n, array in enumerate(f.inputs)} | outputs
    found = []
    for name, want in f.expected.items():
        got = np.asarray(actual[name])
        assert (got.shape, got.dtype) == (want.shape, want.dtype), name
        bits = f"u{want.itemsize}"
        if ((got.view(bits) != np.array(want).view(bits)) & ((got == got) | (want == want))).any():
            found.append(name)
    return found


def reference(f, request):
    with context():
        module = read_program(request.source)
        return _interpreted(f, module, read_signature(module), request.source)


def _interpreted(f, module, signature, beside):
    (file := beside.with_name("imported.mlir")).write_text(str(module))
    expected = Reference(file, signature).evaluate(f.inputs)
    if any(mask.any() for mask in expected.undefined):
        return ["undefined elements"]
    return differences(f, dict(zip(signature.outputs, expected.outputs)))


@cache
def _description(npu):
    return load_npu(npu).description


def _compiled(f, request, choose_passes):
    given = Given(request, _description(request.npu), quick=True)
    with context():
        module = read_program(request.source)
        signature = read_signature(module)
        passes.run_passes(module, phases_of("source", given)["normalise"])
        passes.run_passes(module, choose_passes(given))
        return _on_the_host(f, module, signature, phases_of("cpu", given)["codegen"])


def cpu(f, request):
    return _compiled(f, request, lambda given: phases_of("cpu", given)["bufferize"])


def dispatch(f, request):
    """Fusion and dispatch for the NPU, after which the core does all the work."""
    last = [Bufferize(), Allocate(request.architecture.memory.mib)]
    return _compiled(f, request, lambda given: [*phases_of("npu", given)["dispatch"], *last])


def plan(f, request):
    """The planner's tile loops, with their transfers and jobs done one after another."""

    def up_to_the_plan(given):
        phases = phases_of("npu", given)
        return [*phases["dispatch"], *phases["plan"], Allocate(given.npu.memory.mib)]

    return _compiled(f, request, up_to_the_plan)


def _on_the_host(f, module, signature, codegen):
    """Lowers as for the firmware, with its 32-bit indices, but lets the JIT make the code."""
    name_functions(module, signature.symbol)
    for op in walk(module, "memref.global"):
        if "initial_value" not in op.attributes:  # It is the scratchpad.
            op.attributes["initial_value"] = ir.UnitAttr.get()
    memory = {
        item.symbol: np.full(item.size, NOISE, np.uint8)
        if item.values is None
        else item.element.stored(item.values).copy()
        for item in take_data(module, signature.name)
    }
    passes.run_passes(module, codegen)
    for name in "llvm.target_triple", "llvm.data_layout", "dlti.dl_spec":
        del module.operation.attributes[name]
    pin_to_baseline(module, signature.symbol)
    engine = ExecutionEngine(module, opt_level=0)
    symbols = {name: array.ctypes.data for name, array in memory.items()}
    for name, address in (symbols | library_symbols(module)).items():
        engine.raw_register_runtime(name, ctypes.c_void_p(address))
    ports = {name: np.empty(want.shape, want.dtype) for name, want in f.expected.items()}
    for number, array in enumerate(ports.values()):
        array.reshape(-1).view(np.uint8)[:] = NOISE
        if number < len(f.inputs):
            array[...] = f.inputs[number]
    # The JIT takes the address of each argument, and an argument is itself a buffer's address.
    buffers = np.array([array.ctypes.data for array in ports.values()], np.uintp)
    arguments = buffers.ctypes.data + buffers.itemsize * np.arange(len(buffers), dtype=np.uintp)
    entry = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(engine.raw_lookup(signature.symbol))
    entry(arguments.ctypes.data)
    return differences(f, ports)


def rtl(f, request):
    """The whole flow, and a run under stress. Its own verdict must be a match too."""
    driver.compile(request)
    return _simulated(f, request, stress=True)[1]


def model(f, request):
    """The whole flow, and a run on the fast model."""
    driver.compile(request)
    return _simulated(f, request, simulator="model")[1]


def both(f, request):
    """The model must give the RTL's jobs and bytes, and its cycles within 5%."""
    driver.compile(request)
    (real, faults), (run, more) = (_simulated(f, request, simulator=s) for s in ("rtl", "model"))
    if faults or more:
        return faults or [f"on the model, {fault}" for fault in more]
    slack = {"jobs": 0, "dma_bytes": 0, "cycles": 0.05 * real.cycles}
    return [
        f"{name}: {getattr(run, name)} on the model, {getattr(real, name)} on RTL"
        for name, most in slack.items()
        if abs(getattr(run, name) - getattr(real, name)) > most
    ]


def _simulated(f, request, **conditions):
    try:
        run = simulation.run(request.output, f.inputs, **conditions)
    except CompileError as error:  # A hang or a trap is no refusal.
        return None, [error.message]
    with context():
        names = read_signature(read_program(request.source)).outputs
    return run, differences(f, dict(zip(names, run.outputs))) + ["no match"] * (not run.match)


def upstream_passes(f, request):
    """The upstream passes that compiling this program runs, with their options."""
    with patch.object(passes, "PassManager", wraps=PassManager) as spy:
        cpu(f, request)
        dispatch(f, request)
    pipelines = ",".join(call.args[0] for call in spy.parse.call_args_list)
    pipelines = re.sub(r"\{disable-patterns=.*?\}(?=[,)])", "", pipelines)  # That is a guard.
    names = re.findall(r"(?<=[(,])[\w-]+(?:\{[^}]*\})?(?=[,)])", pipelines)
    return [name for name in dict.fromkeys(names) if not NOT_AUDITED.match(name)]


def audit(f, request):
    """Runs each upstream pass alone, and the folds alone, with none of our guards around them.

    It names those that change the result. They are faults of MLIR that the compiler has to avoid.
    """
    with context():
        signature = read_signature(read_program(request.source))
    wrong = []
    for name in ["folds", *upstream_passes(f, request)]:
        with context():
            module = ir.Module.parse(request.source.read_text())
            before = str(module)
            if name == "folds":
                rewrite.apply_patterns_and_fold_greedily(
                    module, rewrite.RewritePatternSet().freeze()
                )
            else:
                nested = f"func.func({name})" if "tosa" in name else name
                try:
                    PassManager.parse(f"builtin.module({nested})").run(module.operation)
                except ir.MLIRError:
                    if not _verifies(module):
                        wrong.append(f"{name.partition('{')[0]} (invalid IR)")
                    continue  # Otherwise it only needs other passes before it.
            if str(module) != before:
                (changed := request.source.with_name("changed.mlir")).write_text(str(module))
                if _interpreted(f, read_program(changed), signature, changed):
                    wrong.append(name.partition("{")[0])
    return wrong


def _verifies(module):
    try:
        return module.operation.verify()
    except ir.MLIRError:
        return False


TIERS = {tier.__name__: tier for tier in (reference, dispatch, cpu, plan, model, rtl, both, audit)}
