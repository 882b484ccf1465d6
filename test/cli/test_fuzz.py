"""Damaged files get a CompileError: never a traceback, a crash or a hang."""

import json
import shutil
from pathlib import Path

import pytest

from helpers.fuzzing import fuzz, mutate_bytes, mutate_json, mutate_text
from npu_compile import driver
from npu_compile.cli import run
from npu_compile.dialects.base import context
from npu_compile.dialects.syntax import parse, to_text
from npu_compile.driver.folders import MANIFEST, output_folder
from npu_compile.frontend.read import read_program
from npu_compile.hardware.generate import outline
from npu_compile.pe.dialect import read_engines
from npu_compile.support.files import read_text
from npu_compile.target.architecture_file import load_architecture
from npu_compile.target.existing import load_npu
from npu_compile.target.identity import PLATFORM_KEYS
from npu_compile.toolchain import elf

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    for name in ("alu", "matmul"):
        source = EXAMPLES / f"{name}.mlir"
        architecture = load_architecture(None, ["matrix.shape=2x2x2"])
        request = {"source": source, "architecture": architecture, "strict": True}
        driver.compile(driver.Request(output=folder / name, fuse=name == "alu", **request))
    driver.compile(driver.Request(output=folder / "ops", ops=(EXAMPLES / "alu.mlir",)))
    return folder


def test_phs_syntax(built, tmp_path):
    pieces = (ROOT / "test/lit/dialects/phs-roundtrip.mlir").read_text().split("// -----")
    lines = ([line for line in piece.split("\n") if "//" not in line] for piece in pieces)
    seeds = ["\n".join(each).encode() for each in lines]
    seeds += [(built / name / "hw/phs.mlir").read_bytes() for name in ("ops", "matmul")] * 2

    def use():
        with context():
            module = parse(read_text(tmp_path / "pe.mlir"), "pe.mlir")
            printed = to_text(module)
            try:
                again = to_text(parse(printed))
            except Exception as error:
                raise AssertionError(f"what was printed cannot be read: {error}") from None
            assert again == printed
            read_engines(module)

    assert 0.3 < fuzz(tmp_path / "pe.mlir", seeds, mutate_text, use, 200) < 1


def test_bytecode(built, tmp_path):
    def use():
        with context():
            read_program(tmp_path / "f.mlirbc")

    seeds = [(built / "matmul/run/source.mlirbc").read_bytes()]
    assert 0.3 < fuzz(tmp_path / "f.mlirbc", seeds, mutate_bytes, use, 15) < 1


def test_schedule(built, tmp_path):
    seeds = [path.read_bytes() for path in sorted(EXAMPLES.glob("schedules/*.toml"))]
    seeds += [(built / "matmul/schedule.toml").read_bytes()] * 3
    seeds = [b"\n".join(line for line in s.split(b"\n") if line[:1] != b"#") for s in seeds]
    source, schedule = EXAMPLES / "matmul.mlir", tmp_path / "schedule.toml"
    request = driver.Request(
        output=tmp_path, source=source, npu=built / "matmul", schedule=schedule
    )
    refused = fuzz(schedule, seeds, mutate_text, lambda: driver.compile_to(request, "plan"), 30)
    assert 0.3 < refused < 1


def test_architecture(built, tmp_path):
    seeds = [path.read_bytes() for path in sorted(EXAMPLES.glob("architectures/*.toml"))]
    seeds = [b"\n".join(line.partition(b"#")[0] for line in s.split(b"\n")) for s in seeds]
    seeds += [
        b'matrix = {shape = "2x2x1", stages = 2, dataflow = [[1, 0, 0], [0, 1, 0], [1, 1, 1]]}\n'
        b"scratchpad.banks = 32\npipeline.depth = 20\nmemory.npu_base = 0x40000000\n"
    ] * 4

    def use():
        architecture = load_architecture(tmp_path / "a.toml")
        with context():
            outline(parse(read_text(built / "matmul/hw/phs.mlir")), architecture)

    assert 0.3 < fuzz(tmp_path / "a.toml", seeds, mutate_text, use, 30) < 1


@pytest.mark.parametrize("name", ["ops", "matmul"])
def test_a_description_that_is_accepted_tells_of_the_same_hardware(built, tmp_path, name):
    hw = shutil.copytree(built / name / "hw", tmp_path / "hw")

    def hardware():
        return load_npu(hw).description.model_dump(exclude={"memory": set(PLATFORM_KEYS)})

    def use(made=hardware()):  # noqa: B008
        assert hardware() == made

    seeds = [(hw / "npu.json").read_bytes()]
    assert 0.5 < fuzz(hw / "npu.json", seeds, mutate_json, use, 150) < 1


@pytest.mark.parametrize(
    ("name", "mutate"),
    [
        ("hw/files.f", mutate_text),
        ("report.json", mutate_json),
        ("run/program.json", mutate_json),
        ("run/source.mlirbc", mutate_bytes),
        ("sw/alu.elf", mutate_bytes),
    ],
)
def test_files_that_npu_run_reads(built, tmp_path, monkeypatch, name, mutate):
    folder = shutil.copytree(built / "alu", tmp_path / "alu")
    monkeypatch.setattr(run, "run_command", lambda body: body())

    def use():
        if name == "hw/files.f":  # each new list would cost a simulator
            assert all(path.is_file() for path in load_npu(folder).rtl)
        elif name == "sw/alu.elf":  # other code is only another program
            elf.symbols(folder / name), elf.segments(folder / name)
        else:
            run.main([str(folder), "--max-cycles=5000", f"--trace={tmp_path / 'trace.json'}"])

    fuzz(
        folder / name,
        [(folder / name).read_bytes()],
        mutate,
        use,
        5 if name == "report.json" else 20,
    )


def test_the_list_of_our_files_never_costs_a_users_file(tmp_path):
    out, theirs = tmp_path / "out", [tmp_path / "theirs", tmp_path / "out" / "theirs"]
    out.mkdir()
    for path in theirs:
        path.touch()

    def use():
        with output_folder(out):
            pass
        assert all(path.exists() for path in theirs)

    seeds = [json.dumps(["hw/npu.json", "sw/f.h", "report.json", "../theirs"]).encode()]
    fuzz(out / MANIFEST, seeds, mutate_json, use, 100)
