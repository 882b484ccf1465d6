"""The pass `phs-aggregate`."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from torch_mlir import ir

from npu_compile.dialects.base import source_location, walk
from npu_compile.dialects.passes import Pass
from npu_compile.pe.dialect import ENGINES, engine_of, read_kernels, write_pe
from npu_compile.pe.merge.merger import merge
from npu_compile.support.errors import CompileError


@dataclass(frozen=True)
class PhsAggregate(Pass):
    """Merges the PEs of each engine into one, which records its kernels and their settings."""

    name: ClassVar[str] = "phs-aggregate"
    constants: Literal["auto", "registers"] = "auto"

    def apply(self, module: ir.Module) -> None:
        for engine in ENGINES:
            pes = [pe for pe in walk(module, "phs.pe") if engine_of(pe) == engine]
            if not pes:
                continue
            kernels = [named for pe in pes for named in read_kernels(pe)]
            try:
                datapath = merge(kernels, self.constants, fixed_streams=engine != "vector")
            except CompileError as error:
                error.location = error.location or source_location(pes[0].location)
                raise
            with ir.InsertionPoint(pes[0]):
                write_pe(datapath, engine)
            for pe in pes:
                pe.erase()
