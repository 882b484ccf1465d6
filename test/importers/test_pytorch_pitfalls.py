"""Modules that export without complaint, but not as their authors mean them."""

import pytest

torch = pytest.importorskip("torch", reason="scripts/in-env --extra torch true installs PyTorch")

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
