"""Multipliers."""

from npu_compile.hardware.pe_netlist import Netlist
from npu_compile.phs.bits import Bits, resized


def multiply(net: Netlist, a: Bits, b: Bits, width: int) -> Bits:
    return net.cell("mul", (resized(a, width), resized(b, width)), width)
