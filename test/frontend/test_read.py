"""Reading MLIR files, however they were saved, and choosing the entry."""

import io
import os
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from npu_compile.dialects.base import context, entry_function, source_location, walk
from npu_compile.dialects.syntax import parse, to_text
from npu_compile.frontend.read import read_module, read_program
from npu_compile.support.errors import CompileError, Location

ADD = """\
// café
func.func @f(%a: tensor<4xi32>) -> tensor<4xi32> {
  %y = arith.addi %a, %a : tensor<4xi32>
  return %y : tensor<4xi32>
}
"""

TOSA = ADD.replace("4x", "?x3x").replace(
    "arith.addi %a, %a :", "tosa.add %a, %a : (tensor<?x3xi32>, tensor<?x3xi32>) ->"
)

PE = """\
phs.pe @pe with %s, %t (%a : i8, %b : i8) attributes {k = [1, "é"]} {
  %r = phs.choose @c with %s (%a : i8, %b : i8) -> i8
    0) { %x = arith.addi %a, %b : i8  phs.yield %x : i8 }
    1) (%p, %q) { phs.yield %q : i8 }
  %m = phs.mux with %t (%r : i8, %b : i8) -> i8
  phs.yield %m : i8
}
"""


@pytest.fixture
def read(mlir, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def from_file(data, name="f.mlir", **options):
        Path(name).write_bytes(data if isinstance(data, bytes) else data.encode())
        return read_program(name, **options)

    return from_file


def place(module, name):
    return source_location(walk(module, name)[0].location)


def function(name, visibility=""):
    return f"func.func {visibility} @{name}() {{ return }}\n"


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-32", "cp1252"])
def test_encodings_and_line_ends_change_nothing(read, encoding, newline):
    module = read(ADD.replace("\n", newline).encode(encoding), "my f (2).MLIR")
    assert str(module) == str(read(ADD))
    assert place(module, "arith.addi") == Location("my f (2).MLIR", 3, 8)


def test_name_that_is_not_unicode(read):
    assert place(read(ADD, os.fsdecode(b"caf\xe9.mlir")), "arith.addi").file == "caf\ufffd.mlir"


def test_bytecode_keeps_the_locations_of_its_source(read):
    data = io.BytesIO()
    read(ADD).operation.write_bytecode(data)
    assert place(read(data.getvalue(), "f.mlirbc"), "arith.addi") == Location("f.mlir", 3, 8)
    with pytest.raises(CompileError, match=r"^cut\.mlir: error: the bytecode is damaged"):
        read(data.getvalue()[:-30], "cut.mlir")


def test_locations_in_the_file_are_kept_and_unknown_ones_name_the_file(read):
    text = ADD.replace("4xi32>\n  ret", '4xi32> loc("net.py":7:1)\n  ret')
    module = read(text.replace("4xi32>\n}", '4xi32> loc("exit")\n}'))
    assert place(module, "arith.addi") == Location("net.py", 7, 1)
    assert place(module, "func.return") == Location("f.mlir", layer="exit")


def test_nested_modules_are_unwrapped(read):
    assert str(read(f"module {{ module @inner {{\n{ADD} }} }}")) == str(read(ADD))


@pytest.mark.parametrize(("shapes", "batch"), [({}, 1), ({0: (5, 3)}, 5)])
def test_tosa_becomes_linalg(read, shapes, batch):
    module = read(TOSA, shapes=shapes)
    assert place(module, "linalg.generic") == Location("f.mlir", 3, 8)
    assert walk(module, "linalg.generic")[0].result.type.shape == [batch, 3]
    assert "?" not in str(module)
    assert "linalg.generic" in str(read_module("f.mlir"))


@pytest.mark.parametrize(
    ("text", "asked", "chosen"),
    [
        (function("a", "private") + function("b"), None, "b"),
        (function("a") + function("main"), None, "main"),
        (function("a", "private"), None, "a"),
        (function("a", "private") + function("b"), "@a", "a"),
        (function("a") + "func.func @b() attributes {npu.entry} { return }", None, "b"),
        (function("a") + "func.func @b() attributes {npu.entry} { return }", "a", "a"),
    ],
)
def test_entry(read, text, asked, chosen):
    module = read(text, entry=asked)
    assert entry_function(module).attributes["sym_name"].value == chosen
    assert str(module).count("npu.entry") == 1
    assert f"private @{chosen}" not in str(module)


@pytest.mark.parametrize(
    ("text", "asked", "message"),
    [
        (function("a") + function("b"), None, "could be the entry: a, b\nnote: .* --entry a"),
        (function("kernel"), "kernal", "there is no function 'kernal'\n.*did you mean 'kernel'"),
        (function("a") + "func.func private @b()", "b", "'b' has no body\n.*--entry takes a"),
        ("func.func private @b()", None, "f.mlir:1:1: error: there is no function to compile"),
    ],
)
def test_no_entry(read, text, asked, message):
    with pytest.raises(CompileError, match=message):
        read(text, entry=asked)


def test_columns_in_respelled_text_are_the_users(mlir):
    module = parse(PE, "pe.mlir")
    assert place(module, "arith.addi") == Location("pe.mlir", 3, 15)
    assert place(module, "phs.mux") == Location("pe.mlir", 5, 8)
    with pytest.raises(CompileError, match=r"^pe\.mlir:5:34: error: use of undeclared"):
        parse(PE.replace("%r : i8, %b", "%r : i8, %c"), "pe.mlir")


@settings(max_examples=300)
@given(st.data())
def test_damaged_phs_is_refused_or_round_trips(data):
    with context():
        source = data.draw(st.sampled_from([PE, to_text(parse(PE), generic=True)]))
        start = data.draw(st.integers(0, len(source)))
        end = start + data.draw(st.integers(0, 12))
        patch = data.draw(st.text('(){}<>%@,:"-\n 01é', max_size=2))
        try:
            text = to_text(parse(source[:start] + patch + source[end:], "f"))
        except CompileError as error:
            assert error.location.file == "f"
        else:
            assert to_text(parse(text)) == text
