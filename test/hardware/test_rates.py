"""The rates that the compiler's cost model counts on. Figures are cycles of one job's span."""

import pytest

from helpers.npu_designs import design
from helpers.npu_program import HANDOVER, NO_LEVEL, Program, Shape, Stream
from npu_compile.target.registers import Queue

MAC = ("multiply", "add32")
START = 14  # cycles that a job may take beyond its beats, to fill and empty its pipelines
LOADED = 49152


def loaded(name, size=LOADED):
    program = Program(design(name))
    program.copy(0, program.main, size)
    program.wait()
    return program


def cycles(program, folder, unit, size=LOADED):
    """From the start of the unit's first job to the end of its last; also checks the results."""
    program.wait()
    program.copy(program.main, 0, size)
    spans = [span for span in program.run(folder).spans[1:-1] if span.queue == unit]
    return spans[-1].end - spans[0].start


def matmul(program, m, n, k, *, initial=0, result=None, a=None, b=None):
    """With rows padded so that neither operand's rows share a bank."""
    engine = program.npu.matrix
    shape = Shape((k, m, n), 1, 1, 2, 0, 1, engine.interleave)
    a = a or Stream(0, 1, (1, k + 8, 0))
    b = b or Stream(12288, 1, (n + 8, 0, 1))
    result = result or Stream(24576, 4, (0, 4 * n, 4))
    return program.matrix(MAC, shape, a, b, initial, result)


def test_vector_engine_takes_a_beat_every_cycle_across_jobs(tmp_path):
    program = loaded("vector", 24576)
    for job in range(4):
        a, b, y = (Stream(base + 600 * job, 1, (1,)) for base in (1, 8227, 16454))
        program.vector("add8", Shape((600,)), [a, b], [y])
    assert 800 <= cycles(program, tmp_path, Queue.VECTOR, 24576) <= 800 + START


@pytest.mark.parametrize("interleave", [1, 2, 3, 4])
def test_reduction_runs_at_full_rate_with_enough_accumulators(tmp_path, interleave):
    program = loaded("vector", 24576)
    shape = Shape((50, 36), 1, 1, 1, NO_LEVEL, 1, interleave)
    x, y = Stream(0, 2, (72, 2)), Stream(8192, 2, (0, 2))
    program.vector("horner", shape, [7, x, 3], [y])
    ideal = 600 * max(1, program.npu.vector.latency / interleave)
    assert 600 <= cycles(program, tmp_path, Queue.VECTOR, 24576) <= 1.02 * ideal + START


def test_gather_takes_a_cycle_for_each_element(tmp_path):
    program = loaded("vector", 24576)
    program.vector("add8", Shape((300,)), [Stream(0, 1, (5,)), 1], [Stream(8192, 1, (1,))])
    assert 300 <= cycles(program, tmp_path, Queue.VECTOR, 24576) <= 1.05 * 300 + START


@pytest.mark.parametrize("name", ["broadcast", "output-stationary", "weight-stationary", "cube"])
def test_matrix_engine_takes_a_block_every_cycle(tmp_path, name):
    program = loaded(name, 32768)
    m, n, k = program.npu.matrix.shape
    matmul(program, 32, 32, 128)
    ideal = 32 * 32 * 128 // (m * n * k)
    assert ideal <= cycles(program, tmp_path, Queue.MATRIX, 32768) <= 1.02 * ideal + 3 * START


@pytest.mark.parametrize(
    ("initial", "loss"),  # to bank conflicts, since every port is busy in every cycle
    [(5, 1.1), (Stream(40960, 4, (0, 0, 4)), 1.1), (Stream(32768, 4, (0, 256, 4)), 1.4)],
    ids=["constant", "bias", "matrix"],
)
def test_blocks_drain_behind_short_reductions(tmp_path, initial, loss):
    program = loaded("cube")
    matmul(program, 32, 64, 64, initial=initial)
    assert cycles(program, tmp_path, Queue.MATRIX) <= loss * 256 + 3 * START


@pytest.mark.parametrize(
    "operand",
    [
        {"a": Stream(0, 1, (40, 1, 0))},
        {"b": Stream(12288, 1, (1, 0, 136))},
        {"a": Stream(1, 1, (1, 3, 0))},
        {"a": Stream(0, 1, (1, 136, 0), (5, 272))},
    ],
    ids=["transposed-a", "transposed-b", "overlapping-rows", "folded"],
)
def test_other_layouts_run_at_full_rate(tmp_path, operand):
    program = loaded("cube")
    matmul(program, 32, 32, 128, **operand)
    assert cycles(program, tmp_path, Queue.MATRIX) <= 1.05 * 256 + 3 * START


def test_hand_over_takes_two_rows_a_cycle(tmp_path):
    program = loaded("cube")
    sums = matmul(program, 64, 64, 32, result=HANDOVER)
    shape = Shape((64, 64), 0, 0, 1, NO_LEVEL, 0, 2)
    bias, y = Stream(40960, 4, (0, 4)), Stream(24576, 1, (64, 1))
    program.vector("narrow", shape, [HANDOVER, bias], [y], sums)
    assert cycles(program, tmp_path, Queue.VECTOR) <= 1.05 * 256 + 3 * START


@pytest.mark.parametrize("unit", [Queue.DMA_IN, Queue.DMA_OUT], ids=["in", "out"])
@pytest.mark.parametrize(("size", "rows"), [(6400, 1), (5, 100)], ids=["long", "short-rows"])
def test_dma_moves_a_beat_every_cycle_across_jobs(tmp_path, unit, size, rows):
    program = loaded("cube")
    for job in range(6):
        inner, outer = 3 + 7000 * job, program.main + 65536 + 8000 * job
        ends, strides = (
            ((inner, outer), (7, 64)) if unit == Queue.DMA_IN else ((outer, inner), (64, 7))
        )
        program.copy(*ends, size, [(rows, *strides)])
    assert 600 <= cycles(program, tmp_path, unit) <= 600 + program.npu.memory.latency + START
