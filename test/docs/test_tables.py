"""The pages that list something from the code list all of it."""

import re
from pathlib import Path
from unittest.mock import Mock

import pytest

from npu_compile.driver.phases import PHASES, Given
from npu_compile.driver.request import Request
from npu_compile.target.description import Npu

ROOT = Path(__file__).parents[2]
MAP = (ROOT / "docs/internals/README.md").read_text(encoding="utf-8")
SCHEMA = Npu.model_json_schema()
RECORDS = {"Npu": SCHEMA} | SCHEMA["$defs"]

# The heading of npu-json.md under which each record's fields stand, if it is not the first table's.
SECTIONS = {
    "VectorEngine": "The vector engine",
    **dict.fromkeys(["MatrixEngine", "Window"], "The matrix engine"),
    "Streamer": "A streamer",
    **dict.fromkeys(["Datapath", "ArithmeticUnit", "Supported"], "A datapath"),
    **dict.fromkeys(["Mapping", "Argument", "Literal"], "A mapping"),
}


@pytest.mark.parametrize("record", [name for name in RECORDS if "properties" in RECORDS[name]])
def test_every_field_of_npu_json_is_described(record):
    page = (ROOT / "docs/internals/npu-json.md").read_text(encoding="utf-8")
    section = page.split(f"## {SECTIONS.get(record, 'The top level')}\n")[1].split("\n## ")[0]
    assert [name for name in RECORDS[record]["properties"] if f"`{name}`" not in section] == []


def test_the_map_has_the_phases_and_their_passes_in_order():
    rows = re.findall(r"^\| (\w+) \| `([\w-]+)` \| .* \| (.*) \|$", MAP, re.M)
    given = Given(Request(output=Path(), operands="scratchpad"), Mock())
    passes = (", ".join(f"`{each.name}`" for each in phase.passes(given)) for phase in PHASES)
    assert rows == [(phase.track, phase.name, own or "none") for phase, own in zip(PHASES, passes)]


def test_the_map_has_every_package():
    packages = [file.parent.name for file in ROOT.glob("python/npu_compile/*/__init__.py")]
    assert sorted(re.findall(r"^\| `(\w+)/` \|", MAP, re.M)) == sorted(packages)
