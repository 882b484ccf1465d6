"""Gives a compile the hardware that a schedule in Python asks for."""

from dataclasses import replace

from torch_mlir import ir

from npu_compile.driver.request import Request
from npu_compile.hardware.arrays.dataflow import read_dataflow
from npu_compile.support.errors import CompileError, Location
from npu_compile.target.description import Npu
from npu_compile.target.given import check_settings, given_keys, given_settings, with_settings


def with_hardware_of_schedule(request: Request, module: ir.Module, npu: Npu | None) -> Request:
    settings = given_settings(module)
    if request.target != "npu":
        for each in given_keys(module, "op").values():
            message = f"a schedule needs an NPU, but the target {request.target} has none"
            raise CompileError(message, Location(*each["place"]), "compile the kernel itself")
    for setting in (each for each in settings if each.key == "matrix.dataflow"):
        try:
            read_dataflow(setting.value)
        except CompileError as error:
            raise CompileError(error.message, setting.place, error.remedy) from None
    if npu:
        check_settings(npu, settings)
        return request
    return replace(request, architecture=with_settings(request.architecture, settings))
