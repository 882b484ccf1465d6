"""The command: its output, and its messages."""

import json
import shutil

import ml_dtypes
import numpy as np
import pytest

from helpers.core import compile_for_core, elementwise
from npu_compile.cli.run import main

ADD = """func.func @add(%a: tensor<2x3xi32>, %b: tensor<2x3xi32>) -> tensor<2x3xi32> {
  %y = arith.addi %a, %b : tensor<2x3xi32>
  return %y : tensor<2x3xi32>
}"""
A = np.arange(6, dtype=np.int32).reshape(2, 3)


@pytest.fixture(scope="module")
def add(tmp_path_factory):
    return compile_for_core(ADD, tmp_path_factory.mktemp("add"))


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(*words, status=0):
        got = main(list(map(str, words)))
        said = capsys.readouterr()
        assert got == status, said.err
        return said.err if status else said.out

    return call


def with_other_source(tmp_path, firmware, source, **options):
    """A folder whose firmware does not compute its source."""
    folder = compile_for_core(firmware, tmp_path / "firmware")
    other = compile_for_core(source, tmp_path / "source", **options)
    shutil.copytree(other / "run", folder / "run", dirs_exist_ok=True)
    return folder


def test_table_and_json(command, add):
    figures = json.loads(command(add, "--json"))
    assert (figures["match"], figures["jobs"], figures["dma_bytes"]) == (True, 0, 0)
    assert 24 <= figures["cycles"] <= 60  # two loads, an add and a store for each element
    assert command(add).splitlines()[1:] == [
        "match      yes, with the host bit for bit",
        f"cycles     {figures['cycles']}",
    ]


def test_stress_is_seeded(command, add):
    runs = [json.loads(command(add, "--json", "--stress", "--seed", s)) for s in (1, 1, 2, -3)]
    assert runs[0] == runs[1]
    assert len({figures["cycles"] for figures in runs}) > 1


def test_any_order_of_axes_and_bytes(command, add):
    np.save("a.npy", np.asfortranarray(A))
    np.save("b.npy", (A * 1000).astype(">i4"))
    command(add, "--input", "a.npy", "--input", "b.npy", "--output", "y")
    np.testing.assert_array_equal(np.load("y"), A * 1001, strict=True)


@pytest.mark.parametrize("form", [ml_dtypes.bfloat16, np.float32])
def test_bf16_files(command, tmp_path, form):
    folder = compile_for_core(elementwise("bf16", 1, 2, ["%y = arith.negf %a : T"]), tmp_path / "b")
    np.save("a.npy", np.array([1.5, -3], form))
    command(folder, "--input", "a.npy", "--output", "y.npy")
    assert np.load("y.npy").tolist() == [-1.5, 3]


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (
            lambda f: np.save(f, A.T),
            "argument 0 is 2x3xi32, of shape (2, 3), but the input has shape (3, 2)",
        ),
        (
            lambda f: np.save(f, A.astype(np.int64)),
            "argument 0 is 2x3xi32, which takes int32, but the input is int64",
        ),
        (lambda f: np.save(f, A.astype(object)), "the file holds pickled Python objects"),
        (lambda f: np.savez(f, A), "this is an .npz archive"),
        (lambda f: f.write(b"1, 2, 3"), "this is not a .npy file"),
        (lambda f: None, "this is not a .npy file"),
        (lambda f: (np.save(f, A), f.truncate(130)), "the .npy file is damaged or cut short"),
        (lambda f: (np.save(f, A), f.truncate(20)), "the .npy file is damaged or cut short"),
    ],
)
def test_bad_input_file(command, add, tmp_path, write, message):
    with (tmp_path / "x.npy").open("wb") as stream:
        write(stream)
    said = command(add, *["--input", "x.npy"] * 2, status=1)
    assert said.startswith(f"x.npy: error: {message}")


def test_values_that_do_not_fit_a_narrow_integer(command, tmp_path):
    folder = compile_for_core(
        elementwise("i4", 1, 2, ["%y = arith.addi %a, %a : T"]), tmp_path / "b"
    )
    np.save("a.npy", np.int8([7, 8]))
    assert "from -8 to 7, but the input holds 8" in command(folder, "--input", "a.npy", status=1)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--input a.npy", "add takes 2 arguments (2x3xi32, 2x3xi32), but got 1 input"),
        ("--input a.npy --input a.npy", "a.npy: error: no such file"),
        ("--output a --output b", "add has 1 output, but --output is given 2 times"),
        ("--output nowhere/y.npy", "there is no folder 'nowhere'"),
        ("--output y --trace y", "two outputs would go to this file"),
        ("--trace .", "this is a folder"),
        ("--waves w.fst", "waves are written as VCD"),
        ("--max-cycles 5", "the run reached --max-cycles"),
    ],
)
def test_bad_options(command, add, words, message):
    assert message in command(add, *words.split(), status=1)


def test_without_verilator_the_model_is_offered(command, add, monkeypatch, tmp_path):
    monkeypatch.setenv("NPU_VERILATOR", str(tmp_path / "absent"))
    assert command(add, status=1).endswith("; --simulator model runs without it\n")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (
            "--input a.npy b.npy",
            "b.npy\nnote: give one DIR, and repeat --input or --output for each file\n",
        ),
        ("--inputs a.npy", "did you mean '--input'?\n"),
        ("--lanes 4", "unrecognized arguments: --lanes 4\n"),
        ("--entry a --entry b --calls 2", "give one --calls for each --entry\n"),
    ],
)
def test_wrong_usage(capsys, words, message):
    with pytest.raises(SystemExit, match="2"):
        main(["folder", *words.split()])
    assert capsys.readouterr().err.endswith(message)


def test_folders_that_cannot_run(command, add, tmp_path):
    assert "no such folder" in command("nothing", status=1)
    assert "left no program" in command(".", status=1)
    (tmp_path / "hw").mkdir()
    (tmp_path / "hw/npu.json").touch()
    assert "only hardware" in command(".", status=1)
    assert "a file, not a folder" in command("hw/npu.json", status=1)
    for number, file in enumerate(["run/program.json", "run/source.mlirbc", "sw/add.elf"]):
        copy = shutil.copytree(add, tmp_path / str(number))
        (copy / file).write_bytes((copy / file).read_bytes()[:70])
        assert f"{file}: error: this file is damaged" in command(copy, status=1)
        (copy / file).unlink()
        assert file in command(copy, status=1)


def test_a_mismatch_names_the_first_wrong_element(command, tmp_path):
    folder = with_other_source(tmp_path, ADD.replace("addi", "ori"), ADD)
    np.save("a.npy", A)
    said = command(folder, *["--input", "a.npy"] * 2, status=1)
    assert said == (
        "error: result 0 differs from the host's in 5 of 6 elements:"
        " the first, [0, 1], is 1 but should be 2\n"
    )


def test_one_ulp_is_a_mismatch_unless_reordering_is_allowed(command, tmp_path):
    def times(factor):
        return elementwise(
            "f32", 1, 1, [f"%k = arith.constant {factor} : T; %y = arith.mulf %a, %k : T"]
        )

    np.save("a.npy", np.float32([1]))
    strict = with_other_source(tmp_path / "a", times("0x3F800001"), times("1.0"))
    said = command(strict, "--input", "a.npy", status=1)
    assert "is 1.0000001 (0x3f800001) but should be 1.0 (0x3f800000)" in said
    loose = with_other_source(tmp_path / "b", times("0x3F800001"), times("1.0"), reordered=True)
    assert "within 3.5e-04" in command(loose)
    wrong = with_other_source(tmp_path / "c", times("1.01"), times("1.0"), reordered=True)
    assert "differs" in command(wrong, status=1)


def test_a_failed_assertion_on_either_side(command, tmp_path):
    check = '%no = arith.constant false\n cf.assert %no, "a \\22b\\22 é"\n return'
    asserting = ADD.replace("return", check)
    on_host = command(compile_for_core(asserting, tmp_path / "a"), status=1)
    assert ':4:2: error: on these inputs, an assertion fails: a "b" é' in on_host
    on_core = command(with_other_source(tmp_path, asserting, ADD), status=1)
    assert on_core.startswith("error: an assertion failed on the core after")
    assert on_core.endswith(': a "b" é\n')
