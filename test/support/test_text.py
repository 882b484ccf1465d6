"""Users' files as text, and the places of keys in TOML."""

import pytest

from npu_compile.support.errors import CompileError
from npu_compile.support.files import decode
from npu_compile.support.toml import key_locations

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
TEXTS = [
    "",
    "x=1\n",
    "# é\n",
    '[op."größe"]\nunit = "core"\n',
    '# 8 µm² “große” Zelle, 5 €\nname = "n"\n',
    "matrix.dataflow=[[1,0,0],[0,1,0],[1,1,1]]\n",
    "%c = arith.constant dense<[" + "[-1,0]," * 2000 + ']> loc("café")\n',
]


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_each_promised_encoding_gives_the_same_text(encoding):
    for text in (*TEXTS, *(f"{each} " for each in TEXTS[1:])):  # UTF-16 needs an even length.
        assert decode(text.replace("\n", "\r\n").encode(encoding), "f") == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_other_scripts(encoding):
    text = '[op."卷积"] # привет\nunit = "core"\n'
    assert decode(text.encode(encoding), "f") == text


@pytest.mark.parametrize("data", [b"x = 1 # \x81\x8d\n", bytes(64)])
def test_bytes_that_are_no_text_are_refused(data):
    with pytest.raises(CompileError, match="f: error: the file holds binary data"):
        decode(data, "f")


def test_keys_are_found_however_they_are_quoted():
    text = """a.b = [\n  [1, 2],\n]\n[op."x.y = \\u0023]"]\n  'tile' . d0 = 4\n# no = 1\n"""
    places = {path: (at.line, at.column) for path, at in key_locations("f", text).items()}
    assert places == {
        ("a",): (1, 1),
        ("a", "b"): (1, 1),
        ("op",): (4, 1),
        ("op", "x.y = #]"): (4, 1),
        ("op", "x.y = #]", "tile"): (5, 3),
        ("op", "x.y = #]", "tile", "d0"): (5, 3),
    }
