"""What a system takes of an FPGA, from its NPU's description alone.

Each block is a sum of terms with a physical meaning. Their weights are fitted to the ECP5's LUTs
of four inputs, as `--fpga ecp5` counts them.
"""

from collections import Counter
from functools import lru_cache
from math import ceil, inf, prod

from npu_compile.hardware.arrays.matrix_pe import MatrixArithmetic
from npu_compile.hardware.arrays.matrix_sum import narrow_factors
from npu_compile.hardware.pe.module import GateBuilder
from npu_compile.hardware.pe.netlist import RAM, SHIFTS, TABLE, Cell, cone, significant
from npu_compile.hardware.sizing import pair_words
from npu_compile.kernel.bits import ONE, trimmed
from npu_compile.pe.datapath import Datapath
from npu_compile.soc.parts import BLOCK_RAM_BYTES, Part, Use
from npu_compile.target.description import MatrixEngine, Npu, Streamer, VectorEngine

DSP_BITS = 18
# Synthesised in one piece, an NPU takes so many of a family's LUTs for each that is counted here.
LUTS = {"ecp5": 0.89, "xc7": 0.7}
FLIP_FLOPS_A_LUT = 0.4
AROUND = Use(luts=6000, flip_flops=2000, dsps=1, block_rams=1)  # the core, the bus and the link

Costs = Counter[tuple[str, str]]  # It counts a resource by the architecture key that it grows with.


def estimate(npu: Npu, part: Part, fpga: bool = True) -> Use:
    """It leaves out main memory, which takes the block RAM that is left."""
    found = costs(npu, fpga)
    use = {name: sum(n for (what, _), n in found.items() if what == name) for name, _ in AROUND}
    luts = round(LUTS[part.family] * use["luts"])
    return AROUND + Use(**use | {"luts": luts, "flip_flops": round(FLIP_FLOPS_A_LUT * luts)})


def costs(npu: Npu, fpga: bool = True) -> Costs:
    banks, found = npu.scratchpad.banks, Costs()
    ports = 3 + sum(len(engine.streamers) for engine in npu.engines)
    sources = 1 + bool(npu.matrix) + len(npu.vector.writers if npu.vector else ())
    lines = npu.scratchpad.bytes // banks // npu.scratchpad.word_bytes
    # A bank is 64 bits wide, and a block RAM at most 32 and 512 deep.
    found["block_rams", "scratchpad.kib"] = banks * 2 * ceil(lines * 4 / BLOCK_RAM_BYTES)
    found["luts", "scratchpad.banks"] = banks * (43 * sources + 46 * ports + 100)
    found["luts", ""] = 5500 + 300 * len(npu.engines) + 1100 * npu.dma.gathers
    if npu.matrix:
        found += _matrix(npu, npu.matrix, fpga)
    if npu.vector:
        found += _vector(npu, npu.vector, fpga)
    return found


def _matrix(npu: Npu, engine: MatrixEngine, fpga: bool) -> Costs:
    (m, n, k), bits, taps = engine.shape, engine.reduce.results[0], npu.scratchpad.taps
    (luts, dsps), (reduce_luts, reduce_dsps) = _pe(engine.combine, fpga), _pe(engine.reduce, fpga)
    if MatrixArithmetic(engine.combine, engine.reduce).adds:
        reduce_luts = min(bits, sum(engine.combine.streams))
        if narrow_factors(engine.combine, bits):
            luts, dsps = 0 if fpga else 100, 1
    else:
        reduce_luts += bits
    stored = 1.5 * bits * (3 + bool(engine.entries and engine.entries[0]))
    window = 8 * m * n * (engine.window.taps if engine.window else 0)
    rows = _rows(npu, engine.a, npu.scratchpad.a_taps) + _rows(npu, engine.b, taps)
    rows += _rows(npu, engine.initial, taps) + _written(engine.result)
    array = (
        m * n * (stored + k * (luts + reduce_luts)) + window + 5 * (m + n) * k * 2 + 5 * n * bits
    )
    return Costs(
        {
            ("luts", "matrix.shape"): round(array + rows),
            ("luts", ""): 2900 + 4 * _addresses(npu),
            ("dsps", "matrix.shape"): m * n * k * (dsps + reduce_dsps) + 3,
        }
    )


def _vector(npu: Npu, engine: VectorEngine, fpga: bool) -> Costs:
    (luts, dsps), datapath = _pe(engine.datapath, fpga), engine.datapath
    lane = luts + 3 * sum(datapath.streams) + 4 * sum(datapath.results)
    rows = sum(_rows(npu, each, npu.scratchpad.taps) for each in engine.readers)
    rows += sum(map(_written, engine.writers))
    return Costs(
        {
            ("luts", "vector.lanes"): engine.lanes * lane + rows,
            ("luts", ""): 1400 + len(engine.streamers) * (400 + _addresses(npu)),
            ("dsps", "vector.lanes"): engine.lanes * dsps + (engine.readers[0].rows > 1) * 3,
        }
    )


def _addresses(npu: Npu) -> int:
    return 250 + 160 * npu.loops.levels


def _rows(npu: Npu, streamer: Streamer, shared_taps: int) -> int:
    """Bringing words onto fewer wires takes a LUT a bit for each word that it saves."""
    size = streamer.columns * streamer.bytes
    taps = shared_taps if streamer.rows > 1 else pair_words(size)
    row = 206 + 64 * (taps - pair_words(size)) + 68 * size
    return 64 * (npu.scratchpad.banks - taps) + streamer.rows * row


def _written(streamer: Streamer) -> int:
    return streamer.rows * 49 * streamer.columns * streamer.bytes + 400 * (streamer.rows - 1)


@lru_cache(maxsize=8)
def _pe(datapath: Datapath, fpga: bool) -> tuple[int, int]:
    """Counts a PE's LUTs and DSPs."""
    gates = GateBuilder(datapath, inf, fpga)
    cells = [gates.net.cells[number] for number in cone(gates.net.cells, gates.results)]
    return round(sum(map(_luts, cells))), sum(map(_dsps, cells))


def _luts(cell: Cell) -> float:
    if not cell.operands:
        return 0
    if cell.operation in ("add", "sub"):
        return cell.width * (len(cell.operands) - 1)
    if cell.operation == "mul":
        return (_dsps(cell) - 1) * 2 * DSP_BITS
    if cell.operation in SHIFTS:
        return 0.8 * cell.width * len({bit for bit in cell.operands[1] if bit > ONE})
    if cell.operation == RAM:
        return 24 + 70 * ceil((1 << len(cell.operands[0])) / 64)
    if cell.operation == TABLE:
        return cell.width * ceil(len(cell.operands) / 10)
    return max(map(len, cell.operands)) * (0.8 if cell.operation in ("mux", "slt") else 0.35)


def _dsps(cell: Cell) -> int:
    if cell.operation != "mul":
        return 0
    sizes = (min(len(trimmed(bits)), len(significant(bits))) for bits in cell.operands)
    return prod(ceil(size / DSP_BITS) for size in sizes)
