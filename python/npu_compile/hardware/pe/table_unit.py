"""The look-up unit: a tree of multiplexers over the table that all lanes share.

For an FPGA, each look-up has a copy of the table in LUT RAM instead. A plane's port then carries
the stores to it, and not its contents.
"""

from collections.abc import Sequence

from npu_compile.hardware.pe.netlist import RAM, REGISTER, Netlist, padded
from npu_compile.hardware.pe.units import Modes
from npu_compile.kernel.bits import Bits
from npu_compile.kernel.lookups import WORD_BYTES, TableSize

FEWEST_IN_RAM = 32  # Fewer entries than this take less room as flip-flops.


def in_ram(size: TableSize | None, fpga: bool) -> bool:
    return fpga and size is not None and size.entries >= FEWEST_IN_RAM


def store_bits(words: int) -> int:
    """A store is a word, its number, and a bit that says that it is valid."""
    return 8 * WORD_BYTES + (words - 1).bit_length() + 1


def plane_ports(size: TableSize | None, fpga: bool = False) -> dict[str, int]:
    """The name and width of the PE's port for each plane."""
    if size is None:
        return {}
    bits = store_bits(size.entries // WORD_BYTES) if in_ram(size, fpga) else 8 * size.entries
    return {f"table_{k}_i": bits for k in range(size.planes)}


def table_inputs(net: Netlist, size: TableSize | None) -> list[Bits]:
    return [net.input(REGISTER, name, width) for name, width in plane_ports(size, net.fpga).items()]


def look_up(
    size: TableSize | None, planes: Sequence[Bits], net: Netlist, _: Modes, width: int, index: Bits
) -> Bits:
    """The index's top bit is a sign, and clear."""
    entry: Bits = ()
    for plane in planes[: -(-width // 8)]:
        if size and in_ram(size, net.fpga):
            entry += net.cell(RAM, (padded(index[:-1], size.entries.bit_length() - 1), plane), 8)
        else:
            entry += picked(net, plane, index[:-1])
    return entry[:width]


def picked(net: Netlist, plane: Bits, index: Bits) -> Bits:
    """Each bit of the index picks a half of what is left."""
    left = plane[: 8 << len(index)]
    for bit in reversed(index):
        left = net.mux(bit, left[len(left) // 2 :], left[: len(left) // 2])
    return left
