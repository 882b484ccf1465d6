"""Handwritten firmware whose loop bounds come from data, and may be 0."""

import numpy as np
import pytest

from helpers.npu_designs import design
from helpers.npu_program import run_c
from npu_compile.support.errors import CompileError
from npu_compile.target.generations.second import REGISTERS

ROWS, COLUMNS, DEPTH = 5, 3, 7
# Each is the rows and the depth of one product, to which the lanes add the job's number.
SIZES = [(0, 4), (5, 7), (0, 0), (0, 2), (1, 1), (3, 0), (4, 6), (0, 7)]


def names():
    """C that names the movers, and sets the PEs to multiply 8-bit integers and to add."""
    npu = design("sparing").npu
    vector, matrix = npu.vector, npu.matrix
    add = next(each.mapping for each in vector.datapath.kernels if each.name == "add32")
    multiply = next(each.mapping for each in matrix.combine.kernels if each.name == "multiply")
    movers = dict(zip(("A", "B", "RESULT", "INITIAL"), matrix.streamers, strict=True))
    movers |= {"XZ"[f.number]: r for f, r in zip(add.streams, vector.readers, strict=True) if f}
    movers["Y"] = vector.writers[add.results[0]]
    return f"""
        enum {{ {", ".join(f"{name} = {each.mover}" for name, each in movers.items())} }};
        npu_switches(NPU_UNIT_VECTOR, 0, {vector.datapath.switch_value(add)});
        npu_switches(NPU_UNIT_MATRIX, 0, {matrix.combine.switch_value(multiply)});
    """


FIRMWARE = """
    char *const spad = (char *)NPU_SCRATCHPAD_BASE;
    const volatile uint8_t *sizes = (uint8_t *)memory;
    snrt_dma_start_1d(spad, memory, 2048);
    npu_ssr_element(SNRT_SSR_DM_ALL, 4), npu_ssr_element(A, 1), npu_ssr_element(B, 1);
    for (int job = 0; job < JOBS; job++) {
      uint32_t rows = sizes[2 * job], depth = sizes[2 * job + 1];
      char *sums = spad + 256 + 64 * job;
      snrt_ssr_loop_3d(A, depth, 3, rows, 1, 0, 7), snrt_ssr_read(A, SNRT_SSR_3D, spad + 64);
      snrt_ssr_loop_3d(B, depth, 3, rows, 3, 1, 0), snrt_ssr_read(B, SNRT_SSR_3D, spad + 128);
      npu_ssr_constant(INITIAL, 0, 0);
      if (HANDOVER) {
        npu_ssr_handover(RESULT);
      } else {
        snrt_ssr_loop_3d(RESULT, 1, 3, rows, 0, 4, 12), snrt_ssr_write(RESULT, SNRT_SSR_3D, sums);
      }
      npu_loop(NPU_UNIT_MATRIX, 0, depth), npu_loop(NPU_UNIT_MATRIX, 1, 3);
      npu_loop(NPU_UNIT_MATRIX, 2, rows);
      npu_shape(NPU_UNIT_MATRIX, 3, 1, 2, 1, 0, NPU_NO_LEVEL, 1);
      npu_after(NPU_FLAG(NPU_UNIT_DMA_IN, 1));
      npu_start(NPU_UNIT_MATRIX);

      if (depth == 0) rows = 0;  /* The product gave nothing. */
      snrt_ssr_loop_2d(X, 3, rows, 4, 12), snrt_ssr_loop_2d(Y, 3, rows, 4, 12);
      if (HANDOVER) npu_ssr_handover(X); else snrt_ssr_read(X, SNRT_SSR_2D, sums);
      npu_ssr_constant(Z, job, 0);
      snrt_ssr_write(Y, SNRT_SSR_2D, sums);
      npu_loop(NPU_UNIT_VECTOR, 0, 3), npu_loop(NPU_UNIT_VECTOR, 1, rows);
      npu_shape(NPU_UNIT_VECTOR, 2, 0, 1, 0, NPU_NO_LEVEL, NPU_NO_LEVEL, 1);
      npu_after(HANDOVER ? NPU_FLAG(NPU_UNIT_DMA_IN, 1) : NPU_FLAG(NPU_UNIT_MATRIX, 1));
      npu_start(NPU_UNIT_VECTOR);
    }
    npu_after(NPU_FLAG(NPU_UNIT_VECTOR, 1) | NPU_FLAG(NPU_UNIT_MATRIX, 1));
    snrt_dma_wait(snrt_dma_start_1d(memory, spad, 2048));
"""


@pytest.mark.parametrize("stress", [False, True])
@pytest.mark.parametrize("handover", [0, 1])
def test_bounds_from_data(tmp_path, handover, stress):
    memory = np.random.default_rng(0).integers(0, 256, 2048, np.uint8)
    memory[: 2 * len(SIZES)] = np.ravel(SIZES)
    expected = memory.copy()
    a = memory[64:].view(np.int8)[: ROWS * DEPTH].reshape(ROWS, DEPTH).astype(int)
    b = memory[128:].view(np.int8)[: DEPTH * COLUMNS].reshape(DEPTH, COLUMNS)
    for job, (rows, depth) in enumerate(SIZES):
        if depth:
            sums = (a[:rows, :depth] @ b[:depth] + job).ravel()
            expected[256 + 64 * job :].view(np.int32)[: sums.size] = sums
    body = f"enum {{ JOBS = {len(SIZES)}, HANDOVER = {handover} }};{names()}{FIRMWARE}"
    run = run_c(design("sparing"), tmp_path, body, memory, stress)
    np.testing.assert_array_equal(np.frombuffer(run.dumps["memory"], np.uint8)[:2048], expected)
    assert run.counters["jobs"] == 2 * len(SIZES)


def test_an_empty_job_takes_one_step_whatever_its_other_bounds(tmp_path):
    body = """
        npu_loop(NPU_UNIT_VECTOR, 0, 60000), npu_loop(NPU_UNIT_VECTOR, 1, 0);
        npu_shape(NPU_UNIT_VECTOR, 2, 0, 0, 0, NPU_NO_LEVEL, NPU_NO_LEVEL, 1);
        npu_start(NPU_UNIT_VECTOR);
        npu_loop(NPU_UNIT_VECTOR, 0, 20);  /* A level that the job does not have may stay 0. */
        npu_shape(NPU_UNIT_VECTOR, 1, 0, NPU_NO_LEVEL, NPU_NO_LEVEL, NPU_NO_LEVEL, NPU_NO_LEVEL, 1);
        npu_start(NPU_UNIT_VECTOR);
        npu_wait(NPU_FLAG(NPU_UNIT_VECTOR, 1));
    """
    assert run_c(design("sparing"), tmp_path, body).counters["vector_busy"] == 21


@pytest.mark.parametrize(
    "body",
    [
        "snrt_ssr_read(0, 5, (char *)NPU_SCRATCHPAD_BASE);",
        "npu_shape(NPU_UNIT_VECTOR, 6, 0, 0, 0, NPU_NO_LEVEL, NPU_NO_LEVEL, 1);",
        "snrt_ssr_repeat(0, 0);",
        "npu_ssr_element(NPU_FIRST_MATRIX_MOVER, NPU_ELEMENT_NIBBLES);",
    ],
)
def test_what_this_npu_lacks_is_a_fault(tmp_path, body):
    with pytest.raises(CompileError, match=REGISTERS.faults["range"]):
        run_c(design("sparing"), tmp_path, body + "for (;;) {}")
