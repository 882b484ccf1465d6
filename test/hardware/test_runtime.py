"""The C runtime and the registers, from handwritten firmware."""

import numpy as np
import pytest

from helpers.npu_designs import design
from helpers.npu_program import Program, Shape, Stream, build_c, run_c, run_on_model
from npu_compile.support.errors import CompileError
from npu_compile.target import registers
from npu_compile.target.generations.second import REGISTERS
from npu_compile.target.registers import Queue

PRELUDE = """
volatile uint8_t *const spad = (uint8_t *)NPU_SCRATCHPAD_BASE;
volatile uint32_t *const out = (uint32_t *)memory;
(void)spad, (void)out;
"""
DATA = np.random.default_rng(0).integers(0, 256, 4096, np.uint8)


@pytest.fixture(params=["rtl", "model"])
def run(request):
    def on_either(folder, body, name="vector", stress=False):
        """Returns the run, and main memory's array, which starts as DATA."""
        if request.param == "rtl":
            done = run_c(design(name), folder, PRELUDE + body, DATA, stress)
        else:
            build_c(design(name), folder, PRELUDE + body)
            done = run_on_model(design(name), folder, DATA)
        return done, np.frombuffer(done.dumps["memory"], np.uint8)

    return on_either


def prepare(kernel):
    """C that sets the vector PE's switches, and names the kernel's movers A, B and Y."""
    engine = design("vector").npu.vector
    mapping = next(each.mapping for each in engine.datapath.kernels if each.name == kernel)
    readers = {f.number: r.mover for f, r in zip(mapping.streams, engine.readers, strict=True) if f}
    words = engine.datapath.switch_words(mapping)
    result = engine.writers[mapping.results[0]].mover
    return "".join([
        f"enum {{ A = {readers[0]}, B = {readers[1]}, Y = {result}, R = {mapping.results[0]} }};",
        *(f"npu_switches(NPU_UNIT_VECTOR, {k}, {word}u);" for k, word in enumerate(words)),
    ])  # fmt: skip


def job(body):
    """Runs `body`, a job that reads DATA at `spad` and writes at `spad + 8192`."""
    return f"""
        snrt_dma_wait(snrt_dma_start_1d(spad, memory, 4096));
        npu_ssr_element(SNRT_SSR_DM_ALL, 1);
        {prepare("add8")}
        {body}
        npu_start(NPU_UNIT_VECTOR);
        snrt_ssr_disable();
        npu_after(NPU_FLAG(NPU_UNIT_VECTOR, 1));
        snrt_dma_start_1d(memory, spad + 8192, 4096);
        snrt_dma_wait_all();
    """


def test_elementwise_job_needs_no_shape(run, tmp_path):
    body = """
        snrt_ssr_loop_1d(SNRT_SSR_DM_ALL, 100, 1);
        snrt_ssr_read(A, SNRT_SSR_1D, spad);
        snrt_ssr_read(B, SNRT_SSR_1D, spad + 1001);
        snrt_ssr_write(Y, SNRT_SSR_1D, spad + 8192);
        npu_loop(NPU_UNIT_VECTOR, 0, 100);
    """
    _, memory = run(tmp_path, job(body))
    np.testing.assert_array_equal(memory[:100], DATA[:100] + DATA[1001:1101])


def test_snitch_loops_and_repeat(run, tmp_path):
    body = """
        snrt_ssr_loop_4d(A, 2, 3, 4, 5, 60, 20, 5, 1);
        snrt_ssr_read(A, SNRT_SSR_4D, spad);
        snrt_ssr_loop_2d(B, 2, 3, -1, 7);
        snrt_ssr_repeat(B, 20);
        snrt_ssr_read(B, SNRT_SSR_2D, spad + 1000);
        snrt_ssr_loop_3d(Y, 6, 10, 2, 1, 6, 60);
        snrt_ssr_write(Y, SNRT_SSR_3D, spad + 8192);
        npu_loop(NPU_UNIT_VECTOR, 0, 120);
        npu_shape(NPU_UNIT_VECTOR, 1, 0, NPU_NO_LEVEL, NPU_NO_LEVEL, NPU_NO_LEVEL, NPU_NO_LEVEL, 0);
    """
    _, memory = run(tmp_path, job(body), stress=True)
    a, b = DATA[:120].reshape(2, 3, 4, 5).T.ravel(), DATA[[1000, 999, 1007, 1006, 1014, 1013]]
    np.testing.assert_array_equal(memory[:120], a + b.repeat(20))


def test_masked_lanes_keep_their_accumulators(run, tmp_path):
    body = """
        snrt_ssr_loop_1d(B, 100, 1);
        snrt_ssr_read(B, SNRT_SSR_1D, spad);
        npu_ssr_constant(A, 0, 0);
        npu_ssr_feedback(A, R + 1);
        snrt_ssr_loop_1d(Y, 3, 1);
        snrt_ssr_write(Y, SNRT_SSR_1D, spad + 8192);
        npu_loop(NPU_UNIT_VECTOR, 0, 100);
        npu_shape(NPU_UNIT_VECTOR, 1, 1, 0, 0, NPU_NO_LEVEL, NPU_NO_LEVEL, 1);
    """
    _, memory = run(tmp_path, job(body), stress=True)
    assert list(memory[:3]) == [DATA[lane:100:3].sum(dtype=np.uint8) for lane in range(3)]


def test_largest_bound(tmp_path):
    program = Program(design("vector"))
    program.copy(0, program.main, 64)
    x, y = Stream(0, 1, (0, 1)), Stream(32, 1, (0, 1))
    program.vector("add8", Shape((65536, 2), 1, 1, 1), [5, x], [y])
    program.copy(program.main, 32, 2)
    assert program.run(tmp_path).counters["vector_busy"] == 65536


def test_core_reaches_the_scratchpad_by_bytes(run, tmp_path):
    body = """
        volatile uint32_t *last = (uint32_t *)(spad + NPU_SCRATCHPAD_BYTES - 8);
        last[0] = 0x03020100, last[1] = 0x07060504;
        ((volatile uint8_t *)last)[1] = 0xaa;
        ((volatile uint16_t *)last)[3] = 0xccbb;
        out[0] = last[0], out[1] = last[1], out[2] = ((volatile uint8_t *)last)[5];
        snrt_dma_wait(snrt_dma_start_2d(out + 3, last + 1, 4, 4, -4, 2));
        out[5] = npu_id() == NPU_ID;
        out[6] = npu_counter(NPU_COUNTER_DMA_BYTES);
    """
    _, memory = run(tmp_path, body, stress=True)
    low, high = 0x0302AA00, 0xCCBB0504
    assert list(memory.view("<u4")[:7]) == [low, high, 5, high, low, 1, 8]


def test_waiting_for_a_transfer_leaves_later_ones_running(run, tmp_path):
    body = """
        snrt_dma_start_1d(memory + 8192, spad + 8192, 80);
        snrt_dma_txid_t first = snrt_dma_start_1d(spad, memory, 800);
        snrt_dma_start_1d(spad, memory, 0);
        snrt_dma_start_1d(spad + 1024, memory, 4096);
        npu_wait(NPU_FLAG(NPU_UNIT_DMA_IN, 3) | NPU_FLAG(NPU_UNIT_VECTOR, 255));
        uint32_t early = npu_counter(NPU_COUNTER_DMA_BYTES);
        snrt_dma_wait(first);
        uint32_t middle = npu_counter(NPU_COUNTER_DMA_BYTES);
        snrt_dma_wait_all();
        out[0] = early, out[1] = middle, out[2] = npu_counter(NPU_COUNTER_DMA_BYTES);
    """
    early, middle, late = run(tmp_path, body)[1].view("<u4")[:3]
    assert early < 880 <= middle < 1000
    assert late == 4976


def test_notify_raises_done_once_its_flags_are_set(run, tmp_path):
    body = """
        npu_interrupt_enable(NPU_ON_DONE);
        for (int bytes = 8; bytes <= 512; bytes += 8) {  /* some end as the notify arrives */
          uint32_t before = npu_counter(NPU_COUNTER_DMA_BYTES);
          npu_dma_fill(spad, bytes, 0, 0, 0);
          if (bytes % 64 == 0) npu_dma_start(spad, memory, 4096, 0);
          npu_notify(NPU_FLAG(NPU_UNIT_DMA_IN, 1));
          if (bytes % 64 == 0 && npu_interrupt_status()) return 1;
          while (npu_interrupt_status() != NPU_ON_DONE) {}
          if (npu_counter(NPU_COUNTER_DMA_BYTES) - before != (bytes % 64 ? 0 : 4096)) return 2;
          npu_interrupt_clear(NPU_ON_DONE);
          if (npu_interrupt_status() || npu_faults()) return 3;
        }
    """
    assert run(tmp_path, body)[0].counters["dma_bytes"] == 8 * 4096


def test_counters_split_a_units_time(tmp_path):
    program = Program(design("vector"))
    program.copy(0, program.main, 800)
    program.vector("add8", Shape((300,)), [Stream(0, 1, (2,)), 1], [Stream(1024, 1, (1,))])
    done = program.run(tmp_path)
    counted = {name: done.counters[f"vector_{name}"] for name in registers.ACTIVITIES}
    (span,) = (span for span in done.spans if span.queue == Queue.VECTOR)
    assert counted["busy"] == done.counters["dma_in_busy"] == 100
    assert counted["flag"] > 50
    assert counted["starved"] + counted["conflict"] >= 200
    assert sum(counted.values()) - counted["flag"] == span.end - span.start


@pytest.mark.parametrize(
    ("fault", "body"),
    [
        ("dma_ends", "npu_dma_start(memory, memory + 64, 8, 0);"),
        ("dma_ends", "npu_dma_start(spad, spad + 64, 8, 0);"),
        ("dma_ends", "npu_dma_fill(memory, 8, 0, 0, 0);"),
        ("range", "npu_dma_start(spad, memory, 0, 0);"),
        ("range", "npu_dma_level(2, 65537, 0, 0);"),
        ("range", "npu_loop(NPU_UNIT_VECTOR, 6, 0);"),
        ("range", "snrt_ssr_loop_1d(0, 65537, 1);"),
        ("range", "snrt_ssr_read(0, 7, spad);"),
        ("range", "npu_shape(NPU_UNIT_VECTOR, 1, 0, 0, 0, NPU_NO_LEVEL, 0, 5);"),
        ("pointer", "snrt_ssr_read(0, SNRT_SSR_1D, spad + NPU_SCRATCHPAD_BYTES);"),
        ("pointer", "npu_dma_fill(spad + NPU_SCRATCHPAD_BYTES - 8, 9, 0, 0, 0);"),
        ("pointer", "snrt_dma_start_2d(memory, spad + 16, 4, 4, -9, 3);"),
        ("disabled", "snrt_ssr_disable(); npu_start(NPU_UNIT_VECTOR);"),
        ("disabled", "npu_start(NPU_UNIT_MATRIX);"),
        ("disabled", "npu_ssr_handover(0);"),
    ],
)
def test_fault(run, tmp_path, fault, body):
    with pytest.raises(CompileError, match=f"cycles: {REGISTERS.faults[fault]}($|\n)"):
        run(tmp_path, body + "for (;;) {}")


@pytest.mark.parametrize("name", ["vector", "broadcast"])  # of 40 and 32 KiB
@pytest.mark.parametrize("stride", [1, 2, -1])
def test_a_stream_may_reach_the_scratchpads_ends_but_not_pass_them(run, tmp_path, name, stride):
    start = "0" if stride < 0 else "NPU_SCRATCHPAD_BYTES - 1"
    writer = design(name).npu.vector.writers[0].mover

    def walk(count):
        return f"""
            npu_ssr_element({writer}, 1);
            snrt_ssr_loop_1d({writer}, {count}, {stride});
            snrt_ssr_write({writer}, SNRT_SSR_1D, spad + {start} - 9 * {stride});
            npu_loop(NPU_UNIT_VECTOR, 0, {count});
            npu_start(NPU_UNIT_VECTOR);
            npu_wait(NPU_FLAG(NPU_UNIT_VECTOR, 1));
        """

    assert run(tmp_path, walk(10), name)[0].counters["jobs"] == 1
    with pytest.raises(CompileError, match=REGISTERS.faults["pointer"]):
        run(tmp_path, walk(11), name)


def test_address_past_the_scratchpad_is_a_bus_error(run, tmp_path):
    with pytest.raises(CompileError, match="stored to 0x1000a000, where there is no memory"):
        run(tmp_path, "spad[NPU_SCRATCHPAD_BYTES] = 0;")
