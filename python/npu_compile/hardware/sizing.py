"""Sizes everything around the PEs, and describes the result."""

import math
from collections.abc import Iterator
from itertools import count

from npu_compile.dialects.elements import storage_bits
from npu_compile.hardware.arrays.dataflow import Dataflow, Shape, check_shape
from npu_compile.hardware.arrays.matrix_array import Grid
from npu_compile.hardware.arrays.matrix_pe import MatrixArithmetic
from npu_compile.hardware.pe.module import Pe
from npu_compile.kernel.operations import bit_width
from npu_compile.pe.datapath import Argument, Datapath
from npu_compile.support import limits
from npu_compile.support.errors import CompileError
from npu_compile.target.architecture import Architecture
from npu_compile.target.description import (
    Dma,
    Loops,
    MatrixEngine,
    Npu,
    Scratchpad,
    Streamer,
    VectorEngine,
)
from npu_compile.target.generations import GENERATIONS, NEWEST

DMA_QUEUE_DEPTH = 4
ENGINE_QUEUE_DEPTH = 2
FABRIC_DEPTH = 72  # The fabric meets this delay target without its optional registers.
WORD_BYTES = 8
LEAST_TAPS = 16
LEAST_PORT_BITS = 256  # With fewer, a short program waits too long for its first and last tiles.
REGISTERS = GENERATIONS[NEWEST].registers
MOST_INTERLEAVE = 1 << REGISTERS.shape_fields["interleave_less_one"]

# The default shape depends on the bytes of the wider operand.
DEFAULT_SHAPES = {1: (8, 8, 8), 2: (4, 8, 4), 4: (4, 4, 2), 8: (2, 2, 2)}


def matrix_shape(
    architecture: Architecture, dataflow: Dataflow, arithmetic: MatrixArithmetic
) -> Shape:
    if architecture.matrix.shape is None:
        m, n, k = DEFAULT_SHAPES[storage_bits(max(arithmetic.combine.streams)) // 8]
        usual = m, n, k if arithmetic.associative else 1  # A chain along K would be slow.
        m, n, k = (size if dataflow.in_space(loop) else 1 for loop, size in enumerate(usual))
        return m, n, k
    m, n, k = map(int, architecture.matrix.shape.split("x"))
    side, points = limits.ARRAY_SIDE.most, limits.ARRAY_POINTS.most
    if max(m, n, k) > side or m * n * k > points:
        raise CompileError(
            f"matrix.shape {architecture.matrix.shape} is too large",
            remedy=f"keep each size to {side}, and their product to {points}",
        )
    check_shape(dataflow, (m, n, k))
    return m, n, k


def describe(
    architecture: Architecture, vector: tuple[Pe, Datapath] | None, grid: Grid | None
) -> Npu:
    """Describes the NPU as `npu.json` does, with an id of 0."""
    movers = (number for number in count() if number != REGISTERS.all_movers)
    lanes = architecture.vector.lanes
    handover = _handover(lanes, grid.shape) if vector and grid else None
    engines: list[VectorEngine | MatrixEngine] = []
    if vector:
        engines.append(_vector_engine(*vector, lanes, handover[0] if handover else 1, movers))
    if grid:
        engines.append(_matrix_engine(grid, handover, movers))
    loops, port_bits = _loops(architecture, grid), _port_bits(architecture, engines)
    banks = _banks(architecture, engines, port_bits // 8)
    # With fewer taps than this, rows would clash at the taps and leave banks idle.
    taps = _taps(architecture.scratchpad.taps or max(LEAST_TAPS, banks // 2), engines)
    return Npu(
        generation=NEWEST,
        top_module=f"{architecture.name}_top",
        id=0,
        pipelined=architecture.pipeline.depth < FABRIC_DEPTH,
        memory=architecture.memory,
        scratchpad=Scratchpad(
            bytes=1024 * architecture.scratchpad.kib,
            banks=banks,
            taps=min(banks, taps),
            a_taps=min(banks, 2 * taps),  # The rows of `a` drift apart, and cannot wait.
            word_bytes=WORD_BYTES,
        ),
        dma=_dma(architecture, port_bits, loops.bound_bits),
        loops=loops,
        queue_depths=(DMA_QUEUE_DEPTH, DMA_QUEUE_DEPTH, ENGINE_QUEUE_DEPTH, ENGINE_QUEUE_DEPTH),
        engines=tuple(engines),
    )


def _loops(architecture: Architecture, grid: Grid | None) -> Loops:
    asked = architecture.loops
    widest = max((architecture.vector.lanes, *(grid.shape if grid else ())))
    return Loops(
        levels=asked.levels,
        # A counter must hold two steps.
        bound_bits=max(asked.bound_bits, (widest + 1).bit_length() + 1),
        zero_trips=bool(asked.zero_trips),
    )


def _only_feeds_lanes(
    architecture: Architecture, engines: list[VectorEngine | MatrixEngine]
) -> bool:
    rearranges = "on" in (architecture.dma.shuffles, architecture.dma.gathers)
    return [engine.kind for engine in engines] == ["vector"] and not rearranges


def _port_bits(architecture: Architecture, engines: list[VectorEngine | MatrixEngine]) -> int:
    """If the DMA only feeds lanes, each direction need only match all their streams together."""
    bits: int | None = architecture.dma.port_bits
    if bits is None and _only_feeds_lanes(architecture, engines):
        moved = sum(each.rows * each.columns * each.bytes for each in engines[0].streamers)
        bits = max(LEAST_PORT_BITS, 8 * _power_of_two(moved))
    return min(bits or architecture.memory.bus_bits, architecture.memory.bus_bits)


def _dma(architecture: Architecture, port_bits: int, bound_bits: int) -> Dma:
    """A single lane would be no faster than a transfer of single elements."""
    lanes = port_bits // 32
    return Dma(
        levels=REGISTERS.dma_levels,
        bound_bits=bound_bits,
        lanes=lanes if architecture.dma.shuffles == "on" and lanes > 1 else 0,
        gathers=architecture.dma.gathers == "on",
        port_bits=port_bits,
    )


def read_depths(npu: Npu) -> dict[str, int]:
    """
    Counts the beats that each read port buffers.

    Three sustain a beat in every cycle, and a fourth lets a stream run ahead of those that it
    conflicts with. Initial values often lie in their results' banks, so they run a block ahead.
    """
    initial = max(3, npu.matrix.shape[0] if npu.matrix else 0)
    return {"operand_a": 4, "operand_b": 4, "initial": initial, "vector_reader": 4, "dma_out": 3}


def pair_words(row_bytes: int) -> int:
    """Counts the words in the two aligned blocks that an unaligned row can reach into."""
    return 2 * _power_of_two(-(-row_bytes // WORD_BYTES))


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


def _handover(lanes: int, shape: Shape) -> tuple[int, int]:
    """The largest piece that fits the lanes and tiles the block."""
    rows, columns, _ = shape
    if lanes % columns == 0:
        return math.gcd(rows, lanes // columns), columns
    return 1, max(n for n in range(1, min(lanes, columns) + 1) if columns % n == 0)


def _element_bytes(datapath: Datapath) -> tuple[list[int], list[int]]:
    """Sizes each stream's and result's elements, which may be wider than the PE's ports."""
    streams = list(datapath.streams)
    for each in datapath.kernels:
        for port, feed in enumerate(each.mapping.streams):
            if isinstance(feed, Argument):
                streams[port] = max(streams[port], bit_width(each.kernel.inputs[feed.number].type))
    return [storage_bits(n) // 8 for n in streams], [n // 8 for n in datapath.stored_results]


def _with_nibbles(readers: tuple[Streamer, ...], datapath: Datapath) -> tuple[Streamer, ...]:
    """A reader takes halves of bytes if some kernel gives it 4-bit elements."""
    ports = {
        port
        for each in datapath.kernels
        for port, feed in enumerate(each.mapping.streams)
        if isinstance(feed, Argument) and each.kernel.inputs[feed.number].type == "i4"
    }
    return tuple(r.model_copy(update={"nibbles": n in ports}) for n, r in enumerate(readers))


def _accumulators(latency: int) -> int:
    """A round number divides more loops, but each accumulator beyond the latency takes room."""
    return min(MOST_INTERLEAVE, max(2, _power_of_two(latency)), latency // 4 * 4 + 4)


def _vector_engine(
    pe: Pe, datapath: Datapath, lanes: int, rows: int, movers: Iterator[int]
) -> VectorEngine:
    readers, writers = (
        tuple(Streamer(mover=next(movers), bytes=n, rows=rows, columns=lanes // rows) for n in side)
        for side in _element_bytes(datapath)
    )
    return VectorEngine(
        pe_module=pe.op.name.value,
        lanes=lanes,
        stages=pe.stages,
        interleave=_accumulators(pe.stages + 1),
        latency=pe.stages + 1,
        readers=_with_nibbles(readers, datapath),
        writers=writers,
        datapath=datapath,
    )


def _matrix_engine(
    grid: Grid, handover: tuple[int, int] | None, movers: Iterator[int]
) -> MatrixEngine:
    m, n, k = grid.shape
    if grid.interleave > MOST_INTERLEAVE:
        raise CompileError(
            f"the matrix engine would take {grid.pe.latency} cycles to update an accumulator, "
            f"but can interleave only {MOST_INTERLEAVE}",
            remedy="lower matrix.stages, or K in matrix.shape",
        )
    (a, b), _ = _element_bytes(grid.arithmetic.combine)
    accumulator = storage_bits(grid.arithmetic.accumulator_bits) // 8
    plain = (
        Streamer(mover=next(movers), bytes=a, rows=m, columns=k),
        Streamer(mover=next(movers), bytes=b, rows=k, columns=n),
    )
    operands = _with_nibbles(plain, grid.arithmetic.combine)
    return MatrixEngine(
        pe_module=grid.pe.op.name.value,
        shape=grid.shape,
        dataflow=grid.dataflow.matrix,
        stages=grid.pe.stages,
        interleave=grid.interleave,
        latency=grid.pe.latency,
        a=operands[0],
        b=operands[1],
        initial=Streamer(mover=next(movers), bytes=accumulator, rows=1, columns=n),
        result=Streamer(mover=next(movers), bytes=accumulator, rows=1, columns=n),
        transposes=(m == k > 1, k == n > 1),
        handover=handover,
        reorders=grid.arithmetic.associative and k > 1,
        entries=(grid.initial_entries, grid.result_entries),
        window=grid.window,
        combine=grid.arithmetic.combine,
        reduce=grid.arithmetic.reduce,
    )


def _banks(
    architecture: Architecture, engines: list[VectorEngine | MatrixEngine], dma_bytes: int
) -> int:
    """Gives enough banks for the busier engine and both directions of the DMA to run at once.

    A DMA that only feeds a few lanes cannot stay busy, so it gets twice the words that they move.
    """
    dma_words = -(-dma_bytes // WORD_BYTES)
    rows, busiest = [dma_bytes], 0
    for engine in engines:
        if isinstance(engine, VectorEngine):
            steady = streamers = (*engine.readers, *engine.writers)
        else:
            steady = engine.a, engine.b
            streamers = (*steady, engine.result)
        rows += [each.columns * each.bytes for each in streamers]
        words = [each.rows * -(-each.columns * each.bytes // WORD_BYTES) for each in steady]
        busiest = max(busiest, sum(words))
    least = pair_words(max(rows))
    banks = architecture.scratchpad.banks
    if banks is not None and banks < least:
        raise CompileError(
            f"scratchpad.banks is {banks}, but a port of {max(rows)} bytes needs {least}",
            remedy="raise scratchpad.banks, or leave it out",
        )
    moved = 2 * (min(dma_words, busiest) if _only_feeds_lanes(architecture, engines) else dma_words)
    return banks or max(least, _power_of_two(busiest + moved))


def _taps(least: int, engines: list[VectorEngine | MatrixEngine]) -> int:
    """Gives enough taps for all the rows of any streamer to be unaligned at once."""
    streamers = [each for engine in engines for each in engine.streamers if each.rows > 1]
    words = (_power_of_two(each.rows) * pair_words(each.columns * each.bytes) for each in streamers)
    return max([least, *words])
