"""One compile: a `Request` goes through the table of phases, and into an output folder."""

from npu_compile.driver.flow import compile, compile_to, forecast
from npu_compile.driver.request import Request

__all__ = ["Request", "compile", "compile_to", "forecast"]
