"""An NPU as the numbers that the model in lib/model is made of."""

import ctypes
from typing import ClassVar

from npu_compile.dialects.elements import storage_bits
from npu_compile.hardware.arrays.settings import scalar_count
from npu_compile.hardware.parameters import slot_bits
from npu_compile.hardware.sizing import read_depths
from npu_compile.pe.datapath import Datapath
from npu_compile.target.architecture import Memory
from npu_compile.target.description import MatrixEngine, Npu, Streamer
from npu_compile.target.registers import Queue

Fields = list[tuple[str, type]]

# Some rows of the first generation could ask as a beat left, which is worth one more of depth.
_FIRST_DEPTHS = {"operand_a": 4, "operand_b": 4, "initial": 3, "vector_reader": 4}
# These follow `Role` in banks.h. One reader and one writer of the lanes stand for them all.
_PORTS = ("reader", "writer", "a", "b", "result", "initial", "dma_in", "dma_out", "loads")
_LANE_BYTES = 8  # The model keeps every operand and result of a lane in so many.


def _words(names: str) -> Fields:
    return [(name, ctypes.c_uint32) for name in names.split()]


class StreamerSizes(ctypes.Structure):
    """An element takes `cell` bytes in the model. The first address takes `lead` cycles.

    The port holds so many `accesses`, and a row `depth` beats. A writer's depth is 0.
    """

    _fields_: ClassVar = _words(
        "mover bytes rows columns nibbles transposes cell lead taps accesses depth"
    )


class EngineSizes(ctypes.Structure):
    _fields_: ClassVar = _words("present interleave latency scalars switch_words")


class Sizes(ctypes.Structure):
    """With `registered`, flags and ports have the registers that the second generation added."""

    _fields_: ClassVar = [
        *_words("memory_bytes bus_bytes latency base id generation registered"),
        *_words("scratchpad_bytes banks address_mask levels bound_bits zero_trips slots"),
        *_words("dma_jobs records dma_lead dma_lanes dma_gathers"),
        *_words("lane_rows lane_columns readers writers stages table_words handover_columns"),
        *_words("rows columns depth accumulator_bits window_stride"),
        *_words("fetch_delay store_delay initial_entries result_entries"),
        *((name, EngineSizes) for name in ("vector", "matrix")),
        ("ports", StreamerSizes * len(_PORTS)),
    ]


def sizes_of(npu: Npu | None, memory: Memory) -> Sizes:
    """Without an NPU there are no banks."""
    sizes = Sizes(memory.mib << 20, memory.bus_bits // 8, memory.latency, memory.npu_base)
    if npu is None:
        return sizes
    scratchpad, later = npu.scratchpad, npu.generation > 1
    line = scratchpad.banks * scratchpad.word_bytes
    reach = line * max(2, -(-scratchpad.bytes // line))
    jobs = npu.queue_depths[Queue.DMA_IN]
    values = {
        "bus_bytes": npu.transfer_bytes,  # A wider bus only waits for the DMA's ports.
        "id": npu.id,
        "generation": npu.generation,
        "registered": later,
        "scratchpad_bytes": scratchpad.bytes,
        "banks": scratchpad.banks,
        "address_mask": (2 << (reach - 1).bit_length()) - 1,
        "levels": npu.loops.levels,
        "bound_bits": npu.loops.bound_bits,
        "zero_trips": npu.loops.zero_trips,
        "slots": 1 << slot_bits(npu),
        "dma_jobs": jobs,
        "records": 2 * jobs - 1 if later else 0,
        "dma_lead": 3 if later else 2,
        "dma_lanes": npu.dma.lanes,
        "dma_gathers": npu.dma.gathers,
    }
    for name, value in (values | _vector(npu) | _matrix(npu) | _other_ports(npu)).items():
        if name in _PORTS:
            sizes.ports[_PORTS.index(name)] = value
        else:
            setattr(sizes, name, value)
    return sizes


def vector_streamers(npu: Npu | None) -> list[StreamerSizes]:
    if npu is None or npu.vector is None:
        return []
    readers = [_streamer(npu, each, _LANE_BYTES, "vector_reader") for each in npu.vector.readers]
    return readers + [_streamer(npu, each, _LANE_BYTES, None) for each in npu.vector.writers]


def accumulator_bits(engine: MatrixEngine) -> int:
    return max(*engine.reduce.streams, *engine.reduce.results)


def _streamer(npu: Npu, streamer: Streamer, cell: int, reader: str | None) -> StreamerSizes:
    later = npu.generation > 1
    return StreamerSizes(
        **streamer.model_dump(),
        cell=cell,
        lead=later + (npu.pipelined and (streamer.rows > 1 or not reader)),
        taps=npu.scratchpad.a_taps if reader == "operand_a" else npu.scratchpad.taps,
        accesses=3 if reader and streamer.rows > 1 else 2,
        depth=(read_depths(npu) if later else _FIRST_DEPTHS)[reader] if reader else 0,
    )


def _other_ports(npu: Npu) -> dict[str, object]:
    lanes, depth = npu.dma.lanes, read_depths(npu)["dma_out"]
    return {
        "dma_in": StreamerSizes(rows=1, accesses=2),
        "dma_out": StreamerSizes(
            rows=max(lanes, 1), taps=lanes, accesses=3 if lanes else 2, depth=depth
        ),
        "loads": StreamerSizes(rows=1, accesses=1, depth=2),
    }


def _engine(interleave: int, latency: int, *datapaths: Datapath) -> EngineSizes:
    words = -(-sum(each.switch_bits for each in datapaths) // 32)
    return EngineSizes(True, interleave, latency, scalar_count(datapaths), words)


def _vector(npu: Npu) -> dict[str, object]:
    if (engine := npu.vector) is None:
        return {"lane_rows": 1, "lane_columns": 1}
    table, rows = engine.datapath.table, engine.streamers[0].rows
    streamers = vector_streamers(npu)
    return {
        "reader": streamers[0],
        "writer": streamers[-1],
        "vector": _engine(engine.interleave, engine.latency, engine.datapath),
        "lane_rows": rows,
        "lane_columns": engine.lanes // rows,
        "readers": len(engine.readers),
        "writers": len(engine.writers),
        "stages": engine.stages,
        "table_words": table.words if table else 0,
    }


def _matrix(npu: Npu) -> dict[str, object]:
    if (engine := npu.matrix) is None:
        return {}
    (rows, columns, depth), bits = engine.shape, accumulator_bits(engine)
    crossing = sum((engine.shape[k] - 1) * abs(engine.dataflow[-1][k]) for k in range(2))
    store = npu.pipelined + crossing + engine.stages
    fetch = store + 1 - engine.latency
    spare = ((fetch + 1) // rows, -(-(store + 2) // rows))
    initial_entries, result_entries = engine.entries or [engine.interleave + n for n in spare]
    a_cell, b_cell, cell = (storage_bits(n) // 8 for n in (*engine.combine.streams, bits))
    a, b = (
        _streamer(npu, engine.a, a_cell, "operand_a"),
        _streamer(npu, engine.b, b_cell, "operand_b"),
    )
    a.transposes, b.transposes = engine.transposes
    return {
        "matrix": _engine(engine.interleave, engine.latency, engine.combine, engine.reduce),
        "handover_columns": engine.handover[1] if engine.handover else 0,
        "rows": rows,
        "columns": columns,
        "depth": depth,
        "accumulator_bits": bits,
        "window_stride": engine.window.stride if engine.window else 0,
        "fetch_delay": max(0, fetch),
        "store_delay": store,
        "initial_entries": initial_entries,
        "result_entries": result_entries,
        "a": a,
        "b": b,
        "result": _streamer(npu, engine.result, _LANE_BYTES, None),
        "initial": _streamer(npu, engine.initial, cell, "initial"),
    }
