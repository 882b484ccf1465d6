"""An NPU's transistors from its description alone. `scripts/bench area` compares it with Yosys."""

from collections.abc import Iterator

from npu_compile.description import MatrixEngine, Npu, Streamer, VectorEngine
from npu_compile.hardware.area.model import Area, Block, Kind, scratchpad
from npu_compile.phs import cost
from npu_compile.phs.bits import ONE, ones, trimmed
from npu_compile.phs.datapath import Datapath, Port
from npu_compile.phs.units import Shape
from npu_compile.toolchain.technologies import Gates

Item = tuple[str, Kind, float]


def estimate(npu: Npu) -> Area:
    items = [
        *(_matrix(npu, npu.matrix) if npu.matrix else ()),
        *(_vector(npu, npu.vector) if npu.vector else ()),
        *_common(npu),
    ]
    return Area(
        technology=Gates.name,
        unit=Gates.unit,
        depth_unit=Gates.depth_unit,
        estimated=True,
        blocks=[Block(name=name, kind=kind, logic=round(logic)) for name, kind, logic in items],
        memories=[scratchpad(npu)],
    )


def _common(npu: Npu) -> Iterator[Item]:
    banks, bus = npu.scratchpad.banks, npu.memory.bus_bits
    ports = 3 + sum(each.rows for each in _streamers(npu))
    yield "interconnect", "interconnect", 350 * banks * ports
    yield "DMA in", "dma", 105_000 + 145 * bus
    yield "DMA out", "dma", 105_000 + 210 * bus + 1000 * banks
    yield "control port", "control", 60_000 + 750 * banks


def _matrix(npu: Npu, engine: MatrixEngine) -> Iterator[Item]:
    m, n, k = engine.shape
    bits = engine.reduce.results[0]
    pe = k * (_pe(engine.combine) + 0.8 * _pe(engine.reduce)) + 28 * bits * engine.stages * k
    yield "matrix array", "engine", m * n * (pe + 37 * bits * (3 * engine.interleave + 1))
    for name, each in (("reader a", engine.a), ("reader b", engine.b)):
        yield f"matrix {name}", "streamer", _reader(npu, each)
    yield "matrix initial reader", "streamer", _reader(npu, engine.initial)
    yield "matrix writer", "streamer", _writer(engine.result)
    yield "matrix queue", "queue", 172_000
    yield "matrix sequencer", "control", 30_000


def _vector(npu: Npu, engine: VectorEngine) -> Iterator[Item]:
    datapath = engine.datapath
    registers = 28 * engine.stages * (sum(datapath.streams) + sum(datapath.results))
    yield "vector array", "engine", engine.lanes * (_pe(datapath) + registers)
    yield "vector readers", "streamer", sum(_reader(npu, each) for each in engine.readers)
    yield "vector writers", "streamer", sum(map(_writer, engine.writers))
    yield "vector queue", "queue", 25_000 + 42_000 * len((*engine.readers, *engine.writers))
    ring = engine.lanes * sum(datapath.results) * engine.interleave
    yield "vector sequencer", "control", 20_000 + 60 * ring


def _streamers(npu: Npu) -> Iterator[Streamer]:
    if npu.matrix:
        yield from (npu.matrix.a, npu.matrix.b, npu.matrix.initial, npu.matrix.result)
    if npu.vector:
        yield from (*npu.vector.readers, *npu.vector.writers)


def _reader(npu: Npu, streamer: Streamer) -> float:
    row = 10_000 + 1600 * streamer.columns * streamer.bytes + 850 * npu.scratchpad.banks
    return 40_000 + streamer.rows * row


def _writer(streamer: Streamer) -> float:
    return 35_000 + streamer.rows * (4000 + 1300 * streamer.columns * streamer.bytes)


def _pe(datapath: Datapath) -> int:
    """Its units and multiplexers, by the table that merging minimises."""
    units = sum(
        cost.unit_cost(
            unit.kind, frozenset(unit.modes), ones(unit.width), tuple(map(_shape, unit.operands))
        )
        for unit in datapath.units
    )
    ports = (*(port for unit in datapath.units for port in unit.operands), *datapath.outputs)
    columns = (
        {bit for bit in bits if bit > ONE} for port in ports for bits in zip(*port, strict=True)
    )
    return units + sum(cost.LEG * len(wires) for wires in columns if len(wires) > 1)


def _shape(port: Port) -> Shape:
    """The masks go on past the port's length, with the sign."""
    length = max(len(trimmed(option)) for option in port)
    varying = set_bits = 0
    for position, bits in enumerate(zip(*(option[:length] for option in port), strict=True)):
        here = (-1 if position == length - 1 else 1) << position
        if set(bits) == {ONE}:
            set_bits |= here
        elif any(bits):
            varying |= here
    return Shape(length, varying, set_bits)
