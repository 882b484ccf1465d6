from functools import partial

import pytest

from helpers.flow import Compiler


@pytest.fixture
def snitch(tmp_path):
    """Compiles a text for Snitch, by default with --strict."""
    return partial(Compiler(tmp_path), npu=None, target="snitch")
