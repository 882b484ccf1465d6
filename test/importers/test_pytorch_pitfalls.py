"""Modules that export without complaint, but not as their authors mean them."""

import pytest

torch = pytest.importorskip("torch", reason="scripts/in-env --extra torch true installs PyTorch")

from npu_compile.importers.pytorch.pitfalls import warn_of_changed_inputs  # noqa: E402
from npu_compile.importers.pytorch.program import export_entries  # noqa: E402


class Stepper(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.position, self.limit = 0, float("nan")

    def forward(self, x):
        return x + self.position

    def advance(self, x):
        self.position += 1
        return self(x)


@pytest.mark.parametrize(
    ("entry", "warning"),
    [
        ("decode", None),
        ("advance", "Stepper changes self.position, but"),
        ("advanse", "did you mean 'advance'?"),
    ],
)
def test_warnings(tmp_path, caplog, entry, warning):
    export_entries(module := Stepper(), {entry: torch.ones(2)}, tmp_path)
    said = [each.getMessage() for each in caplog.records if each.name.startswith("npu_compile")]
    assert [warning in text for text in said] == ([True] if warning else [])
    assert not module._forward_hooks


def test_a_changed_input_is_named(caplog):
    class InPlace(torch.nn.Module):
        def forward(self, kept, changed):
            return kept + changed.relu_()

    program = torch.export.export(InPlace(), (torch.ones(2), torch.ones(2)))
    warn_of_changed_inputs(program.run_decompositions({}), "net.pt2")
    (said,) = [each.getMessage() for each in caplog.records if each.name.startswith("npu_compile")]
    assert said.startswith("net.pt2 changes its input 'changed', but")
