"""What cannot stream, what does not fit, and the files that a Snitch program links."""

import itertools
import re
import shutil
import subprocess

import numpy as np
import pytest
from elftools.elf.elffile import ELFFile

from helpers.snitch_programs import SPECIAL, Doubles
from npu_compile.simulation import snitch as model
from npu_compile.simulation.machine import Conditions
from npu_compile.support import memory_map
from npu_compile.support.errors import CompileError
from npu_compile.toolchain import elf, libraries, zig

ADD = "%y0 = arith.addf %a, %b : T"


def mapped(count, element, body, name="kernel"):
    f = Doubles()
    result = f.map([f.argument((count,), element) for _ in range(2)], body)
    return f.returning(result).replace("@kernel", f"@{name}")


def layer(name, weights):
    """x @ weights + x, which needs constants and an intermediate buffer."""
    f = Doubles()
    x = f.argument((3, 4), "f64")
    product = f.named("matmul", [x, f.table(weights)], f.filled((3, 4), "f64"))
    return f.returning(f.map([product, x], ADD)).replace("@kernel", f"@{name}")


def test_what_cannot_stream_is_plain_risc_v(snitch):
    f = Doubles()
    a, b = (f.argument((400,), "f64") for _ in range(2))
    whole, single, half = (f.argument((9,), element) for element in ("i32", "f32", "f16"))
    quotient = f.map([a, b], "%y0 = arith.divf %a, %b : T")
    results = [
        f.map([quotient, a], ADD),
        quotient,
        f.map([a], "%e = math.tanh %a : T; %y0 = math.sqrt %e : T"),
        f.map([whole], "%y0 = arith.muli %a, %a : T"),
        f.map([single], "%e = math.exp %a : T; %y0 = arith.divf %e, %a : T"),
        f.map([half], "%r = math.sqrt %a : T; %y0 = arith.divf %r, %a : T"),
    ]
    build = snitch(f.returning(*results), strict=False)
    assert build.core_reasons == [
        "Snitch's FPU has no divider",
        "the FPU has no instruction for 'math.tanh' that can stream",
        *(f"Snitch streams only f64, not {element}" for element in ("i32", "f32", "f16")),
    ]
    random = np.random.default_rng(0)
    pairs = random.standard_normal((400, 2)) * 2.0 ** random.integers(-500, 500, (400, 2))
    edges = [*SPECIAL, 3.0, 2 - 2.0**-52, 1 + 2.0**-52]
    pairs[: len(edges) ** 2] = list(itertools.product(edges, repeat=2))
    small = [random.uniform(0, 99, 9).astype(kind) for kind in (np.int32, np.float32, np.float16)]
    build.check([*pairs.T.copy(), *small], stress=False)


def test_no_function_of_the_libraries_divides_on_the_fpu():
    for library in (libraries._builtins(libraries.SNITCH), libraries._libm(libraries.SNITCH)):
        with library.open("rb") as stream:
            sections = [s for s in ELFFile(stream).iter_sections() if s.name.startswith(".text")]
            # Nothing calls these two, which divide f16 values.
            code = [s.data() for s in sections if not s.name.endswith(("__divhc3", "__powihf2"))]
        words = np.frombuffer(b"".join(code), "<u4")
        functions = set(words[words & 0x7F == 0x53] >> 27)
        assert 2 in functions  # fmul
        assert not functions & {3, 11}  # fdiv and fsqrt


def test_strict_refuses_it(snitch):
    with pytest.raises(CompileError, match="cannot stream: Snitch streams only f64, not f32"):
        snitch(mapped(8, "f32", ADD))


def test_what_does_not_fit_is_refused_with_its_sizes(snitch):
    sizes = r"119 KiB of scratchpad \(119 KiB of arguments and results\), but snRuntime leaves 118"
    with pytest.raises(CompileError, match=sizes):
        snitch(mapped(5077, "f64", ADD))


def test_the_files_are_reproducible_and_stock_llvm_assembles_them(snitch, tmp_path):
    builds = [snitch(layer("kernel", np.eye(4) + 1)) for _ in range(2)]
    assert builds[0].files("sw") == builds[1].files("sw")
    sw = builds[0].folder / "sw"
    defined = {"kernel_start", "kernel_load", "kernel.data0"}
    assert elf.symbols(sw / "kernel.o").keys() - {"memcpy"} == defined
    with (sw / "kernel.o").open("rb") as stream:
        assert ELFFile(stream)["e_flags"] == 4  # ilp32d, and no compressed instructions
    zig.clang("-c", sw / "kernel.ll", cwd=tmp_path, target=libraries.SNITCH.clang)
    if assembler := shutil.which("llvm-mc"):
        flags = ["-triple=riscv32", "-mattr=+m,+a,+f,+d", "-filetype=obj", "-o", tmp_path / "x.o"]
        subprocess.run([assembler, *flags, sw / "kernel.s"], check=True)


def link_main(folder, text, kernels, *flags, stack_bytes=1024):
    """Links main.elf from C and the sw/ folders of `kernels`, by name."""
    (folder / "main.c").write_text(text)
    flags = ["-Wall", "-Werror", *flags, *(f"-I{sw}" for sw in kernels.values())]
    zig.clang("-c", *flags, "main.c", cwd=folder, target=libraries.SNITCH.clang)
    zig.link(
        f"--defsym=__memory={memory_map.MAIN_MEMORY}",
        f"--defsym=__scratchpad={memory_map.SCRATCHPAD}",
        *(f"--defsym=__stack_bytes={stack_bytes}", "-T", libraries.SNITCH.script),
        *(libraries.basics(libraries.SNITCH) / "start.o", "main.o", "--nmagic", "-o", "main.elf"),
        *(sw / f"lib{name}.a" for name, sw in kernels.items()),
        cwd=folder,
    )
    return folder / "main.elf"


MAIN = """
#include "one.h"
#include "two.h"
#define IN_SCRATCHPAD __attribute__((section(".bss.scratchpad"), aligned(8)))
IN_SCRATCHPAD double x[12], y[12], z[12];
IN_SCRATCHPAD char first[one_scratch_bytes], second[two_scratch_bytes];
void snrt_ssr_read(void) {}
void snrt_fpu_fence(void) {}

int main(void) {
  __asm__ volatile(".insn i 0x2b, 2, zero, %0, 63" : : "r"(5));  // every mover repeats
  one_load(first);
  two_load(second);
  for (int i = 0; i < 12; i++) x[i] = i;
  one_run(x, y, first);
  two_run(y, z, second);
  unsigned repeat, repeats = 0;
  __asm__ volatile(".insn r 0x2b, 1, 0, %0, x1, %1" : "=r"(repeat) : "r"(32));
  repeats |= repeat;
  __asm__ volatile(".insn r 0x2b, 1, 0, %0, x1, %1" : "=r"(repeat) : "r"(33));
  return repeats | repeat;
}
"""


def test_a_program_links_two_kernels_and_finds_the_repeats_reset(snitch, tmp_path):
    weights = {"one": np.eye(4) + 1, "two": np.arange(16.0).reshape(4, 4)}
    folders = {name: snitch(layer(name, w)).folder / "sw" for name, w in weights.items()}
    link_main(tmp_path, MAIN, folders)
    ran = model.simulate(tmp_path / "main.elf", {}, {"z": 96}, Conditions())
    expected = np.arange(12.0).reshape(3, 4)
    for w in weights.values():
        expected = expected @ w + expected
    np.testing.assert_array_equal(np.frombuffer(ran.dumps["z"]).reshape(3, 4), expected)


CALLER = """
#include "kernel.h"
#define IN_SCRATCHPAD __attribute__((section(".bss.scratchpad"), aligned(8)))
IN_SCRATCHPAD double x[64], y[729];

int main(void) {
  double kept;
  for (int i = 0; i < 64; i++) x[i] = i + 1;
  y[LAST] = 0;
  kernel_start(x, y);
  __asm__ volatile("fcvt.d.w ft2, zero" : : : "ft2");
  int stale = ((volatile double *)y)[LAST] != 128;
  __asm__ volatile("fmv.d %0, ft2" : "=f"(kept));
  return stale | (kept != 0) << 1;
}
"""


def doubling(room):
    """Writes x + x into a corner of y. If y has more room, the write stream has to restart."""
    x, y = (f"memref<{f'{size}x' * 6}f64>" for size in (2, room))
    corner = f"{x[:-1]}, strided<{[room**n for n in reversed(range(6))]}>>"
    return f"""func.func @kernel(%x: {x}, %y: {y}) {{
      %corner = memref.subview %y{[0] * 6} {[2] * 6} {[1] * 6} : {y} to {corner}
      linalg.add ins(%x, %x : {x}, {x}) outs(%corner : {corner})
      return
    }}"""


@pytest.mark.parametrize("room", [2, 3])
def test_results_are_complete_and_registers_free_at_the_return(snitch, tmp_path, room):
    kernels, last = {"kernel": snitch(doubling(room)).folder / "sw"}, sum(room**n for n in range(6))
    executable = link_main(tmp_path, CALLER, kernels, f"-DLAST={last}")
    for seed in range(20):
        model.simulate(executable, {}, {}, Conditions(seed, stress=True))


def test_the_test_platform_leaves_room_for_the_runtime(tmp_path):
    text = '__attribute__((section(".bss.scratchpad"))) char x[SIZE]; int main(void) { return 0; }'
    link_main(tmp_path, text, {}, "-DSIZE=118 * 1024")
    with pytest.raises(CompileError, match="no room for snRuntime"):
        link_main(tmp_path, text, {}, "-DSIZE=119 * 1024")


TANGENT = """
#include "kernel.h"
__attribute__((section(".bss.scratchpad"))) double x[1], y[1];
int main(void) { x[0] = 1e22; kernel_run(x, x, y); return 0; }
"""


def test_a_deep_stack_is_bounded_and_announced(snitch, tmp_path, caplog):
    tangent = "%y0 = math.tan %a : T"
    build = snitch(mapped(1, "f64", tangent), strict=False)
    assert "SNRT_LOG2_STACK_SIZE = 11" in caplog.text
    build.check([np.array([1e22])] * 2)
    kernels = {"kernel": build.folder / "sw"}
    header = (build.folder / "sw/kernel.h").read_text()
    bound = int(re.search(r"kernel_stack_bytes (\d+)u", header)[1])

    def run(stack_bytes, log2=11):
        flag = f"-DSNRT_LOG2_STACK_SIZE={log2}"
        executable = link_main(tmp_path, TANGENT, kernels, flag, stack_bytes=stack_bytes)
        model.simulate(executable, {}, {}, Conditions())

    run(bound)
    with pytest.raises(CompileError, match="the stack overflowed"):
        run(bound - 160)
    with pytest.raises(CompileError, match="kernel would overflow its stack"):
        run(bound, log2=10)
    with pytest.raises(CompileError, match="stacks of 2 KiB, beside which snRuntime leaves 109"):
        snitch(mapped(4800, "f64", tangent), strict=False)


RECURSIVE = """
func.func private @sum(%n: i32) -> i32 {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %done = arith.cmpi eq, %n, %zero : i32
  %total = scf.if %done -> i32 { scf.yield %one : i32 } else {
    %less = arith.subi %n, %one : i32
    %rest = func.call @sum(%less) : (i32) -> i32
    %next = arith.subi %n, %rest : i32
    scf.yield %next : i32
  }
  return %total : i32
}
func.func @kernel(%n: i32) -> i32 {
  %total = func.call @sum(%n) : (i32) -> i32
  return %total : i32
}
"""


def test_recursion_has_no_bound_on_its_stack(snitch, caplog):
    build = snitch(RECURSIVE, strict=False)
    assert "no known bound" in caplog.text
    assert "stack_bytes" not in (build.folder / "sw/kernel.h").read_text()
    build.check([np.int32(300)])
