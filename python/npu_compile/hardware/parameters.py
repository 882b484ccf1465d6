"""The constants from which the RTL library takes its sizes."""

from npu_compile.hardware.arrays.matrix_array import Grid
from npu_compile.hardware.arrays.settings import scalar_count, settings_words, used_settings
from npu_compile.hardware.arrays.vector_array import port_lows, table_bits
from npu_compile.hardware.pe.table_unit import in_ram
from npu_compile.hardware.sizing import WORD_BYTES, pair_words, read_depths
from npu_compile.target.description import Npu, Streamer
from npu_compile.target.registers import Queue

Parameters = dict[str, int | tuple[int, ...]]


def slot_bits(npu: Npu) -> int:
    return (max((engine.interleave for engine in npu.engines), default=2) - 1).bit_length()


def parameters(npu: Npu, grid: Grid | None, fpga: bool = False) -> Parameters:
    """An absent engine has the smallest legal sizes."""
    return _common(npu) | _vector(npu, fpga) | _matrix(npu, grid)


def _taps(npu: Npu, streamer: Streamer) -> int:
    """Counts a streamer's taps, as `taps_for` in `npu_pkg.sv` does."""
    several = streamer.rows > 1
    return npu.scratchpad.taps if several else pair_words(streamer.columns * streamer.bytes)


def _common(npu: Npu) -> Parameters:
    banks, moved = npu.scratchpad.banks, npu.transfer_bytes
    bank_words = -(-npu.scratchpad.bytes // (WORD_BYTES * banks))
    writers = [
        *(npu.vector.writers if npu.vector else ()),
        *([npu.matrix.result] if npu.matrix else ()),
    ]
    movers = {each.mover: each for engine in npu.engines for each in engine.streamers}
    nibbles = {mover for mover, each in movers.items() if each.nibbles}
    widths = [npu.vector.lanes if npu.vector else 1, *(npu.matrix.shape if npu.matrix else ())]
    return {
        "id": npu.id,
        "pipelined": int(npu.pipelined),
        "scratchpad_bytes": npu.scratchpad.bytes,
        "banks": banks,
        "bank_words": bank_words,
        "addr_bits": (WORD_BYTES * banks * max(2, bank_words) - 1).bit_length() + 1,
        "write_words": max([pair_words(moved), *(_taps(npu, each) for each in writers)]),
        "row_taps": npu.scratchpad.taps,
        "operand_a_taps": npu.scratchpad.a_taps,
        "bus_bytes": npu.memory.bus_bits // 8,
        "slice_bytes": moved,
        "dma_levels": npu.dma.levels,
        "dma_lanes": npu.dma.lanes,
        "dma_gathers": int(npu.dma.gathers),
        "dma_queue_depth": npu.queue_depths[Queue.DMA_IN],
        "engine_queue_depth": npu.queue_depths[Queue.VECTOR],
        "levels": npu.loops.levels,
        "zero_trips": int(npu.loops.zero_trips),
        "nibbles": tuple(int(mover in nibbles) for mover in range(max(movers, default=0) + 1)),
        "bound_bits": npu.loops.bound_bits,
        "count_bits": (max(widths) + 1).bit_length(),
        "slot_bits": slot_bits(npu),
        **{f"{port}_depth": beats for port, beats in read_depths(npu).items()},
    }


def _vector(npu: Npu, fpga: bool) -> Parameters:
    engine = npu.vector
    datapaths = [engine.datapath] if engine else []
    lanes, table = (engine.lanes, engine.datapath.table) if engine else (1, None)
    streamers = (*engine.writers, *engine.readers) if engine else ()
    streams, results = (engine.datapath.streams, engine.datapath.results) if engine else ((), ())
    rows = streamers[0].rows if engine else 1
    handover = npu.matrix.handover if npu.matrix else None
    return {
        "has_vector": int(engine is not None),
        "has_handover": int(handover is not None),
        "lane_rows": rows,
        "lane_columns": lanes // rows,
        "handover_columns": handover[1] if handover else 1,
        "vector_writers": len(results),
        "vector_readers": len(streams),
        "vector_movers": tuple(each.mover for each in streamers) or (0,),
        "vector_element_bytes": tuple(each.bytes for each in streamers) or (1,),
        "most_vector_taps": max((_taps(npu, each) for each in streamers), default=1),
        "vector_port_bits": (*results, *streams) or (1,),
        "vector_port_low": (*port_lows(results, lanes), *port_lows(streams, lanes)) or (0,),
        "vector_operand_bits": max(1, lanes * sum(streams)),
        "vector_result_bits": max(1, lanes * sum(results)),
        "vector_stages": engine.stages if engine else 0,
        "vector_enables": max(1, engine.stages if engine else 0),
        "vector_interleave": engine.interleave if engine else 2,
        "vector_scalars": scalar_count(datapaths),
        "vector_settings_words": settings_words(datapaths),
        "vector_settings_used": used_settings(datapaths),
        "table_bits": table_bits(engine.datapath, fpga) if engine else 1,
        "table_words": table.words if table else 1,
        "table_in_ram": int(in_ram(table, fpga)),
        "feedback_bits": max(1, len(results).bit_length()),
    }


def _matrix(npu: Npu, grid: Grid | None) -> Parameters:
    engine = npu.matrix
    datapaths = grid.arithmetic.parts if grid else ()
    streamers = engine.streamers if engine else ()
    rows, columns, depth = grid.shape if grid else (1, 1, 1)
    a_bits, b_bits = grid.arithmetic.combine.streams if grid else (1, 1)
    return {
        "has_matrix": int(engine is not None),
        "block_rows": rows,
        "block_columns": columns,
        "block_depth": depth,
        "matrix_a_bits": a_bits,
        "matrix_b_bits": b_bits,
        "accumulator_bits": grid.arithmetic.accumulator_bits if grid else 1,
        "matrix_movers": tuple(each.mover for each in streamers) or (0,) * 4,
        "matrix_element_bytes": tuple(each.bytes for each in streamers) or (1,) * 4,
        "matrix_transposes": tuple(map(int, engine.transposes)) if engine else (0, 0),
        "matrix_interleave": grid.interleave if grid else 2,
        "matrix_latency": grid.pe.latency if grid else 1,
        "matrix_fetch_delay": grid.fetch_delay if grid else 0,
        "matrix_store_delay": grid.store_delay if grid else 0,
        "initial_entries": grid.initial_entries if grid else 2,
        "result_entries": grid.result_entries if grid else 2,
        "window_stride": grid.window.stride if grid and grid.window else 0,
        "entry_bits": grid.entry_bits if grid else 1,
        "matrix_scalars": scalar_count(datapaths),
        "matrix_settings_words": settings_words(datapaths),
        "matrix_settings_used": used_settings(datapaths),
    }
