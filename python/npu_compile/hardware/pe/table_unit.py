"""The look-up unit: a tree of multiplexers over the table that all lanes share."""

from collections.abc import Sequence

from npu_compile.hardware.pe.netlist import REGISTER, Netlist
from npu_compile.hardware.pe.units import Modes
from npu_compile.kernel.bits import Bits
from npu_compile.kernel.lookups import TableSize


def plane_ports(size: TableSize | None) -> dict[str, int]:
    """The name and width of the PE's port for each plane."""
    return {f"table_{k}_i": 8 * size.entries for k in range(size.planes)} if size else {}


def table_inputs(net: Netlist, size: TableSize | None) -> list[Bits]:
    return [net.input(REGISTER, name, width) for name, width in plane_ports(size).items()]


def look_up(planes: Sequence[Bits], net: Netlist, _: Modes, width: int, index: Bits) -> Bits:
    """Each bit of the index picks a half of what is left. Its top bit is a sign, and clear."""
    entry: Bits = ()
    for plane in planes[: -(-width // 8)]:
        left = plane[: 8 << len(index) - 1]
        for bit in reversed(index[:-1]):
            left = net.mux(bit, left[len(left) // 2 :], left[: len(left) // 2])
        entry += left
    return entry[:width]
