"""The DMA's ring of records, its shuffles and its gathers, from handwritten firmware."""

import numpy as np
import pytest

from helpers.npu_designs import design
from helpers.npu_program import Program, run_c
from helpers.npu_random import RandomProgram
from npu_compile.support.errors import CompileError
from npu_compile.target.generations.second import REGISTERS
from npu_compile.target.registers import Queue

START = 24  # A transfer may take so many cycles beyond its beats and main memory's latency.
SPAD = "(char *)NPU_SCRATCHPAD_BASE"


def span(run, unit, first, last=-1):
    spans = [each for each in run.spans if each.queue == unit]
    return spans[last].end - spans[first].start


@pytest.mark.parametrize(("seed", "stress"), [(0, False), (1, True), (2, True)])
def test_random_transfers_of_every_kind(tmp_path, seed, stress):
    program = RandomProgram(design("moves"), seed)
    for _ in range(80):
        program.add_any()
        program.keep_results()
    program.run(tmp_path, stress, seed)


@pytest.mark.parametrize("levels", [0, 1, 2, 3])
def test_deep_transfers_follow_each_other_without_a_gap(tmp_path, levels):
    program = Program(design("moves"))
    run = 4096 // 4**levels
    loops = [(4, run * 4**level, run * 4**level) for level in range(levels)]
    for job in range(8):
        program.copy(4096 * job, program.main + 4096 * job, run, loops)
    program.copy(program.main + 65536, 0, 32768)
    cycles = span(program.run(tmp_path), Queue.DMA_IN, 0)
    assert 512 <= cycles <= 512 + program.npu.memory.latency + START


@pytest.mark.parametrize(
    ("element", "offsets", "step"),
    [
        (1, [72 * k for k in range(16)], 1),
        (4, [72 * k for k in range(16)], 4),
        (2, [-2 * k for k in range(16)], -32),
        (1, [k // 2 for k in range(16)], 8),
        (1, [k % 4 * 3224 + k // 4 for k in range(16)], 4),
    ],
    ids=["columns-i8", "columns-i32", "mirror", "repeat", "interleave"],
)
def test_shuffle_reads_a_group_every_cycle(tmp_path, element, offsets, step):
    program = Program(design("moves"))
    program.copy(0, program.main, 32768)
    program.shuffle(program.main + 65536, 16384, 16 * 400, element, offsets, step)
    cycles = span(program.run(tmp_path), Queue.DMA_OUT, 0)
    assert 400 <= cycles <= 400 + program.npu.memory.latency + START


@pytest.mark.parametrize(("rows", "beats"), [(1000, 2), (200, 4)])
def test_gather_moves_a_beat_every_cycle(tmp_path, rows, beats):
    program, count, size = Program(design("moves")), 400 // beats, 64 * beats
    program.put(program.main, np.random.default_rng(0).integers(0, rows, count, np.int32))
    program.copy(65536, program.main, 4 * count)
    program.gather(0, size, program.main + 4096, (rows, size), size, 65536, count, 4)
    program.copy(program.main + 200_000, 0, count * size)
    cycles = span(program.run(tmp_path), Queue.DMA_IN, 1)
    assert 400 <= cycles <= 400 + program.npu.memory.latency + START


def look_up(index_bytes, low, high=0):
    return f"""
        volatile uint32_t *index = (uint32_t *){SPAD};
        index[0] = {low}, index[1] = {high};
        npu_dma_table(10, 64, {index_bytes});
        npu_dma_gather({SPAD} + 64, memory, 64, 64, index, 1);
    """


@pytest.mark.parametrize(
    ("fault", "body"),
    [
        ("index", look_up(4, 10)),
        ("index", look_up(4, -1)),
        ("index", look_up(8, 3, 1)),
        ("range", look_up(2, 0)),
        ("pointer", "NPU_DMA(INDICES, 0) = (uintptr_t)memory;"),
        ("dma_ends", f"npu_dma_gather(memory, {SPAD}, 64, 64, {SPAD}, 1);"),
        ("dma_ends", f"npu_dma_shuffle({SPAD}, memory, 64, 0);"),
        ("range", "npu_dma_pattern(8, 1, 0);"),
        ("range", "npu_dma_pattern(1, NPU_DMA_LANES + 1, 0);"),
        ("range", "npu_dma_offset(NPU_DMA_LANES, 0);"),
        ("range", f"npu_dma_pattern(4, 1, 0); npu_dma_shuffle(memory, {SPAD}, 6, 0);"),
    ],
    ids=lambda value: value if value.isidentifier() else "",
)
def test_fault(tmp_path, fault, body):
    with pytest.raises(CompileError, match=f"cycles: {REGISTERS.faults[fault]}($|\n)"):
        run_c(design("moves"), tmp_path, body + "for (;;) {}")


@pytest.mark.parametrize("register", ["SHUFFLE", "GATHER"])
def test_an_npu_without_them_refuses_both(tmp_path, register):
    with pytest.raises(CompileError, match=REGISTERS.faults["disabled"]):
        run_c(design("vector"), tmp_path, f"NPU_DMA({register}, 0) = 8; for (;;) {{}}")
