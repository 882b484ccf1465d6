"""Reductions whose lanes lie on a reduced level, so that some idle in its last step."""

import numpy as np
import pytest

from helpers.npu_designs import design
from helpers.npu_program import run_c

ROWS, COLUMNS, PLANES = 5, 19, 3


@pytest.mark.parametrize(
    ("name", "kernel", "size"),
    [("vector", "add8", 1), ("broadcast", "add32", 4), ("sparing", "add32", 4)],
    ids=["2 stages", "no stages", "5 stages"],
)
def test_idle_lanes_keep_their_sums_whatever_the_interleave(tmp_path, name, kernel, size):
    engine = design(name).npu.vector
    mapping = next(each.mapping for each in engine.datapath.kernels if each.name == kernel)
    readers = {f.number: r.mover for f, r in zip(mapping.streams, engine.readers, strict=True) if f}
    lanes, writer = engine.lanes, engine.writers[mapping.results[0]].mover
    x = np.random.default_rng(0).integers(0, 256, (ROWS, PLANES, COLUMNS), f"u{size}")
    strides = ", ".join(map(str, x.strides[::-1]))
    body = f"""
        char *const spad = (char *)NPU_SCRATCHPAD_BASE;
        snrt_dma_wait(snrt_dma_start_1d(spad, memory, {x.nbytes}));
        npu_switches(NPU_UNIT_VECTOR, 0, {engine.datapath.switch_value(mapping)});
        npu_ssr_element(SNRT_SSR_DM_ALL, {size});
        npu_ssr_constant({readers[0]}, 0, 0);
        npu_ssr_feedback({readers[0]}, {mapping.results[0] + 1});
        snrt_ssr_loop_3d({readers[1]}, {COLUMNS}, {PLANES}, {ROWS}, {strides});
        snrt_ssr_read({readers[1]}, SNRT_SSR_3D, spad);
        snrt_ssr_loop_3d({writer}, {lanes}, 1, {ROWS}, {size}, 0, {size * lanes});
        snrt_ssr_write({writer}, SNRT_SSR_3D, spad + 4096);
        npu_loop(NPU_UNIT_VECTOR, 0, {COLUMNS});
        npu_loop(NPU_UNIT_VECTOR, 1, {PLANES});
        npu_loop(NPU_UNIT_VECTOR, 2, {ROWS});
        npu_shape(NPU_UNIT_VECTOR, 3, 2, 0, 0, NPU_NO_LEVEL, 2, {engine.interleave});
        npu_start(NPU_UNIT_VECTOR);
        npu_after(NPU_FLAG(NPU_UNIT_VECTOR, 1));
        snrt_dma_wait(snrt_dma_start_1d(memory, spad + 4096, {ROWS * lanes * size}));
    """
    run = run_c(design(name), tmp_path, body, x.tobytes(), stress=True)
    sums = np.frombuffer(run.dumps["memory"], x.dtype)[: ROWS * lanes].reshape(ROWS, lanes)
    expected = [x[..., lane::lanes].sum((1, 2), x.dtype) for lane in range(lanes)]
    np.testing.assert_array_equal(sums.T, expected)
