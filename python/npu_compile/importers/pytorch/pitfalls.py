"""Warns where an exported module would quietly do something else than its author expects."""

import difflib
import inspect
import logging
from collections.abc import Collection, Iterator
from contextlib import contextmanager

import torch
from torch.export.graph_signature import OutputKind

_LOG = logging.getLogger(__name__)
_ALIKE = 0.8  # This takes "doubel" for "double", but not "decode" for "encode".


def warn_of_misspelt_entries(module: torch.nn.Module, entries: Collection[str]) -> None:
    """An entry point that names no method is `forward`, so a slip would not show."""
    members = inspect.getmembers(type(module), inspect.isfunction)
    own = [name for name, _ in members if not hasattr(torch.nn.Module, name)]
    unused = [name for name in own if name not in entries and not name.startswith("_")]
    for entry in entries:
        close = difflib.get_close_matches(entry, unused, 1, _ALIKE)
        if close and not hasattr(module, entry):
            text = "%s has no method '%s', so that entry point is its forward; did you mean '%s'?"
            _LOG.warning(text, type(module).__name__, entry, close[0])


def warn_of_changed_inputs(program: torch.export.ExportedProgram, filename: str) -> None:
    """The program must be decomposed, since only then are its writes listed."""
    for spec in program.graph_signature.output_specs:
        if spec.kind == OutputKind.USER_INPUT_MUTATION:
            _LOG.warning(
                "%s changes its input '%s', but the caller's array will stay as it is;"
                " return the new value, or keep it with register_buffer",
                filename,
                spec.target,
            )


@contextmanager
def warning_of_counters(module: torch.nn.Module) -> Iterator[None]:
    """Export turns `self.position += 1` into a constant, and then undoes the change.

    So the numbers are compared in a hook, which runs while the module is still being traced.
    """
    before, changed = _numbers(module), dict[str, None]()

    def compare(traced: torch.nn.Module, *_: object) -> None:
        after = _numbers(traced)
        changed.update({name: None for name in before if after.get(name) != before[name]})

    with module.register_forward_hook(compare):
        yield
    if changed:
        _LOG.warning(
            "%s changes %s, but Python's numbers are fixed when it is compiled;"
            " keep what must last from call to call in a tensor, with register_buffer",
            type(module).__name__,
            ", ".join(f"self.{name}" for name in changed),
        )


def _numbers(module: torch.nn.Module) -> dict[str, str]:
    """They are kept as text, since a NaN differs from itself."""
    return {
        f"{path}.{name}".lstrip("."): repr(value)
        for path, part in module.named_modules()
        for name, value in vars(part).items()
        if isinstance(value, int | float) and not hasattr(torch.nn.Module, name)
    }
