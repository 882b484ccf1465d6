"""The table of `--quantize`, as text."""

from npu_compile.cli.console import aligned
from npu_compile.importers.accuracy import Quantisation
from npu_compile.report.names import printable
from npu_compile.support.errors import counted


def error_table(found: Quantisation) -> str:
    rows = [(printable(each.layer), f"{each.error:.2%}") for each in found.layers]
    samples = f"{found.measured_samples} of {counted(found.samples, 'calibration sample')}"
    note = f"errors against the float model, on {samples}, as {found.quantiser} computes them"
    return "\n".join([*aligned([("layer", "error"), *rows], ["layer"]), note])
