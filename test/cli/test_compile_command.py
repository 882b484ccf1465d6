"""npu-compile's flags, and its use of an existing NPU."""

import json
import shutil
from pathlib import Path

import pytest

from npu_compile import __version__
from npu_compile.cli.compile import main

ADD = """func.func @add(%a: tensor<?xi8>) -> tensor<?xi8> {
  %y = arith.addi %a, %a : tensor<?xi8>
  return %y : tensor<?xi8>
}"""


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("made")
    (folder / "add.mlir").write_text(ADD)
    (folder / "a.toml").write_text("[vector]\nlanes = 5\n[scratchpad]\nkib = 16")
    flags = ["--arch", folder / "a.toml", "--lanes", 2, "--ops", folder / "add.mlir"]
    assert main([*map(str, flags), "-o", str(folder / "npu")]) == 0
    return folder


@pytest.fixture
def run(made, tmp_path, monkeypatch, capsys):
    shutil.copytree(made, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)

    def command(line):
        try:
            status = main(line.split())
        except SystemExit as stop:
            status = stop.code
        return status, "".join(capsys.readouterr())

    return command


def test_a_proof_says_what_it_proved(run):
    status, said = run("add.mlir --shape 0=64 --lanes 1 --prove")
    assert (status, "proved: 1 of 1 kernel\n" in said) == (0, True), said


def test_version(run):
    assert run("--version") == (0, f"npu-compile {__version__}\n")


def test_flag_wins_over_the_file(made):
    description = json.loads((made / "npu/hw/npu.json").read_text())
    assert (description["engines"][0]["lanes"], description["scratchpad"]["bytes"]) == (2, 16384)


def test_existing_npu_by_its_hw_folder_into_the_default_folder(run):
    assert run("add.mlir --shape a=9 --npu npu/hw --strict")[0] == 0
    assert Path("build/add-on-npu/hw/npu.json").read_bytes() == Path("npu/hw/npu.json").read_bytes()


def test_compile_to_prints_the_ir_and_saves_it_only_if_asked(run):
    status, said = run("add.mlir --shape 0=4 --compile-to normalise")
    assert (status, "linalg.generic" in said, Path("build").exists()) == (0, True, False)
    assert run("add.mlir --shape 0=4 --compile-to normalise -o npu") == (0, said)
    assert Path("npu/normalise.mlir").read_text() == said
    assert Path("npu/hw/npu.json").exists()


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("", 2, "give a SOURCE to compile, or --ops FILE"),
        ("add.mlir --lanes many", 2, "invalid int value: 'many'"),
        ("add.mlir --quantise=int8", 2, "--quantise=int8\nnote: did you mean '--quantize'?"),
        ("add.mlir --run --input x.npy", 2, "--input is a flag of npu-run"),
        ("add.mlir b.mlir", 2, "b.mlir\nnote: give one SOURCE; --also"),
        ("npu -o npu", 1, "npu: error: this is a folder, not a file"),
        ("add.mlir --target gpu", 2, "invalid choice: 'gpu'"),
        ("add.mlir --shape 4x4", 2, "'4x4' is not ARG=DIMS"),
        ("add.mlir --shape 0=4x?", 2, "'0=4x?' is not ARG=DIMS"),
        ("add.mlir --shape 0=4 --shape 0=5", 2, "two different shapes"),
        ("--ops add.mlir --run", 2, "--run needs a SOURCE"),
        ("add.mlir --run --compile-to import", 2, "cannot go with --compile-to"),
        ("add.mlir --run --simulator soc", 2, "so it needs --board"),
        ("add.mlir", 1, "pin it, as in --shape 0=16"),
        ("add.mlir --lanes 0", 1, "vector.lanes cannot be 0"),
        ("add.mlir --matrix 8x8", 1, 'matrix.shape cannot be "8x8"'),
        ("add.mlir --arch b.toml", 1, "b.toml: error: no such file"),
        ("add.mlir --npu npu --lanes 0", 1, "--lanes would change the hardware"),
        ("add.mlir --npu npu --ops add.mlir", 1, "--ops would change the hardware"),
        ("add.mlir --npu npu --set name=x", 1, "--set would change the hardware"),
        ("add.mlir --npu npu --prove", 1, "--prove checks hardware as it is made"),
        ("add.mlir --npu npu --target cpu", 1, "--npu needs an NPU, but --target cpu has none"),
        ("add.mlir --shape 0=4 --npu nowhere", 1, "nowhere: error: no such folder"),
        ("add.mlir --shape 0=4 --npu npu/hw/rtl", 1, "there is no NPU here"),
        ("add.mlir --shape 0=4 --npu npu -o npu", 1, "the output would change 'npu', an input"),
        ("add.mlir --shape 0=4 -o a.toml", 1, "is not a folder"),
    ],
)
def test_refusal(run, line, status, message):
    got, said = run(line)
    assert (got, message in said) == (status, True), said
    assert not Path("build").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:200], "error: the NPU's description is damaged"),
        (lambda text: "[]", "this is not an NPU's description"),
        (lambda text: json.dumps(json.loads(text) | {"format": 99}), "upgrade npu-compile"),
        (lambda text: text.replace('"top_module"', '"top"'), "description is damaged: top"),
    ],
)
def test_damaged_description(run, change, message):
    file = Path("npu/hw/npu.json")
    file.write_text(change(file.read_text()))
    status, said = run("add.mlir --shape 0=4 --npu npu")
    assert (status, said.startswith(str(file)), message in said) == (1, True, True), said


@pytest.mark.parametrize("missing", ["files.f", "rtl/npu_fifo.sv"])
def test_missing_file(run, missing):
    Path("npu/hw", missing).unlink()
    status, said = run("add.mlir --shape 0=4 --npu npu")
    assert (status, f"the NPU's {missing} is missing" in said) == (1, True), said
