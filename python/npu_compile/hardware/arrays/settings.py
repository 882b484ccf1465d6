"""An engine's settings, as its queue holds them: 64 bits for each scalar, then the switches."""

from collections.abc import Iterator, Sequence

from npu_compile.hardware import circt
from npu_compile.hardware.circt import ir
from npu_compile.pe.datapath import Datapath


def scalar_count(datapaths: Sequence[Datapath]) -> int:
    return sum(len(datapath.registers) for datapath in datapaths)


def settings_words(datapaths: Sequence[Datapath]) -> int:
    """There is at least one word, since a port cannot be empty."""
    switch_bits = sum(datapath.switch_bits for datapath in datapaths)
    return max(1, 2 * scalar_count(datapaths) + -(-switch_bits // 32))


def used_settings(datapaths: Sequence[Datapath]) -> tuple[int, ...]:
    """Marks the bits of each word that a PE reads. The queue keeps no others."""
    widths = [bits for datapath in datapaths for bits in datapath.registers]
    widths.append(sum(datapath.switch_bits for datapath in datapaths))
    used = sum((1 << bits) - 1 << 64 * k for k, bits in enumerate(widths))
    return tuple(used >> 32 * word & 0xFFFF_FFFF for word in range(settings_words(datapaths)))


def split_settings(
    settings: ir.Value, datapaths: Sequence[Datapath]
) -> Iterator[dict[str, ir.Value]]:
    """Gives the values of each PE's scalar and switch ports."""
    scalar, switch = 0, 64 * scalar_count(datapaths)
    for datapath in datapaths:
        ports = {
            f"register_{k}_i": circt.extract(settings, scalar + 64 * k, bits)
            for k, bits in enumerate(datapath.registers)
        }
        if datapath.switch_bits:
            ports["switches_i"] = circt.extract(settings, switch, datapath.switch_bits)
        scalar += 64 * len(datapath.registers)
        switch += datapath.switch_bits
        yield ports
