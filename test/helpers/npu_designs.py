"""Small NPUs that between them take every path of the RTL. Each is generated once."""

import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from helpers.kernels import kernel
from npu_compile.hardware.generate import generate_from
from npu_compile.pe.merge.merger import merge
from npu_compile.target.architecture_file import load_architecture
from npu_compile.target.description import Npu

WIDEN = "%p = extsi %a : i8 to i32; %q = extsi %b : i8 to i32"
BODIES = {
    "add8": ("i8 i8", "%y = addi %a, %b : i8", "i8"),
    "add32": ("i32 i32", "%y = addi %a, %b : i32", "i32"),
    "sub64": ("i64 i64", "%y = subi %a, %b : i64", "i64"),
    "min32": ("i32 i32", "%y = minsi %a, %b : i32", "i32"),
    "scale16": ("i16 i16!", "%y = muli %a, %b : i16", "i16"),
    "fill": ("i16!", "%y = addi %a, %a : i16", "i16"),
    "pair": ("i16 i16 i16", "%y = addi %a, %b : i16; %z = xori %a, %c : i16", "i16 i16"),
    "narrow": ("i32 i32", "%s = addi %a, %b : i32; %y = trunci %s : i32 to i8", "i8"),
    "multiply": ("i8 i8", f"{WIDEN}; %y = muli %p, %q : i32", "i32"),
    "offset": ("i8 i8 i32!", f"{WIDEN}; %s = subi %p, %c : i32; %y = addi %s, %q : i32", "i32"),
    "multiply4": ("i8 i4", f"{WIDEN.replace('%b : i8', '%b : i4')}; %y = muli %p, %q : i32", "i32"),
    "mix4": (
        "i32 i32 i4",
        "%w = extsi %c : i4 to i32; %m = xori %b, %w : i32; %y = addi %a, %m : i32",
        "i32",
    ),
    "raised": (
        "i32 i16",
        "%w = extsi %a : i32 to i64; %v = extsi %b : i16 to i64; %k = constant 16 : i64;"
        " %s = shli %v, %k : i64; %y = muli %w, %s : i64",
        "i64",
    ),
    "xor16": ("i16 i16", "%y = xori %a, %b : i16", "i16"),
    # Its result depends on the order of the elements.
    "horner": ("i16 i16 i16!", "%m = muli %a, %c : i16; %y = addi %m, %b : i16", "i16"),
}
MAC = {"combine": "multiply", "reduce": "add32"}

DESIGNS = {
    "vector": (
        {"vector": "add8 sub64 scale16 fill pair horner"},
        "vector.lanes=3 vector.stages=2 memory.bus_bits=64 scratchpad.kib=40",
    ),
    "broadcast": (
        {"vector": "add32 narrow", "combine": "multiply offset", "reduce": "add32 min32"},
        "matrix.shape=4x4x4 matrix.window=3 vector.lanes=8 vector.stages=0 memory.bus_bits=512 "
        "scratchpad.kib=32 dma.port_bits=128 "
        "dma.shuffles=on dma.gathers=on",
    ),
    "backwards": (
        {"vector": "add32", **MAC},
        "matrix.shape=3x4x1 matrix.dataflow=[[1,0,0],[0,1,0],[-1,2,1]] vector.lanes=3 "
        "vector.stages=1 memory.bus_bits=32 scratchpad.kib=32 name=other",
    ),
    "in-order": (
        {"vector": "xor16", "combine": "xor16", "reduce": "horner"},
        "matrix.shape=1x2x3 matrix.dataflow=weight-stationary matrix.stages=3 "
        "vector.lanes=2 memory.bus_bits=1024 scratchpad.kib=32",
    ),
    "output-stationary": (MAC, "matrix.shape=4x4x1 matrix.dataflow=output-stationary"),
    "weight-stationary": (MAC, "matrix.shape=1x4x4 matrix.dataflow=weight-stationary"),
    "cube": ({"vector": "add32 narrow", **MAC}, "vector.lanes=16 matrix.window=3"),
    "sparing": (
        {"vector": "add32 mix4", "combine": "multiply multiply4", "reduce": "add32"},
        "matrix.shape=2x2x2 vector.lanes=2 vector.stages=5 memory.bus_bits=32 scratchpad.kib=8 "
        "loops.levels=5 loops.zero_trips=true",
    ),
    "dma": ({}, "memory.bus_bits=64 scratchpad.kib=24"),
    "moves": ({}, "dma.shuffles=on dma.gathers=on"),
    "smallest": (MAC, "matrix.shape=1x1x1 matrix.stages=0 memory.bus_bits=32 scratchpad.kib=1"),
    "no-readers": ({"vector": "fill"}, "vector.lanes=1"),
}


@dataclass(frozen=True)
class Design:
    hw: Path
    npu: Npu


def datapaths(engines):
    return {
        engine: merge(
            [(name, kernel(*BODIES[name])) for name in names.split()],
            fixed_streams=engine != "vector",
        )
        for engine, names in engines.items()
    }


def generate_into(hw, engines, settings):
    architecture = load_architecture(None, settings.split())
    return Design(hw, generate_from(datapaths(engines), architecture, hw).description)


@cache
def _folder():
    return tempfile.TemporaryDirectory(prefix="npu-designs-")


@cache
def design(name):
    return generate_into(Path(_folder().name) / name, *DESIGNS[name])
