"""The vector engine's row of PEs."""

from itertools import accumulate

from npu_compile.hardware import circt
from npu_compile.hardware.arrays.settings import settings_words, split_settings
from npu_compile.hardware.circt import ir
from npu_compile.hardware.pe.module import Pe
from npu_compile.hardware.pe.table_unit import plane_ports
from npu_compile.pe.datapath import Datapath


def port_lows(widths: tuple[int, ...], lanes: int) -> tuple[int, ...]:
    """Says where each port starts on a bus that goes port by port, then lane by lane."""
    return tuple(accumulate((lanes * bits for bits in widths), initial=0))[:-1]


def table_bits(datapath: Datapath) -> int:
    """There is at least one, since a port cannot be empty."""
    return max(1, sum(plane_ports(datapath.table).values()))


def build_vector_array(name: str, pe: Pe, datapath: Datapath, lanes: int) -> ir.OpView:
    inputs = {
        "clk_i": 1,
        "enables_i": max(1, pe.stages),
        "settings_i": 32 * settings_words([datapath]),
        "table_i": table_bits(datapath),
        "operands_i": max(1, lanes * sum(datapath.streams)),
    }
    streams = list(zip(port_lows(datapath.streams, lanes), datapath.streams, strict=True))
    with circt.module(name, inputs) as array:
        (shared,) = split_settings(array["settings_i"], [datapath])
        shared |= {"clk_i": array["clk_i"], "enable_i": array["enables_i"]}
        for k, (port, bits) in enumerate(plane_ports(datapath.table).items()):
            shared[port] = circt.extract(array["table_i"], k * bits, bits)
        outputs = []
        for lane in range(lanes):
            operands = {
                f"stream_{k}_i": circt.extract(array["operands_i"], low + lane * bits, bits)
                for k, (low, bits) in enumerate(streams)
            }
            outputs.append(circt.instance(pe.op, f"u_lane_{lane}", shared | operands).values())
        results = [value for port in zip(*outputs, strict=True) for value in port]
        array.outputs({"results_o": circt.concat(results)})
    return array.op
