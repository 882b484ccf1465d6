"""The files of sw/, as a user's own firmware build meets them."""

import numpy as np
import pytest

from helpers.core import compile_for_core, elementwise
from npu_compile.lowering.signature import c_name
from npu_compile.simulation import run
from npu_compile.simulation.machine import Conditions, simulate
from npu_compile.support import memory_map
from npu_compile.support.errors import CompileError
from npu_compile.target.architecture import Memory
from npu_compile.toolchain import libraries, llvm, zig

SCALE = """func.func @main(%a: tensor<4xf32>) -> tensor<4xf32> {
  %k = arith.constant dense<[FIRST, 2.0, 3.0, 4.0]> : tensor<4xf32>
  %e = math.exp2 %a : tensor<4xf32>
  %y = arith.mulf %e, %k : tensor<4xf32>
  return %y : tensor<4xf32>
}"""
ADD = elementwise("i32", 2, 16, ["%y = arith.addi %a, %b : T"])


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_same_bytes_anywhere_and_a_moved_folder_runs(tmp_path):
    text = SCALE.replace("FIRST", "0.1")
    first, second = (compile_for_core(text, tmp_path / name) for name in ("a", "b c (é)"))
    files = contents(first / "sw")
    assert sorted(files) == ["libmodel.a", "model.elf", "model.h", "model.ll", "model.s"]
    assert files == contents(second / "sw")
    assert not any(b"/tmp" in data or b"site-packages" in data for data in files.values())
    assert (files["model.elf"][18], files["model.elf"][36]) == (243, 1)  # RISC-V, RVC, soft float
    assert run(second.rename(tmp_path / "moved away")).match


def test_two_models_link_into_one_program(tmp_path):
    for stem, first in (("one", "1.0"), ("two", "10.0")):
        compile_for_core(SCALE.replace("FIRST", first), tmp_path / stem, stem=stem)
    (tmp_path / "main.c").write_text("""
        #include "one/sw/one.h"
        #include "two/sw/two.h"
        _Alignas(128) float x[4] = {0, 1, 0, 0};
        _Alignas(128) float y[4];
        float powf(float a, float b) { return a + b; }  /* a user's own must not clash */
        int main(void) { one_run(x, y); two_run(y, x); return 0; }
    """)
    zig.clang("-c", "-Wall", "-Werror", "main.c", cwd=tmp_path)
    objects = [libraries.basics() / "start.o", "main.o", "one/sw/libone.a", "two/sw/libtwo.a"]
    script = [f"--defsym=__memory={memory_map.MAIN_MEMORY}", "-T", libraries.CORE / "link.ld"]
    zig.link(*script, *objects, "-o", "both.elf", cwd=tmp_path)
    done = simulate(tmp_path / "both.elf", None, Memory(), {}, {"x": 16}, Conditions())
    assert np.frombuffer(done.dumps["x"], np.float32).tolist() == [20, 32, 24, 64]


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("<b onclick=x>&k", "b_onclick_x_k"),
        ("../../etc", "etc"),
        ("*/ évil", "vil"),
        ("模型", "model"),
        ("3d", "model_3d"),
        ("stdint", "model_stdint"),
        ("m", "model_m"),
        ("npu_start", "model_npu_start"),
        ("x" * 63 + "-y" * 200, "x" * 63),
        ("9" * 200, "model_" + "9" * 58),
    ],
)
def test_names_are_safe_in_c(text, name):
    assert c_name(text) == c_name(name) == name


@pytest.mark.parametrize("name", ["int", "memcpy", "a b\\22\\0A"])
def test_awkward_entry_names_compile(tmp_path, name):
    assert run(compile_for_core(ADD.replace("@f", f'@"{name}"'), tmp_path)).match


def test_weights_stay_out_of_llvm(tmp_path):
    weights = np.random.default_rng(0).integers(-128, 128, 1 << 16, np.int8)
    text = f"""func.func @f(%i: index) -> i8 {{
      %w = arith.constant dense<"0x{weights.tobytes().hex()}"> : tensor<65536xi8>
      %y = tensor.extract %w[%i] : tensor<65536xi8>
      return %y : i8
    }}"""
    folder = compile_for_core(text, tmp_path)
    assert (folder / "sw/f.ll").stat().st_size < 4096
    assert run(folder, [np.int64(65535)]).outputs == [weights[-1]]


def test_assembly_without_llc(tmp_path, monkeypatch):
    monkeypatch.setattr(llvm, "LLC", llvm.Tool("llc", ("no-such-llc",), ""))
    assert "f_run:" in (compile_for_core(ADD, tmp_path) / "sw/f.s").read_text()


def test_too_large_for_memory(tmp_path):
    huge = elementwise("i32", 1, 1 << 40, ["%y = arith.addi %a, %a : T"])
    with pytest.raises(CompileError, match=r"8192 GiB of arguments and results.*mib is 8"):
        compile_for_core(huge, tmp_path / "huge")
    tight = elementwise("i8", 1, 1 << 19, ["%y = arith.addi %a, %a : T"])
    with pytest.raises(CompileError, match=r"with its code and stack the program needs 1\.1 MiB"):
        compile_for_core(tight, tmp_path / "tight", mib=1)


@pytest.mark.parametrize(
    ("kind", "remedy"),
    [
        ("tensor<4xi128>", "integers of up to 64 bits"),
        ("vector<4xf32>", "scalars, tensors or memrefs"),
        ("complex<f32>", "pass it as tensor<complex<f32>>"),
        ("memref<4xi8, strided<[2]>>", "row-major memref"),
        ("tensor<?xi8>", "--shape"),
    ],
)
def test_arguments_that_c_cannot_pass(tmp_path, kind, remedy):
    with pytest.raises(CompileError) as refusal:
        compile_for_core(f"func.func @f(%a: {kind}) {{ return }}", tmp_path)
    assert kind in refusal.value.message
    assert remedy in refusal.value.remedy


@pytest.mark.parametrize(
    ("operation", "message"),
    [
        ("%y = call @outside(%x) : (i32) -> i32", "the function 'outside', which has no body"),
        (
            "%y = tensor.bitcast %a : tensor<4xi32> to tensor<4xf32>\n %z = arith.fptosi %y"
            " : tensor<4xf32> to tensor<4xi32>\n bufferization.materialize_in_destination %z in"
            " writable %m : (tensor<4xi32>, memref<4xi32>) -> ()",
            "cannot bufferize 'tensor.bitcast'",
        ),
    ],
)
def test_operations_that_firmware_cannot_have(tmp_path, operation, message):
    text = f"""func.func @f(%x: i32, %a: tensor<4xi32>, %m: memref<4xi32>) {{
      {operation}
      return
    }}
    func.func private @outside(i32) -> i32"""
    with pytest.raises(CompileError, match=rf":2:\d+: error: .*{message}"):
        compile_for_core(text, tmp_path)
