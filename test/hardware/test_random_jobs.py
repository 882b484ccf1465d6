"""Random jobs and transfers on all units at once, against a model of what they mean."""

import pytest

from helpers.npu_designs import design
from helpers.npu_random import RandomProgram

NAMES = ["vector", "broadcast", "backwards", "in-order", "output-stationary", "weight-stationary"]


@pytest.mark.parametrize(("seed", "stress"), [(0, False), (1, True), (2, True)])
@pytest.mark.parametrize("name", [*NAMES, "cube"])
def test_random_program(tmp_path, name, seed, stress):
    program = RandomProgram(design(name), seed)
    for _ in range(60):
        program.add_any()
        program.keep_results()
    program.run(tmp_path, stress, seed)
