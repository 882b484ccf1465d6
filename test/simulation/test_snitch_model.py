"""The Snitch model on programs in assembly: results, timing, and the hardware's limits."""

import struct
from functools import lru_cache

import numpy as np
import pytest

from benchmarks import snitch_harness as harness
from benchmarks.snitch_kernels import KERNELS, Kernel
from npu_compile.simulation import snitch
from npu_compile.simulation.machine import Conditions
from npu_compile.support.errors import CompileError

SIZE = 64
BUFFERS = Kernel(((SIZE,),) * 2, "", np.copy)  # a0 and a1
ON, OFF = "csrsi 0x7c0, 1", "csrci 0x7c0, 1"
REPEAT, BOUND, INCREMENT, READ, WRITE = 1, 2, 6, 24, 28


def configure(stream, register, value):
    return f"li t0, {value}; scfgwi t0, {32 * register + stream}"


def start(stream, register, pointer, count):
    bounds = f"{configure(stream, BOUND, count - 1)}; {configure(stream, INCREMENT, 8)}"
    return f"{bounds}; scfgwi {pointer}, {32 * register + stream}"


def frep(iterations, *body):
    return f"li t1, {iterations - 1}; frep.o t1, {len(body)}, 0, 0; {'; '.join(body)}"


def copy(read, written, body):
    return f"{start(0, READ, 'a0', read)}; {start(2, WRITE, 'a1', written)}; {ON}; {body}; {OFF}"


@pytest.fixture
def run(tmp_path):
    @lru_cache(maxsize=1)
    def link(code):
        return harness.link(BUFFERS, tmp_path, f"kernel_start: {code}; ret")

    def run(code, given=b"", conditions=None):
        executable = link(code)
        given = given or np.arange(SIZE, dtype=np.float64).tobytes()
        return snitch.simulate(
            executable, {"operand0": given}, {"operand1": 8 * SIZE}, conditions or Conditions()
        )

    return run


@pytest.mark.parametrize("stress", [False, True])
def test_streams_walk_their_levels_and_repeat(run, stress):
    columns = [(BOUND, 2), (BOUND + 1, 3), (INCREMENT, 32), (INCREMENT + 1, -56), (REPEAT, 1)]
    code = "; ".join(configure(0, *setting) for setting in columns)
    code += f"; scfgwi a0, {32 * (READ + 1)}; {start(2, WRITE, 'a1', 24)}; {ON}"
    ran = run(f"{code}; {frep(24, 'fmv.d ft2, ft0')}; {OFF}", conditions=Conditions(stress=stress))
    expected = np.arange(12).reshape(3, 4).T.repeat(2)
    assert np.array_equal(np.frombuffer(ran.dumps["operand1"])[:24], expected)


def test_a_second_job_waits_behind_the_first(run):
    again = f"scfgwi a0, {32 * READ}; {frep(16, 'fmul.d ft2, ft0, ft0')}"
    got = np.frombuffer(run(copy(8, 16, again)).dumps["operand1"])
    assert np.array_equal(got[:16], np.tile(np.arange(8) ** 2, 2))


def test_loops_nest_and_stagger(run):
    staggered = ".insn i 0x0b, 1, x7, t2, 0"  # one instruction; rd and rs1 alternate
    code = f"""fld fa3, 8(a0); fld fa0, 0(a0); fld fa1, 0(a0); fld fa2, 0(a0); li t1, 2; li t2, 4
        frep.o t1, 2, 0, 0; fadd.d fa2, fa2, fa3; {staggered}; fadd.d fa0, fa0, fa3
        fsd fa0, 0(a1); fsd fa1, 8(a1); fsd fa2, 16(a1)"""
    assert list(np.frombuffer(run(code).dumps["operand1"])[:3]) == [9, 6, 3]


def test_a_dependent_sum_takes_four_cycles_and_four_interleave(run):
    def per_operation(accumulators):
        body = [f"fadd.d fa{n}, fa{n}, fa7" for n in range(accumulators)]
        return (run(frep(200, *body)).cycles - run(frep(100, *body)).cycles) / 100 / accumulators

    assert [per_operation(n) for n in (1, 2, 4)] == [4, 2, 1]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (configure(0, REPEAT, 19), "a repeat of 20 exceeds the limit of 16"),
        (configure(0, BOUND, -1), "bound of 0 is not from 1"),
        (configure(0, INCREMENT, 4), "increment of 4 is no multiple of 8"),
        (configure(3, BOUND, 1), "no stream register"),
        (frep(65537, "fmv.d fa0, fa1"), "65537 iterations"),
        (frep(2, *["fmv.d fa0, fa1"] * 33), "a body of 33 instructions"),
        (frep(2, "addi t2, t2, 1"), "uses the integer core"),
        (frep(2, "feq.d t2, fa0, fa1"), "uses the integer core"),
        (f"li t2, 0x80000000; {start(0, READ, 't2', 1)}", "outside the scratchpad"),
        (copy(4, 5, frep(5, "fmv.d ft2, ft0")), "ft0 is read, but its stream has no more"),
        (copy(5, 4, frep(4, "fmv.d ft2, ft0")), "stream 0 has elements that nothing reads"),
        (copy(4, 5, frep(4, "fmv.d ft2, ft0")), "stream 2 waits for results"),
        (copy(9, 4, frep(9, "fmv.d ft2, ft0")), "more results|takes no more"),
        (copy(2, 2, frep(1, "fadd.d ft2, ft0, fa0", "fmv.d ft2, ft0")), "before an earlier one"),
        (copy(2, 2, configure(0, REPEAT, 3)), "repeat of stream 0 changed"),
        (ON, "returned with the streams enabled"),
        ("fdiv.d fa0, fa0, fa1", "no divider"),
        (".insn i 0x2b, 1, t0, zero, 2", "takes scfgri for a float comparison"),
        ("sw zero, -4(a0)", "the stack overflowed"),
        ("lw t0, 2(a0)", "misaligned"),
        ("lw t0, 0(zero)", "no memory at 0x00000000"),
        (".word 0", "illegal instruction"),
    ],
)
def test_a_broken_limit_is_an_error(run, code, message):
    with pytest.raises(CompileError, match=message):
        run(code)


FENCE = "fmv.x.w t0, fa0; mv t0, t0"
POLL = "1: li t0, 2; .insn r 0x2b, 1, 0, t0, x1, t0; bgez t0, 1b"
DOUBLED = f"{start(2, WRITE, 'a1', 32)}; fld fa1, 8(a0); {ON}"
DOUBLED += f"; {frep(32, 'fadd.d ft2, fa1, fa1')}; {OFF}"


def stressed(run, code, element):
    """The values that one element of the result takes over twenty seeds."""
    runs = (run(code, conditions=Conditions(seed, stress=True)) for seed in range(20))
    return {np.frombuffer(ran.dumps["operand1"])[element] for ran in runs}


def test_a_write_stream_outlives_the_fpu_fence(run):
    copy_last = "fld fa2, 248(a1); fsd fa2, 256(a1)"
    assert stressed(run, f"{DOUBLED}; {FENCE}; {copy_last}", 32) > {2.0}
    assert stressed(run, f"{DOUBLED}; {POLL}; {copy_last}", 32) == {2.0}


def test_a_return_before_the_last_result_is_an_error(run):
    returns = "sw zero, 4(s0); sw zero, 16(s0)"
    with pytest.raises(CompileError, match="returned while a stream was still writing"):
        stressed(run, f"{DOUBLED}; {FENCE}; {returns}", 31)
    assert stressed(run, f"{DOUBLED}; {POLL}; {returns}", 31) == {2.0}


def test_a_streamed_result_overwrites_the_callers_register(run):
    keep_one = f"fmv.d ft2, fa1; {POLL}; fsd ft2, 256(a1)"
    assert 2.0 in stressed(run, f"{DOUBLED}; {keep_one}", 32)
    assert stressed(run, f"{DOUBLED}; {POLL}; {keep_one}", 32) == {1.0}


def test_max_cycles_ends_an_endless_loop(run):
    with pytest.raises(CompileError, match="--max-cycles"):
        run("j .", conditions=Conditions(max_cycles=100))


def test_integer_results(run):
    cases = {
        ("mulh", -2, 3): -1, ("mulhu", -2, 3): 2, ("mulhsu", -2, -1): -2, ("div", -7, 2): -3,
        ("div", 1, 0): -1, ("div", -(2**31), -1): -(2**31), ("rem", -7, 2): -1, ("remu", -7, 0): -7,
        ("divu", -1, 2): 2**31 - 1, ("sra", -8, 33): -4, ("srl", -8, 28): 15, ("sltu", 1, -1): 1,
        ("slt", 1, -1): 0, ("sub", 1, 2): -1,
    }  # fmt: skip
    code = "; ".join(
        f"li t0, {a}; li t1, {b}; {op} t0, t0, t1; sw t0, {4 * n}(a1)"
        for n, (op, a, b) in enumerate(cases)
    )
    got = np.frombuffer(run(code).dumps["operand1"], np.int32)
    assert list(got[: len(cases)]) == list(cases.values())


def test_float_results(run):
    given = struct.pack("6d", np.nan, -0.0, 0.0, 2.5, 1 + 2**-30, 1e10)
    loads = "; ".join(f"fld fa{n}, {8 * n}(a0)" for n in range(6))
    whole = "{}; fcvt.d.w fa7, t0".format
    cases = {
        "fmax.d fa7, fa0, fa3": 2.5,
        "fmin.d fa7, fa2, fa1": -0.0,
        "fmul.d fa6, fa4, fa4; fmsub.d fa7, fa4, fa4, fa6": 2.0**-60,
        "fnmadd.d fa7, fa3, fa3, fa3": -8.75,
        "fnmsub.d fa7, fa3, fa3, fa3": -3.75,
        "fsgnjn.d fa6, fa0, fa0; fadd.d fa7, fa6, fa3": np.nan,
        "fcvt.s.d fa6, fa4, rup; fcvt.d.s fa7, fa6": 1 + 2**-23,
        "fcvt.d.s fa7, fa3": np.nan,  # a single that is not boxed
        whole("fcvt.w.d t0, fa3, rne"): 2.0,
        whole("fcvt.w.d t0, fa3, rmm"): 3.0,
        "li t0, -3; fcvt.s.w fa6, t0, rmm; fcvt.d.s fa7, fa6": -3.0,
        whole("fcvt.w.d t0, fa0, rtz"): 2.0**31 - 1,
        whole("fcvt.w.d t0, fa5, rtz"): 2.0**31 - 1,
        whole("fle.d t0, fa0, fa3"): 0.0,
        whole("fclass.d t0, fa1"): 8.0,
    }
    code = "; ".join(f"{case}; fsd fa7, {8 * n}(a1)" for n, case in enumerate(cases))
    got = run(f"{loads}; {code}", given).dumps["operand1"]
    assert got[: 8 * len(cases)] == np.array(list(cases.values())).tobytes()


@pytest.mark.parametrize(
    ("name", "sizes", "on_rtl"),
    [("sum", (12, 16), 227), ("matmul", (8, 32, 8), 2282), ("conv2d_d1_s1_3x3", (8, 12), 1666)],
)
def test_xdsl_takes_as_long_as_its_authors_measured(tmp_path, name, sizes, on_rtl):
    kernel = KERNELS[name](*sizes)
    executable = harness.link(kernel, tmp_path, harness.xdsl_assembly(kernel))
    assert harness.cycles(kernel, executable) == pytest.approx(on_rtl, rel=0.05)
