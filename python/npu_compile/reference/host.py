"""The source program, run on the host by MLIR's JIT, with none of our optimisations."""

import ctypes
import mmap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from torch_mlir import ir
from torch_mlir.execution_engine import ExecutionEngine

from npu_compile.dialects.base import context, entry_function, walk
from npu_compile.dialects.elements import Array, Element
from npu_compile.dialects.inexact import keep_math_unfolded
from npu_compile.dialects.passes import run_upstream
from npu_compile.frontend.decompose import decompose
from npu_compile.lowering.bufferize import isolate_entry, one_shot
from npu_compile.lowering.codegen.lower import lower_loops, lower_to_loops
from npu_compile.lowering.codegen.numerics import LIBRARY_PREFIX
from npu_compile.lowering.codegen.symbols import Data, name_functions, take_data
from npu_compile.lowering.out_parameters import results_to_parameters
from npu_compile.lowering.signature import Signature
from npu_compile.reference.guards import TABLE, Column, Site, add_guards
from npu_compile.reference.processor import pin_to_baseline
from npu_compile.support.errors import AGAIN, CompileError, Location
from npu_compile.toolchain import elf, libraries, process

_OTHER_INPUTS = "give --input files on which the program is defined"

# Stand-ins for undefined results: KEEP, VALUE and NOISE of the guards' table, for a width.
Probe = Callable[[int], tuple[int, int, int]]
_PROBES: tuple[Probe, ...] = (
    lambda bits: (0, 0, 0),
    lambda bits: (0, 0x5B5B5B5B5B5B5B5B >> 64 - bits | 1, 0x1E3779B97F4A7C15),
    lambda bits: (0, -1, 0),
    lambda bits: (0, 1, 0),
    lambda bits: (-1, 0, 0),
    lambda bits: (0, -(1 << bits - 1), 0),
    lambda bits: (0, (1 << bits - 1) - 1, 0),
    lambda bits: (0, 2, 0x3C6EF372FE94F82B),
    lambda bits: (0, -2, 0x510E527FADE682D1),
    lambda bits: (0, 3, 0x1F83D9ABFB41BD6B),
)


class UndefinedError(CompileError):
    """The source has no meaning on these inputs."""


@dataclass(frozen=True)
class Expected:
    outputs: list[Array]
    undefined: list[Array]  # for each output, a mask of the elements that may be anything
    cause: Site | None


class Reference:
    def __init__(self, source: Path, signature: Signature, optimised: bool = True) -> None:
        """Without `optimised` it is made several times sooner, and runs as much slower."""
        self.signature = signature
        with context():
            try:
                module = ir.Module.parse(source.read_bytes())
            except ir.MLIRError:
                raise CompileError("this file is damaged", Location(str(source)), AGAIN) from None
            data, self.sites = lower_for_host(module, signature)
            self.table = _shared(len(self.sites) * len(Column), np.int64).reshape(-1, len(Column))
            self.data = {item.symbol: _initial(item) for item in data} | {TABLE: self.table}
            symbols = {name: array.ctypes.data for name, array in self.data.items()}
            self.engine = ExecutionEngine(module, opt_level=int(optimised))
            for name, address in (symbols | _library_symbols(module)).items():
                self.engine.raw_register_runtime(name, ctypes.c_void_p(address))
        self.entry = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(
            self.engine.raw_lookup(signature.symbol)
        )

    def evaluate(self, inputs: Sequence[Array], most_steps: int | None = None) -> Expected:
        """`most_steps` bounds each loop whose length depends on the data."""

        def attempt(probe: Probe, only: Site | None = None) -> list[Array]:
            self._arm(probe, only, most_steps)
            return self._execute(inputs)

        def varying(probes: Sequence[Probe], only: Site | None = None) -> list[Array]:
            masks = [np.zeros(output.shape, bool) for output in outputs]
            for probe in probes:
                for mask, first, other in zip(masks, outputs, attempt(probe, only), strict=True):
                    mask |= differing(first, other)
            return masks

        outputs = attempt(_PROBES[0])
        suspects = self._sites_hit()
        masks = varying(_PROBES[1:] if suspects else _PROBES[1:3])
        if not any(mask.any() for mask in masks):
            return Expected(outputs, masks, None)
        suspects += [site for site in self.sites if site.kind == "unwritten"]
        guilty = (s for s in suspects if any(mask.any() for mask in varying(_PROBES[1:3], s)))
        return Expected(outputs, varying(_PROBES[1:]), next(guilty, suspects[0]))

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        """One run, in which whatever is undefined is noise."""
        self._arm(_PROBES[1], None, None)
        return self._execute(inputs)

    def _arm(self, probe: Probe, only: Site | None, most_steps: int | None) -> None:
        for row, site in zip(self.table, self.sites, strict=True):
            row[:] = (0, *(probe if only in (None, site) else _PROBES[0])(site.bits))
            if site.kind == "loop":
                row[Column.VALUE] = min(most_steps or 2**62, 2**62)

    def _execute(self, inputs: Sequence[Array]) -> list[Array]:
        ports = self.signature.ports
        buffers = {
            name: _shared(port.count * _on_host(port.element).bytes, np.uint8)
            for name, port in ports.items()
        }
        for (name, port), values in zip(ports.items(), inputs, strict=False):
            buffers[name][:] = _on_host(port.element).stored(values)
        addresses = np.array([buffer.ctypes.data for buffer in buffers.values()], np.uintp)
        # The JIT takes the address of each argument, and a buffer is itself passed as an address.
        indirect = addresses.ctypes.data + addresses.itemsize * np.arange(
            len(ports), dtype=np.uintp
        )
        packed = np.where([port.scalar for port in ports.values()], addresses, indirect)
        status = process.isolated(lambda: self.entry(packed.ctypes.data))
        for site in self._sites_hit():
            if site.kind in ("fatal", "loop"):
                raise UndefinedError(f"on these inputs, {site.what}", site.location, _OTHER_INPUTS)
        if status:
            message = f"on these inputs, the source program {process.ending(status)} on the host"
            raise UndefinedError(message, remedy="look for undefined behaviour in it")
        return [
            _on_host(port.element).loaded(buffers[name]).reshape(port.shape).copy()
            for name, port in self.signature.outputs.items()
        ]

    def _sites_hit(self) -> list[Site]:
        return [
            site for site, hit in zip(self.sites, self.table[:, Column.HIT], strict=True) if hit
        ]


def differing(a: Array, b: Array) -> Array:
    """Where the bits differ. Any NaN stands for any other."""
    if a.dtype.kind == "c":
        return np.asarray(differing(a.real, b.real) | differing(a.imag, b.imag))
    bits = f"u{a.itemsize}"
    with np.errstate(invalid="ignore"):
        return np.asarray((a.view(bits) != b.view(bits)) & ~(np.isnan(a) & np.isnan(b)))


def lower_for_host(module: ir.Module, signature: Signature) -> tuple[list[Data], list[Site]]:
    """Leaves the LLVM dialect. Returns the globals that it took out, and the guards it put in."""
    _bufferize(module, signature)
    data = take_data(module, signature.name)
    sites = add_guards(module)
    lower_to_loops(module)
    lower_loops(module)
    pin_to_baseline(module, signature.symbol)
    return data, sites


def _bufferize(module: ir.Module, signature: Signature) -> None:
    isolate_entry(module)
    keep_math_unfolded(module)
    run_upstream(module, "symbol-dce")
    name_functions(module, signature.symbol)
    decompose(module)
    run_upstream(module, "convert-elementwise-to-linalg", "linalg-generalize-named-ops")
    keep_math_unfolded(module)  # again, in the bodies that are new
    one_shot(module)
    run_upstream(module, "linalg-generalize-named-ops")
    entry = entry_function(module)
    results_to_parameters(entry, in_place=False)
    entry.attributes["llvm.bareptr"] = ir.UnitAttr.get()


def _on_host(element: Element) -> Element:
    return Element("i64") if element.name == "index" else element


def _initial(item: Data) -> Array:
    """A run may write to it, but only in its own copy of the process."""
    if item.values is None:
        return np.zeros(2 * item.size, np.uint8)  # room for 64-bit indices
    return _on_host(item.element).stored(item.values).copy()


def _shared(count: int, dtype: type) -> Array:
    return np.frombuffer(mmap.mmap(-1, max(1, count * np.dtype(dtype).itemsize)), dtype, count)


def _library_symbols(module: ir.Module) -> dict[str, int]:
    names = [op.attributes["sym_name"].value for op in walk(module, "llvm.func")]
    names = [name for name in names if name.startswith(LIBRARY_PREFIX)]
    if any(_needs_builtins(value.type) for op in walk(module) for value in op.results):
        offered, own = elf.symbols(libraries.host_library()), ctypes.CDLL(None)
        builtins = [name for name, at in offered.items() if at and name.startswith("__")]
        names += [name for name in builtins if not hasattr(own, name)]
    if not names:
        return {}
    library = ctypes.CDLL(str(libraries.host_library()))
    return {name: ctypes.cast(library[name], ctypes.c_void_p).value or 0 for name in names}


def _needs_builtins(kind: ir.Type) -> bool:
    """Whether the host may lack instructions for it."""
    kind = kind.element_type if isinstance(kind, ir.VectorType) else kind
    is_wide = isinstance(kind, ir.IntegerType | ir.FloatType) and kind.width > 64
    return is_wide or isinstance(kind, ir.F16Type | ir.BF16Type)
