"""What leaves the clone: the wheel, and the runtime as CMake builds it."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

ROOT = Path(__file__).parents[2]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The unpacked wheel."""
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder, cwd=ROOT)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "site packages")
    return folder / "site packages"


@pytest.fixture(scope="module")
def output(site):
    """The example, compiled by the wheel's code with no program on PATH."""
    code = (
        "import sys, npu_compile.cli.compile as command;"
        "from npu_compile.support import resources;"
        "print(resources.LIB); sys.exit(command.main())"
    )
    env = os.environ | {"PYTHONPATH": str(site), "PATH": ""}
    said = run(sys.executable, "-c", code, ROOT / "examples/alu.mlir", cwd=site.parent, env=env)
    assert Path(said.strip()) == site / "npu_compile" / "lib"
    return site.parent / "build" / "alu"


def test_wheel_carries_every_source_file(site):
    def files(folder):
        found = (path for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc")
        return {path.relative_to(folder) for path in found}

    lib = {"lib" / path for path in files(ROOT / "lib")}
    assert files(site / "npu_compile") == files(ROOT / "python" / "npu_compile") | lib


def test_wheel_compiles_with_nothing_else(output):
    with (output / "sw" / "alu.elf").open("rb") as stream:
        assert ELFFile(stream).get_machine_arch() == "RISC-V"


def test_wheel_asks_for_an_extra_by_pip_alone(site):
    code = "from npu_compile.support.extras import *; print(missing_extra('this', 'dask').remedy)"
    said = run(sys.executable, "-c", code, env=os.environ | {"PYTHONPATH": str(site)})
    assert said == "in the project's folder, run pip install '.[dask]'\n"


@pytest.mark.skipif(not shutil.which("cmake"), reason="there is no cmake")
def test_cmake_builds_the_runtime(output, tmp_path):
    run("cmake", "-S", ROOT, "-B", tmp_path, f"-DNPU_DIR={output}")
    run("cmake", "--build", tmp_path)
    assert b"snrt_dma_start_1d" in (tmp_path / "libnpu_runtime.a").read_bytes()
    with next(tmp_path.rglob("npu_dma.c.o*j")).open("rb") as stream:
        assert ELFFile(stream).get_machine_arch() == "RISC-V"
