"""How a request's model is to compute: whether it is quantised, and how it changes scales."""

from pathlib import Path

from torch_mlir import ir

from npu_compile.dialects import marks
from npu_compile.driver.request import Request
from npu_compile.importers.accuracy import QUANTISATION, Quantisation
from npu_compile.importers.calibration import Calibration
from npu_compile.importers.numbers import EVERY_PRODUCT, Numbers, Product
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
    bits = {None: 0, "int8": 8, "int4": 4}[request.weights]
    products = _products_of(existing) if existing else EVERY_PRODUCT
    products = frozenset() if request.target == "snitch" else products
    return Numbers(calibration if request.quantize else None, in_floats, bits, products)


def take_quantisation(module: ir.Module) -> Quantisation | None:
    """What the importer noted for the report. It is no part of the program."""
    text = marks.text(module.operation, QUANTISATION)
    if text is None:
        return None
    del module.operation.attributes[QUANTISATION]
    return Quantisation.model_validate_json(text)


def _products_of(npu: Npu) -> frozenset[Product]:
    """Those of its array, or of its lanes if it has no array."""
    datapath = npu.matrix.combine if npu.matrix else npu.vector.datapath if npu.vector else None
    kernels = [each.kernel for each in datapath.kernels] if datapath else []
    return frozenset(
        Product(op.name == "arith.mulf", int(each.type[1:]))
        for kernel in kernels
        for op in kernel.operations
        for each in kernel.inputs
        if op.name in ("arith.mulf", "arith.muli") and each.type in ("i4", "i8")
    )


def _rescales_floats(npu: Npu) -> bool:
    """Whether its lanes turn floats into integers, and lack TFLite's wide product.

    The first release made such lanes for quantised ONNX models.
    """
    kernels = npu.vector.datapath.kernels if npu.vector else ()
    known = {(op.name, op.type) for each in kernels for op in each.kernel.operations}
    return ("arith.fptosi", "i32") in known and ("arith.shrsi", "i64") not in known
