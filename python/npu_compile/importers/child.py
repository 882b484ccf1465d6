"""Imports a network and checks it, in a process of its own: frameworks and converters may crash."""

import logging
import os
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from logging.handlers import BufferingHandler
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from torch_mlir import ir
from torch_mlir.dialects import torch as torch_dialect

from npu_compile.dialects import marks
from npu_compile.dialects.passes import run_upstream
from npu_compile.frontend.state import State, bind
from npu_compile.importers import decoders, fold, integers, requantise
from npu_compile.importers.accuracy import QUANTISATION
from npu_compile.importers.check.compare import check
from npu_compile.importers.lower.function import lower
from npu_compile.importers.network import REPLACE, Network, first_line
from npu_compile.importers.numbers import Numbers
from npu_compile.importers.rewrite import rewrite
from npu_compile.importers.weights import packed
from npu_compile.importers.weights.quantise import quantise_weights
from npu_compile.importers.weights.rules import keep_narrow
from npu_compile.support.errors import CompileError, Location
from npu_compile.toolchain import process, tools


@dataclass
class _Outcome:
    failure: Exception | None = None
    warnings: list[str] = field(default_factory=list)
    tools: dict[str, str] = field(default_factory=dict)
    state: list[State] = field(default_factory=list)


def import_network(read: Callable[[], Network], filename: str, numbers: Numbers) -> ir.Module:
    """Only the child calls `read`, so only it loads the framework."""
    with TemporaryDirectory(prefix="npu-compile-") as folder:
        doing = Path(folder, "doing")  # The child names each layer here, in case it crashes on one.
        made = Path(folder, "made.mlirbc")
        doing.write_text("the model", "utf-8")
        try:
            outcome = process.call_isolated(lambda: _in_child(read, filename, doing, made, numbers))
        except process.Crash as crash:
            message = f"cannot import {doing.read_text('utf-8')}: the importer {crash}"
            raise CompileError(message, Location(filename), REPLACE) from None
        for warning in outcome.warnings:
            logging.getLogger(__name__).warning("%s", warning)
        for tool in outcome.tools.items():
            tools.record(*tool)
        if outcome.failure:
            raise outcome.failure
        module = ir.Module.parse(made.read_bytes())
    bind(module, outcome.state)
    run_upstream(module, "cse")
    return module


def _in_child(
    read: Callable[[], Network], filename: str, doing: Path, made: Path, numbers: Numbers
) -> _Outcome:
    def announce(what: object) -> None:
        doing.write_text(str(what), "utf-8")

    outcome, heard = _Outcome(), _silence()
    try:
        with tools.recording() as outcome.tools, np.errstate(all="ignore"):
            torch_dialect.register_dialect(ir.Context.current)
            network = read()
            if numbers.weight_bits:
                quantise_weights(network, numbers.weight_bits)
            rewrite(network, [*packed.RULES, *integers.RULES, *fold.RULES, *decoders.RULES])
            keep_narrow(network, numbers.products)
            if not numbers.float_rescales:
                requantise.in_integers(network)
            lowered = lower(network, announce)
            if network.quantisation:
                text = network.quantisation.model_dump_json()
                marks.put(lowered.module.operation, QUANTISATION, text)
            announce("the model")
            with made.open("wb") as stream:
                lowered.module.operation.write_bytecode(stream)
            check(network, lowered)
            outcome.state = network.state
    except (CompileError, OSError) as error:
        outcome.failure = error
    except MemoryError:
        outcome.failure = MemoryError()
    except Exception as error:
        outcome.failure = _internal(error, doing.read_text("utf-8"), filename)
    outcome.warnings = [record.getMessage() for record in heard.buffer]
    return outcome


def _internal(error: Exception, doing: str, filename: str) -> CompileError:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    cause = f"{type(error).__name__} at {Path(frame.filename).name}:{frame.lineno}"
    remedy = "unless the model is damaged, this is a bug in npu-compile; please report it"
    message = f"cannot import {doing}: {cause}: {first_line(error)}"
    failure = CompileError(message, Location(filename), remedy)
    failure.add_note(traceback.format_exc())
    return failure


def _silence() -> BufferingHandler:
    """The frameworks chatter. Our own warnings are kept, for the parent to give."""
    nowhere = os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 1)
    os.dup2(nowhere, 2)
    heard, log = BufferingHandler(capacity=2**31), logging.getLogger("npu_compile")
    heard.setLevel(logging.WARNING)
    log.handlers, log.propagate = [heard], False
    return heard
