"""Architecture files and settings."""

import re
from pathlib import Path

import pytest

from npu_compile.support.errors import CompileError
from npu_compile.target.architecture import Architecture
from npu_compile.target.architecture_file import keys, load_architecture

TEXT = """\
name = "tiny"  # café
scratchpad.kib = 32

[vector]
lanes = 8
constants = "registers"

[matrix]
dataflow = [[1, 0, 0], [0, 1, 0], [1, 1, 1]]

[memory]
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def loaded(text, *settings):
        Path("a.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_architecture(Path("a.toml"), settings)

    return loaded


def test_defaults(load):
    assert load("") == load_architecture() == Architecture()


def test_settings_win_over_the_file_and_the_last_one_wins(load):
    made = load(TEXT, "vector.lanes=2", "vector.lanes = 16", "matrix.shape=2x4x8", "name=true")
    assert (made.name, made.vector.lanes, made.matrix.shape) == ("true", 16, "2x4x8")
    assert (made.scratchpad.kib, made.vector.constants) == (32, "registers")
    assert made.matrix.dataflow == [[1, 0, 0], [0, 1, 0], [1, 1, 1]]


def test_setting_may_be_toml():
    made = load_architecture(None, ['name="x"', "matrix.dataflow=[[1,0,0],[0,1,0],[0,0,1]]"])
    assert (made.name, made.matrix.dataflow[2]) == ("x", [0, 0, 1])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_saved_on_windows(load, encoding):
    assert load(TEXT.replace("\n", "\r\n").encode(encoding)) == load(TEXT)


@pytest.mark.parametrize(
    ("text", "place", "message", "remedy"),
    [
        (
            "[vector]\n  lane = 8",
            "2:3",
            "unknown architecture key 'vector.lane'",
            "'vector.lanes'?",
        ),
        (
            "[vectors]\nlanes = 8",
            "2:1",
            "unknown architecture key 'vectors.lanes'",
            "'vector.lanes'",
        ),
        ("\nkib = 8", "2:1", "unknown architecture key 'kib'", "did you mean 'scratchpad.kib'?"),
        ("[cache]", "1:1", "unknown architecture key 'cache'", "the keys are name, pipeline.depth"),
        ("vector = 4", "1:1", "'vector' is a section", "its keys are vector.lanes, vector.stages"),
        ("\nvector = {lanes = 0}", "2:1", "vector.lanes cannot be 0", "a whole number from 1 to"),
        ('vector.lanes = "8"', "1:1", 'vector.lanes cannot be "8"', "a whole number"),
        ("vector.lanes = true", "1:1", "vector.lanes cannot be true", "a whole number"),
        ("memory.bus_bits = 48", "1:1", "memory.bus_bits cannot be 48", "it must be 32, 64, 128"),
        ("matrix.shape = [8, 8]", "1:1", "matrix.shape cannot be [8, 8]", "MxNxK"),
        ("matrix.dataflow = [1]", "1:1", "matrix.dataflow cannot be [1]", "a list of rows"),
        ('name = "my npu"', "1:1", 'name cannot be "my npu"', "a letter and then"),
        ("[matrix]\nshape = 8x8x8", "2:10", "this is not valid TOML", "with text in quotes"),
        ("name = 'a'\nname = 'b'\n", "2:11", "this is not valid TOML: cannot overwrite", "once"),
        ("name =", "1:6", "this is not valid TOML", "key = value"),
    ],
)
def test_bad_file(load, text, place, message, remedy):
    with pytest.raises(CompileError) as caught:
        load(text)
    assert str(caught.value).startswith(f"a.toml:{place}: error: {message}")
    assert remedy in caught.value.remedy


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("vector.lanes", "the setting 'vector.lanes' lacks a key or a value"),
        ("lanes=4", "unknown architecture key 'lanes'\nnote: did you mean 'vector.lanes'?"),
        ("vector.lanes=4.5", 'vector.lanes cannot be "4.5"'),
        ("vector.lanes=", 'vector.lanes cannot be ""'),
        ("matrix.shape=0x8x8", 'matrix.shape cannot be "0x8x8"'),
    ],
)
def test_bad_setting(load, setting, message):
    with pytest.raises(CompileError, match=f"^error: {re.escape(message)}"):
        load(TEXT, setting)


def test_every_key_is_documented():
    page = (Path(__file__).parents[2] / "docs/guide/commands.md").read_text()
    assert [key for key in keys() if f"`{key}`" not in page] == []
