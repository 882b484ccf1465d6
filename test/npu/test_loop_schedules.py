"""Line buffers, kept tiles and orders with a reduction outside give Python's answer on RTL."""

import pytest

from helpers.loops import assert_same, in_python, inputs_for
from npu_compile.importers.python_file import export
from npu_compile.lang import Schedule, grid, i8, i32, kernel, zeros
from npu_compile.support.errors import CompileError


@kernel
def conv(image: i8[2, 23, 14], taps: i8[3, 3]):
    out = zeros(i32[2, 21, 12])
    for n, y, x, r, c in grid(2, 21, 12, 3, 3):
        out[n, y, x] += image[n, y + r, x + c] * taps[r, c]
    return out


@kernel
def strided(image: i8[25, 12], taps: i8[5]):
    out = zeros(i32[11, 12])
    for y, x, r in grid(11, 12, 5):
        out[y, x] += image[2 * y + r, x] * taps[r]
    return out


@kernel
def wide(image: i32[14, 160]):
    out = zeros(i32[8, 160])
    for y, x, r in grid(8, 160, 7):
        out[y, x] += image[y + r, x]
    return out


@kernel
def stencil(image: i32[22, 13]):
    across, down = zeros(i32[22, 12]), zeros(i32[20, 12])
    for y, x in grid(22, 12):
        across[y, x] = image[y, x] + image[y, x + 1]
    for y, x in grid(20, 12):
        down[y, x] = across[y, x] - across[y + 2, x]
    return down


@kernel
def gemm(a: i8[10, 14], b: i8[14, 11], first: i32[10, 11]):
    for i, j, k in grid(10, 11, 14):
        first[i, j] += a[i, k] * b[k, j]


@kernel
def layer(a: i8[10, 14], b: i8[14, 11], scale: i32[11]):
    c, out = zeros(i32[10, 11]), zeros(i32[10, 11])
    for i, j, k in grid(10, 11, 14):
        c[i, j] += a[i, k] * b[k, j]
    for i, j in grid(10, 11):
        out[i, j] = c[i, j] * scale[j]
    return out


@kernel
def prefix_sums(x: i32[9]):
    for i in range(1, 9):
        x[i] += x[i - 1]


@pytest.fixture
def run(compiler, roomy, tmp_path):
    def compile_and_run(kernel, change):
        change(schedule := Schedule(kernel))
        source = export(schedule, tmp_path)
        compiled, inputs = compiler(source, roomy), inputs_for(kernel)
        done = compiled.check(inputs)
        assert_same(done.outputs, in_python(kernel, inputs))
        return compiled, done, source

    return compile_and_run


def bytes_of(kernel):
    inputs = inputs_for(kernel)
    return sum(each.nbytes for each in (*inputs, *in_python(kernel, inputs)))


@pytest.mark.parametrize(
    ("kernel", "change", "again"),
    [
        (conv, lambda s: s.out.tile(n=1, y=1).reuse_at("image", "y"), 0),
        (conv, lambda s: s.out.tile(y=2).reuse_at("image", "y", buffers=3), 3 * 2 * 2 * 14),
        (conv, lambda s: s.out.tile(x=5).reuse_at("image", "x"), 0),
        (strided, lambda s: s.out.tile(y=1, x=5).reuse_at("image", "y", buffers=4), 2 * 3 * 12),
        (strided, lambda s: s.out.tile(y=3, x=5).reorder("x", "y").reuse_at("image", "y"), 0),
    ],
    ids=["rows", "starts again", "columns", "one for each strip", "strip by strip"],
)
def test_a_line_buffer_loads_a_halo_again_only_when_it_starts_over(run, kernel, change, again):
    assert run(kernel, change)[1].dma_bytes == bytes_of(kernel) + again


def test_a_short_tile_of_taps_has_a_shorter_halo(run):
    run(strided, lambda s: s.out.tile(y=2, r=3).reorder("r", "y").reuse_at("image", "y"))


def test_a_producer_inside_its_consumer_has_a_line_buffer(run, compiler, roomy):
    def change(s):
        s.down.tile(y=1)
        s.across.compute_at(s.down, "y").reuse_at("image", "y")

    compiled, done, source = run(stencil, change)
    assert done.dma_bytes == bytes_of(stencil)
    again = compiler(source, roomy, compiled.folder / "schedule.toml")
    assert again.files("sw") == compiled.files("sw")


def test_the_planner_takes_a_line_buffer_by_itself(run):
    compiled, done, _ = run(wide, lambda s: s.out.tile(y=1))
    assert compiled.schedule["out"]["in0"]["reuse_at"] == "d0"
    assert done.dma_bytes < 1.2 * bytes_of(wide)


@pytest.mark.parametrize("kernel", [gemm, layer])
@pytest.mark.parametrize("order", ["ikj", "kji"])
def test_a_reduction_may_lie_outside_a_parallel_loop(run, kernel, order):
    name = "first" if kernel is gemm else "c"
    compiled, *_ = run(kernel, lambda s: s[name].tile(i=4, j=4, k=4).reorder(*order))
    assert compiled.schedule[name]["order"] == [f"d{'ijk'.index(loop)}" for loop in order]


def test_buffer_at_keeps_the_tiles_of_the_loops_inside(run):
    def traffic(loop):
        def change(s):
            s.c.tile(i=5, j=4, k=7).reorder("i", "j").buffer_at("a", loop).buffer_at("b", "j")

        return run(layer, change)[1].dma_bytes

    assert traffic("j") - traffic("i") == 2 * 10 * 14


def test_reuse_is_refused_where_only_halos_are_shared(compiler, roomy, tmp_path):
    keys = {"out": {"tile": {"d0": 1}, "in0": {"reuse": True}}}
    with pytest.raises(CompileError, match=r'no two tiles read just the same.*\n.*reuse_at = "d0"'):
        compiler.to("plan", export(strided, tmp_path), roomy, keys)


def test_a_refusal_has_the_line_and_the_names_of_the_python(compiler, roomy, tmp_path):
    schedule = Schedule(strided)
    schedule.out.tile(x=4).reuse_at("image", "x")
    with pytest.raises(CompileError, match=r"schedules.py:\d+:5: .* slide forwards along x with"):
        compiler.to("plan", export(schedule, tmp_path), roomy)


def test_strict_refuses_a_loop_on_the_core(compiler, roomy, tmp_path):
    with pytest.raises(CompileError, match=r"schedules.py:\d+:9: .*loop would run on the core"):
        compiler.to("dispatch", export(prefix_sums, tmp_path), roomy)
