"""An NPU's transistors from its description alone.

A block is a sum of terms, each a rough count of one kind of hardware. Each kind has a weight in
weights.json, which scripts/benchmarks/fit_area.py fits to Yosys's figures.
"""

import json
import math
from collections.abc import Iterator, Mapping
from pathlib import Path

from npu_compile.hardware.area.blocks import Place
from npu_compile.hardware.area.model import Area, Block, scratchpad
from npu_compile.hardware.sizing import pair_words, read_depths
from npu_compile.kernel.bits import ONE, ones
from npu_compile.pe import cost
from npu_compile.pe.datapath import Datapath
from npu_compile.pe.units import Shape
from npu_compile.target.description import MatrixEngine, Npu, Streamer, VectorEngine
from npu_compile.toolchain.technologies import Gates

MUX, FLIP_FLOP = 12, 16
STORED_BIT = 34  # A stored bit is a flip-flop with an enable, and a share of a read multiplexer.
WEIGHTS = Path(__file__).with_name("weights.json")

Terms = Mapping[str, float]
Item = tuple[Place, Terms]


def estimate(npu: Npu) -> Area:
    weights = json.loads(WEIGHTS.read_bytes())
    return Area(
        technology=Gates.name,
        unit=Gates.unit,
        depth_unit=Gates.depth_unit,
        estimated=True,
        blocks=[
            Block(
                name=name,
                kind=kind,
                logic=round(sum(weights.get(t, 1) * n for t, n in terms.items())),
            )
            for (name, kind), terms in blocks(npu)
        ],
        memories=[scratchpad(npu, Gates())],
    )


def blocks(npu: Npu) -> Iterator[Item]:
    yield from _matrix(npu, npu.matrix) if npu.matrix else ()
    yield from _vector(npu, npu.vector) if npu.vector else ()
    yield from _common(npu)


def _common(npu: Npu) -> Iterator[Item]:
    banks, bus = npu.scratchpad.banks, npu.transfer_bytes
    ports = 3 + sum(len(engine.streamers) for engine in npu.engines)
    sources = 1 + bool(npu.matrix) + len(npu.vector.writers if npu.vector else ())
    crossbar = {"arbiter": 100 * banks * ports, "writes": _funnel(banks * sources, banks)}
    yield ("interconnect", "interconnect"), crossbar
    rotator, slices = _rotator(bus), MUX * (npu.memory.bus_bits - 8 * bus)
    yield ("DMA in", "dma"), {"DMA in": 75_000, "DMA in's bytes": rotator + 400 * bus + slices}
    reading = {"taps": _funnel(banks, pair_words(bus)), "DMA out's bytes": rotator + 1100 * bus}
    joiner = STORED_BIT * (npu.memory.bus_bits - 8 * bus)
    yield ("DMA out", "dma"), {"DMA out": 85_000, "joiner": joiner} | reading
    control = {"control": 47_000, "counters": 9000 * len(npu.engines), "taps": _funnel(banks, 1)}
    yield ("control port and counters", "control"), control


def _matrix(npu: Npu, engine: MatrixEngine) -> Iterator[Item]:
    (m, n, k), bits = engine.shape, engine.reduce.results[0]
    sum_bits = min(bits, sum(engine.combine.streams) + k.bit_length())
    links = sum(map(abs, engine.dataflow[-1][:2])) * max(engine.combine.streams)
    buffers = sum(engine.entries or (engine.interleave + 1, engine.interleave))
    pe = {
        "combine": k * _pe(engine.combine),
        "reduce": (_pe(engine.reduce) + MUX * bits) * (1 + (k - 1) * sum_bits / bits),
        "matrix stages": FLIP_FLOP * k * (sum_bits * max(engine.stages, k > 2) + links),
        "accumulators": STORED_BIT * bits * (engine.interleave + buffers),
    }
    yield ("matrix array", "engine"), {term: m * n * size for term, size in pe.items()}
    taps, a_taps = npu.scratchpad.taps, npu.scratchpad.a_taps
    yield ("matrix reader a", "streamer"), _reader(npu, engine.a, a_taps, "operand_a")
    yield ("matrix reader b", "streamer"), _reader(npu, engine.b, taps, "operand_b")
    yield ("matrix initial reader", "streamer"), _reader(npu, engine.initial, taps, "initial")
    yield ("matrix writer", "streamer"), _writer(npu, engine.result)
    yield ("matrix queue", "queue"), {"matrix queue": 15_000 + 1.7 * _nest(npu)}
    drained = 2 * STORED_BIT * bits * n * (engine.handover[0] if engine.handover else 1)
    yield ("matrix sequencer", "control"), {"matrix sequencer": 34_000, "drain": drained}


def _vector(npu: Npu, engine: VectorEngine) -> Iterator[Item]:
    datapath, lanes, taps = engine.datapath, engine.lanes, npu.scratchpad.taps
    operands, results = sum(datapath.streams), sum(datapath.results)
    registers = STORED_BIT * engine.stages * (operands + results)
    array = {"vector PE": lanes * _pe(datapath), "vector stages": lanes * registers}
    yield ("vector array", "engine"), array
    if datapath.table:
        yield ("vector table", "engine"), {"table": STORED_BIT * 32 * datapath.table.words}
    readers = [_reader(npu, each, taps, "vector_reader") for each in engine.readers]
    yield ("vector readers", "streamer"), _summed(readers)
    yield ("vector writers", "streamer"), _summed([_writer(npu, each) for each in engine.writers])
    settings = 3 * STORED_BIT * (64 * len(datapath.registers) + datapath.switch_bits)
    queue = {
        "vector queue": 14_000 + 0.7 * _nest(npu) * len(engine.streamers),
        "settings": settings,
    }
    yield ("vector queue", "queue"), queue
    ring = lanes * STORED_BIT * results * (engine.interleave + 1)
    sequencer = {"vector sequencer": 15_000, "ring": ring, "choices": lanes * 2 * MUX * operands}
    yield ("vector sequencer", "control"), sequencer


def _reader(npu: Npu, streamer: Streamer, shared_taps: int, port: str) -> Terms:
    size, rows = streamer.columns * streamer.bytes, streamer.rows
    taps = shared_taps if rows > 1 else pair_words(size)
    return {
        "addresses": _nest(npu),
        "taps": _funnel(npu.scratchpad.banks, taps),
        "read row": rows * 7200,
        "row's taps": rows * (130 * taps + _funnel(taps, pair_words(size))),
        "read rotator": rows * _rotator(size),
        "read bytes": rows * size * (330 + STORED_BIT * 8 * read_depths(npu)[port]),
    }


def _writer(npu: Npu, streamer: Streamer) -> Terms:
    size, rows = streamer.columns * streamer.bytes, streamer.rows
    return {
        "addresses": _nest(npu),
        "write row": rows * 4000,
        "write bytes": rows * (_rotator(size) + 650 * size),
    }


def _summed(parts: list[Terms]) -> Terms:
    return {term: sum(each[term] for each in parts) for part in parts for term in part}


def _nest(npu: Npu) -> int:
    """Each level has two addresses and two counts, and what the levels share is worth two more."""
    bits = npu.scratchpad.bytes.bit_length() + npu.loops.bound_bits
    return 3 * STORED_BIT * bits * (npu.loops.levels + 2)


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
