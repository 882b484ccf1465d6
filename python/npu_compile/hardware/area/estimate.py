"""An NPU's transistors from its description alone. scripts/benchmarks/area_check.py checks it."""

import math
from collections.abc import Iterator

from npu_compile.hardware.area.blocks import Kind
from npu_compile.hardware.area.model import Area, Block, scratchpad
from npu_compile.hardware.sizing import READ_DEPTHS, pair_words
from npu_compile.kernel.bits import ONE, ones
from npu_compile.pe import cost
from npu_compile.pe.datapath import Datapath
from npu_compile.pe.units import Shape
from npu_compile.target.description import MatrixEngine, Npu, Streamer, VectorEngine
from npu_compile.toolchain.technologies import Gates

MUX, FLIP_FLOP = 12, 16
STORED_BIT = 34  # A stored bit is a flip-flop with an enable, and a share of a read multiplexer.
BYTE_MULTIPLIER = 1.6  # Synthesis makes the array's `*` so much larger than our own tree.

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
        memories=[scratchpad(npu, Gates())],
    )


def _common(npu: Npu) -> Iterator[Item]:
    banks, bus = npu.scratchpad.banks, npu.memory.bus_bits // 8
    ports = 3 + sum(len(engine.streamers) for engine in npu.engines)
    sources = 1 + bool(npu.matrix) + len(npu.vector.writers if npu.vector else ())
    yield "interconnect", "interconnect", banks * 100 * ports + _funnel(banks * sources, banks)
    yield "DMA in", "dma", 75_000 + _rotator(bus) + 400 * bus
    yield "DMA out", "dma", 85_000 + _funnel(banks, pair_words(bus)) + _row(bus, "dma_out")
    counters = 9000 * len(npu.engines)
    yield "control port and counters", "control", 47_000 + counters + _funnel(banks, 1)


def _matrix(npu: Npu, engine: MatrixEngine) -> Iterator[Item]:
    (m, n, k), bits = engine.shape, engine.reduce.results[0]
    sum_bits = min(bits, sum(engine.combine.streams) + k.bit_length())
    reduce = _pe(engine.reduce) + MUX * bits
    combine = _pe(engine.combine) * (BYTE_MULTIPLIER if max(engine.combine.streams) <= 8 else 1)
    pe = k * combine + reduce * (1 + (k - 1) * sum_bits / bits)
    pe += FLIP_FLOP * sum_bits * k * max(engine.stages, k > 2)
    pe += FLIP_FLOP * k * sum(map(abs, engine.dataflow[-1][:2])) * max(engine.combine.streams)
    buffers = STORED_BIT * bits * (3 * engine.interleave + 1)
    yield "matrix array", "engine", m * n * (pe + buffers)
    taps, a_taps = npu.scratchpad.taps, npu.scratchpad.a_taps
    yield "matrix reader a", "streamer", _reader(npu, engine.a, a_taps, "operand_a")
    yield "matrix reader b", "streamer", _reader(npu, engine.b, taps, "operand_b")
    yield "matrix initial reader", "streamer", _reader(npu, engine.initial, taps, "initial")
    yield "matrix writer", "streamer", _writer(npu, engine.result)
    yield "matrix queue", "queue", 34_000 + 2000 * npu.scratchpad.bytes.bit_length()
    handed = math.prod(engine.handover or (0,))
    yield "matrix sequencer", "control", 34_000 + STORED_BIT * bits * handed


def _vector(npu: Npu, engine: VectorEngine) -> Iterator[Item]:
    datapath, taps = engine.datapath, npu.scratchpad.taps
    registers = STORED_BIT * engine.stages * (sum(datapath.streams) + sum(datapath.results))
    yield "vector array", "engine", engine.lanes * (_pe(datapath) + registers)
    if datapath.table:
        yield "vector table", "engine", STORED_BIT * 32 * datapath.table.words
    readers = sum(_reader(npu, each, taps, "vector_reader") for each in engine.readers)
    yield "vector readers", "streamer", readers
    yield "vector writers", "streamer", sum(_writer(npu, each) for each in engine.writers)
    settings = 3 * STORED_BIT * (64 * len(datapath.registers) + datapath.switch_bits)
    yield "vector queue", "queue", 14_000 + 23_000 * len(engine.streamers) + settings
    ring = STORED_BIT * sum(datapath.results) * (engine.interleave + 1)
    choices = 2 * MUX * sum(datapath.streams)
    yield "vector sequencer", "control", 15_000 + engine.lanes * (ring + choices)


def _reader(npu: Npu, streamer: Streamer, shared_taps: int, port: str) -> float:
    size = streamer.columns * streamer.bytes
    taps = shared_taps if streamer.rows > 1 else pair_words(size)
    row = 6000 + 130 * taps + _funnel(taps, pair_words(size)) + _row(size, port)
    return _addresses(npu) + _funnel(npu.scratchpad.banks, taps) + streamer.rows * row


def _writer(npu: Npu, streamer: Streamer) -> float:
    size = streamer.columns * streamer.bytes
    return _addresses(npu) + streamer.rows * (4000 + _rotator(size) + 650 * size)


def _addresses(npu: Npu) -> float:
    """Prices an address generator, with its loop nest."""
    return 1750 * npu.scratchpad.bytes.bit_length()


def _row(size: int, port: str) -> float:
    """Prices one row of a read port, for beats of `size` bytes."""
    return 1200 + _rotator(size) + 330 * size + STORED_BIT * 8 * size * READ_DEPTHS[port]


def _rotator(size: int) -> float:
    block = 4 * pair_words(size)
    return 9 * MUX * block * math.log2(block)


def _funnel(words: int, wires: int) -> float:
    """Prices the one-hot multiplexers that bring 64-bit `words` onto `wires`."""
    return 0 if words == wires else 68 * (8 * words - 4 * wires)


def _pe(datapath: Datapath) -> int:
    """Prices a PE's units and multiplexers by the table that merging minimises."""
    units = sum(
        cost.unit_cost(
            unit.kind, frozenset(unit.modes), ones(unit.width), tuple(map(Shape.of, unit.operands))
        )
        for unit in datapath.units
    )
    ports = (*(port for unit in datapath.units for port in unit.operands), *datapath.outputs)
    columns = (
        {bit for bit in bits if bit > ONE} for port in ports for bits in zip(*port, strict=True)
    )
    return units + sum(cost.LEG * len(wires) for wires in columns if len(wires) > 1)
