"""The designs to choose from: the user's values on each axis, or ones that suit the sources."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from typing import Any

from npu_compile.explore.points import Candidate, Dataflow, Frozen, Shape, as_setting
from npu_compile.hardware.arrays.dataflow import PRESETS, check_shape, read_dataflow
from npu_compile.hardware.sizing import DEFAULT_SHAPES
from npu_compile.support.errors import CompileError
from npu_compile.target.architecture import Architecture
from npu_compile.target.architecture_file import load_architecture
from npu_compile.target.given import Setting, with_settings

LANES = (1, 2, 4, 8, 16, 32)
BUSES = (32, 64, 128, 256, 512)
SIDES = (1, 2, 4, 8, 16)
LARGEST_ARRAY = 2  # No array has more than this many times the default's MACs.
LARGEST_KIB, SCRATCHPADS = 1024, 9  # The search tries at most nine powers of two.


class Pes(Frozen):
    """The merged PEs. Of all the axes, they depend on fusion alone."""

    text: str
    has_vector: bool
    matrix_bytes: int | None  # The matrix engine's wider operand has this size, if there is one.


@dataclass(frozen=True)
class Axes:
    """The values that the user asks for. An axis with none is ours to choose."""

    lanes: tuple[int, ...] = ()
    shapes: tuple[Shape, ...] = ()
    dataflows: tuple[Dataflow, ...] = ()
    kibs: tuple[int, ...] = ()
    fusions: tuple[bool, ...] = (True, False)
    buses: tuple[int | None, ...] = BUSES  # None leaves the key as the shared architecture has it.
    depths: tuple[int | None, ...] = (None,)


def read_axes(base: Architecture, listed: Mapping[str, Sequence[str]], fuse: bool | None) -> Axes:
    """`listed` has values for architecture keys. Failing that, a key set in `base` is fixed."""

    def values(key: str) -> list[Any]:
        section, name = key.split(".")
        given = [load_architecture(None, [f"{key}={text}"]) for text in listed.get(key, ())]
        parts = (getattr(each, section) for each in given or [base])
        found = (getattr(part, name) for part in parts if name in part.model_fields_set)
        return [tuple(map(tuple, v)) if isinstance(v, list) else v for v in found]

    def searched(key: str, usual: tuple[int | None, ...]) -> tuple[int | None, ...]:
        if listed.get(key):
            return tuple(sorted(set(values(key))))
        return (None,) if values(key) else usual

    shapes = (map(int, text.split("x")) for text in values("matrix.shape"))
    dataflows = tuple(dict.fromkeys(values("matrix.dataflow")))
    for dataflow in dataflows:
        read_dataflow(as_setting(dataflow))
    return Axes(
        lanes=tuple(sorted(set(values("vector.lanes")))),
        shapes=tuple(sorted({(m, n, k) for m, n, k in shapes})),
        dataflows=dataflows,
        kibs=tuple(sorted(set(values("scratchpad.kib")))),
        fusions=(True, False) if fuse is None else (fuse,),
        buses=searched("memory.bus_bits", Axes.buses),
        depths=searched("pipeline.depth", Axes.depths),
    )


def fixed_by(settings: tuple[Setting, ...], axes: Axes) -> Axes:
    """Leaves one value on each axis that a source's schedule sets."""
    own = read_axes(with_settings(Architecture(), settings), {}, None)
    names = {"vector.lanes": "lanes", "matrix.shape": "shapes", "matrix.dataflow": "dataflows"}
    for setting in settings:
        if name := names.get(setting.key):
            if getattr(axes, name) not in ((), getattr(own, name)):
                raise setting.refusal("other values are to be searched", "drop one of the two")
            axes = replace(axes, **{name: getattr(own, name)})
    return axes


def designs(axes: Axes, merged: Mapping[bool, Pes], data_bytes: int) -> list[Candidate]:
    """Every combination, for each setting of fusion in `merged`."""
    return [
        Candidate(
            lanes=lanes,
            shape=shape,
            dataflow=dataflow,
            kib=kib,
            fuse=fuse,
            bus_bits=bus,
            depth=depth,
        )
        for fuse, pes in merged.items()
        for (shape, dataflow), lanes, kib, bus, depth in product(
            _arrays(axes, pes.matrix_bytes) if pes.matrix_bytes else [(None, None)],
            axes.lanes or LANES if pes.has_vector else [None],
            axes.kibs or _scratchpads(data_bytes),
            axes.buses,
            axes.depths,
        )
    ]


def _scratchpads(data_bytes: int) -> list[int]:
    """Room for all the data twice over leaves enough for padding."""
    sizes = [1]
    while sizes[-1] < LARGEST_KIB and 1024 * sizes[-1] < 2 * data_bytes:
        sizes.append(2 * sizes[-1])
    return sizes[-SCRATCHPADS:]


def _arrays(axes: Axes, operand_bytes: int) -> list[tuple[Shape, Dataflow]]:
    """The shapes and dataflows that go together. A user's value that fits none is refused."""
    most = LARGEST_ARRAY * prod(DEFAULT_SHAPES[operand_bytes])
    usual = [(m, n, k) for m, n, k in product(SIDES, repeat=3) if m * n * k <= most]
    pairs = product(axes.shapes or usual, axes.dataflows or PRESETS)
    refusals = {pair: _refusal(*pair) for pair in pairs}
    for value in (*axes.shapes, *axes.dataflows):
        its = [refusal for pair, refusal in refusals.items() if value in pair]
        if None not in its:
            raise next(filter(None, its))
    return [pair for pair, refusal in refusals.items() if refusal is None]


def _refusal(shape: Shape, dataflow: Dataflow) -> CompileError | None:
    try:
        check_shape(read_dataflow(as_setting(dataflow)), shape)
    except CompileError as error:
        return error
    return None


def summary(space: Sequence[Candidate]) -> str:
    """The axes that these designs have, as in "lanes 1 to 32; fused and unfused"."""

    def span(values: Sequence[object]) -> str:
        several = f"{values[0]} to {values[-1]}"
        return several if len(values) > 3 else ", ".join(map(str, values))

    arrays = sorted({(d.macs, d.array) for d in space if d.shape})
    sizes = f"{len(arrays)} arrays of {arrays[0][0]} to {arrays[-1][0]} MACs" if arrays else ""
    lanes = sorted({d.lanes for d in space if d.lanes})
    buses = sorted({d.bus_bits for d in space if d.bus_bits})
    depths = sorted({d.depth for d in space if d.depth})
    parts = [
        f"lanes {span(lanes)}" if lanes else "",
        sizes if len(arrays) > 3 else ", ".join(f"array {name}" for _, name in arrays),
        ", ".join(dict.fromkeys(d.flow for d in space if d.flow)),
        f"{span(sorted({d.kib for d in space}))} KiB",
        f"bus {span(buses)} bits" if buses else "",
        f"delay target {span(depths)}" if depths else "",
        " and ".join(dict.fromkeys("fused" if d.fuse else "unfused" for d in space)),
    ]
    return "; ".join(filter(None, parts))
