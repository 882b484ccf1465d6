"""Names from users' files stay text in the page, in C and in SystemVerilog."""

import json
import os
import re

import pytest
from pyslang.syntax import SyntaxTree

from helpers.pages import AWKWARD, Page, add_made_up_run, quoted
from npu_compile import driver
from npu_compile.report.names import nicknames, printable
from npu_compile.report.page.markup import tag
from tflite_writer import Operator, Tensor, serialise


def assert_the_page_keeps_text(folder):
    page = Page(folder)
    assert (page.tags["b"], page.tags["script"]) == (0, 1)
    assert not [pair for pair in page.attributes if pair == ("id", "injected") or "onclick" in pair]
    assert "\u202e" not in page.text
    return page


def assert_c_keeps_text(folder):
    """Building the firmware has compiled the header, and assembled the rest."""
    for file in (folder / "sw").iterdir():
        assert re.fullmatch(r"[\w.]+", file.name, re.ASCII)
    (header,) = folder.glob("sw/*.h")
    assert not re.search(r"^\s*#error|^module|\*/|\\$|[^\n -~]", header.read_text(), re.MULTILINE)


def assert_systemverilog_keeps_text(folder):
    files = list(folder.glob("hw/rtl/*.sv"))
    assert any("vector_pe" in file.name for file in files)
    for file in files:
        text = file.read_text()
        assert not list(SyntaxTree.fromText(text).diagnostics), file.name
        assert "module injected" not in text


def test_text_and_attributes_are_escaped():
    inner = tag("b", "<&>", title="\"'<\n")
    assert tag("p.x", [inner, None, "<i>"], hidden=True, open=False).html == (
        '<p hidden class="x"><b title="&quot;&#x27;&lt;?">&lt;&amp;&gt;</b>&lt;i&gt;</p>'
    )


def test_function_argument_location_and_file_names_after_a_run(awkward):
    assert printable(AWKWARD) in assert_the_page_keeps_text(awkward).text
    assert_c_keeps_text(awkward)
    events = json.loads((awkward / "trace.json").read_text())["traceEvents"]
    assert AWKWARD in {event["name"] for event in events}


def test_the_same_names_in_hardware(awkward_source, tmp_path):
    product = tmp_path / "product.mlir"
    product.write_text(f"""
    func.func @{quoted(AWKWARD)}(%a: tensor<4x4xi8>, %c: tensor<4x4xi32>) -> tensor<4x4xi32> {{
      %y = linalg.matmul ins(%a, %a : tensor<4x4xi8>, tensor<4x4xi8>)
        outs(%c : tensor<4x4xi32>) -> tensor<4x4xi32> loc({quoted(AWKWARD)})
      return %y : tensor<4x4xi32>
    }}""")
    folder = tmp_path / "out"
    driver.compile(driver.Request(output=folder, ops=(awkward_source, product)))
    assert_systemverilog_keeps_text(folder)
    page = assert_the_page_keeps_text(folder)
    assert page.sections == ["npu", "pes"]
    assert any(printable(AWKWARD) in (value or "") for _, value in page.attributes)


def test_a_models_tensors_and_a_file_name_that_is_not_unicode(tmp_path):
    x, y = (Tensor(f"{AWKWARD}{n}", (1, 64), scale=0.1) for n in "xy")
    source = tmp_path / os.fsdecode(b"<b id=injected>\xff*.tflite")
    source.write_bytes(serialise([x], [Operator("RELU", [x], [y])], [y]))
    folder = tmp_path / "out"
    driver.compile(driver.Request(output=folder, source=source, strict=True))
    add_made_up_run(folder)
    assert "<b id=injected onclick=x>" in assert_the_page_keeps_text(folder).text
    assert_c_keeps_text(folder)
    assert_systemverilog_keeps_text(folder)


@pytest.mark.parametrize(
    ("layers", "short"),
    [
        (["net/conv/Relu", "net/conv_1/Relu", "net/fc/MatMul"], ["conv", "conv_1", "MatMul"]),
        (["a/b", "b/a", "a/1"], ["a/b", "b/a", "a/1"]),
    ],
)
def test_nicknames_tell_layers_apart(layers, short):
    assert list(nicknames(layers).values()) == short
