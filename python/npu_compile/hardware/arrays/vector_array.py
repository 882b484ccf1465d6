"""The vector engine's row of PEs."""

from itertools import accumulate

from npu_compile.hardware import circt
from npu_compile.hardware.arrays.settings import settings_words, split_settings
from npu_compile.hardware.circt import comb, ir
from npu_compile.hardware.pe.emitter import PREDICATES
from npu_compile.hardware.pe.module import Pe
from npu_compile.hardware.pe.table_unit import in_ram, plane_ports, store_bits
from npu_compile.pe.datapath import Datapath


def port_lows(widths: tuple[int, ...], lanes: int) -> tuple[int, ...]:
    """Says where each port starts on a bus that goes port by port, then lane by lane."""
    return tuple(accumulate((lanes * bits for bits in widths), initial=0))[:-1]


def table_bits(datapath: Datapath, fpga: bool = False) -> int:
    """There is at least one, since a port cannot be empty."""
    if datapath.table and in_ram(datapath.table, fpga):
        return store_bits(datapath.table.words)
    return max(1, sum(plane_ports(datapath.table).values()))


def build_vector_array(
    name: str, pe: Pe, datapath: Datapath, lanes: int, fpga: bool = False
) -> ir.OpView:
    inputs = {
        "clk_i": 1,
        "enables_i": max(1, pe.stages),
        "settings_i": 32 * settings_words([datapath]),
        "table_i": table_bits(datapath, fpga),
        "operands_i": max(1, lanes * sum(datapath.streams)),
    }
    streams = list(zip(port_lows(datapath.streams, lanes), datapath.streams, strict=True))
    with circt.module(name, inputs) as array:
        (shared,) = split_settings(array["settings_i"], [datapath])
        shared |= {"clk_i": array["clk_i"], "enable_i": array["enables_i"]}
        for k, (port, bits) in enumerate(plane_ports(datapath.table, fpga).items()):
            if in_ram(datapath.table, fpga):
                shared[port] = _store_to_plane(array["table_i"], k, bits)
            else:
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


def _store_to_plane(store: ir.Value, plane: int, bits: int) -> ir.Value:
    """The top bits of a store to the table are the plane's number, and the valid bit."""
    size = circt.width(store) - bits + 1
    wanted = circt.constant(size, 1 << size - 1 | plane)
    equal = ir.IntegerAttr.get(circt.integer(64), PREDICATES["eq"])
    valid = comb.ICmpOp(equal, circt.extract(store, bits - 1, size), wanted).result
    return circt.concat([circt.extract(store, 0, bits - 1), valid])
