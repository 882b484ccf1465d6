"""How a request's model is to compute: whether it is quantised, and how it changes scales."""

from pathlib import Path

from torch_mlir import ir

from npu_compile.dialects import marks
from npu_compile.driver.request import Request
from npu_compile.importers.accuracy import QUANTISATION, Quantisation
from npu_compile.importers.calibration import Calibration
from npu_compile.importers.read import Numbers
from npu_compile.simulation.arrays import read_array
from npu_compile.target.description import Npu


def numbers_for(request: Request, existing: Npu | None) -> Numbers:
    calibration = [
        Calibration(str(each), read_array(each))
        if isinstance(each, Path)
        else Calibration(f"calibration[{number}]", each)
        for number, each in enumerate(request.calibration)
    ]
    in_floats = request.target == "snitch" or (existing is not None and _rescales_floats(existing))
    return Numbers(calibration if request.quantize else None, in_floats)


def take_quantisation(module: ir.Module) -> Quantisation | None:
    """What the importer noted for the report. It is no part of the program."""
    text = marks.text(module.operation, QUANTISATION)
    if text is None:
        return None
    del module.operation.attributes[QUANTISATION]
    return Quantisation.model_validate_json(text)


def _rescales_floats(npu: Npu) -> bool:
    """Whether its lanes turn floats into integers, and lack TFLite's wide product.

    The first release made such lanes for quantised ONNX models.
    """
    kernels = npu.vector.datapath.kernels if npu.vector else ()
    known = {(op.name, op.type) for each in kernels for op in each.kernel.operations}
    return ("arith.fptosi", "i32") in known and ("arith.shrsi", "i64") not in known
