"""The ALU's NPU is also that of test/simulation, so the two share one simulator."""

import re
import shutil

import pytest

from helpers.flow import EXAMPLES
from helpers.pages import AWKWARD, add_made_up_run, quoted
from npu_compile import driver
from npu_compile.cli.run import main
from npu_compile.target.architecture_file import load_architecture


@pytest.fixture(scope="session")
def awkward_source(tmp_path_factory):
    """The ALU example, with every name that a user can choose made awkward."""
    name, text = quoted(AWKWARD), (EXAMPLES / "alu.mlir").read_text()
    text = text.replace("@alu", f"@{name}")
    text = re.sub(r"(%[ab]: tensor<16xi64>)", lambda found: f"{found[1]} loc({name})", text)
    text = text.replace("-> tensor<16xi64>\n", f"-> tensor<16xi64> loc({name}({name}:1:2))\n")
    path = tmp_path_factory.mktemp("source") / f"{AWKWARD.replace('/', '')}.mlir"
    path.write_text(text)
    return path


@pytest.fixture(scope="session")
def alu(tmp_path_factory):
    folder = tmp_path_factory.mktemp("alu")
    driver.compile(driver.Request(output=folder, source=EXAMPLES / "alu.mlir", strict=True))
    return folder


@pytest.fixture(scope="session")
def awkward(alu, awkward_source, tmp_path_factory):
    """Compiled for that NPU and run on the RTL, with its trace in trace.json."""
    folder = tmp_path_factory.mktemp("awkward") / "a <b> & 'c'"
    driver.compile(driver.Request(output=folder, source=awkward_source, npu=alu, strict=True))
    assert main([str(folder), "--trace", str(folder / "trace.json")]) == 0
    return folder


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """The example model on a small NPU, after a made-up run."""
    folder, source = tmp_path_factory.mktemp("model"), EXAMPLES / "models/shapes.tflite"
    micro = load_architecture(EXAMPLES / "architectures/micro.toml", [])
    driver.compile(driver.Request(output=folder, source=source, architecture=micro))
    add_made_up_run(folder)
    return folder


@pytest.fixture
def copy(alu, tmp_path):
    return shutil.copytree(alu, tmp_path / "copy")
