"""One small system, which all tests that simulate share."""

import pytest

import npu_compile

SIZE = 4099  # Three such buffers run from the block RAM on into the SDRAM.
TENSOR = f"tensor<{SIZE}xi16>"
TOTAL = f"""func.func @total(%x: {TENSOR}, %sum: {TENSOR}) -> ({TENSOR}, {TENSOR}) {{
  %next = arith.addi %x, %sum : {TENSOR}
  %y = arith.muli %next, %x : {TENSOR}
  return %y, %next : {TENSOR}, {TENSOR}
}}"""


@pytest.fixture(scope="session")
def source(tmp_path_factory):
    file = tmp_path_factory.mktemp("source") / "total.mlir"
    file.write_text(TOTAL)
    return file


@pytest.fixture(scope="session")
def system(source):
    """Its large scratchpad leaves main memory the least block RAM."""
    settings = {"scratchpad.kib": 336, "scratchpad.banks": 2, "loops.levels": 4}
    options = {"board": "ulx3s-85f", "bitstream": False, "lanes": 1, "state": {1: 1}}
    return npu_compile.compile(
        source, source.parent / "a system", settings=settings, **options
    ).folder
