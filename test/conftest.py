"""Settings for all of the pytest tests."""

import os

import pytest
from hypothesis import settings

from npu_compile.support.resources import TOOLS

# The same examples every time, however busy the machine is.
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

os.environ["PATH"] = f"{TOOLS}{os.pathsep}{os.environ['PATH']}"


@pytest.fixture
def mlir():
    """An MLIR context for the test's duration."""
    from npu_compile.dialects.base import context

    with context() as made:
        yield made
