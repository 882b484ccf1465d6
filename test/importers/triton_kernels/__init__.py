"""Triton kernels in the styles of its tutorials and of kernel libraries, with small launches."""

from triton_kernels import attention, control, layouts, products, rows
from triton_kernels.cases import CASES

__all__ = ["CASES", "attention", "control", "layouts", "products", "rows"]
