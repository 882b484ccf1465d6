"""The top level: the library's fabric, wired to the generated arrays."""

from collections.abc import Mapping

from npu_compile.hardware import circt
from npu_compile.hardware.circt import ir
from npu_compile.hardware.parameters import slot_bits
from npu_compile.target.description import Npu
from npu_compile.target.registers import Queue

# The fabric has these ports for an absent array, from the sizes that `parameters` then gives.
ABSENT_VECTOR = (
    dict.fromkeys(("clk_i", "enables_i", "table_i", "operands_i"), 1) | {"settings_i": 32},
    {"results_o": 1},
)
ABSENT_MATRIX = (
    dict.fromkeys(("depths_i", "a_i", "b_i", "load_rows_i", "load_entry_i", "initial_i"), 1)
    | {"clk_i": 1, "drain_group_i": 1, "drain_entry_i": 1, "settings_i": 32},
    {"group_o": 1},
)


def outer_ports(npu: Npu) -> dict[str, int]:
    """The widths of the top level's ports. A name's last letter is its direction."""
    bus = npu.memory.bus_bits
    control = {"req_i": 1, "we_i": 1, "be_i": 4, "addr_i": 32, "wdata_i": 32}
    control |= {"gnt_o": 1, "rvalid_o": 1, "rdata_o": 32, "err_o": 1}
    address = {"valid_o": 1, "ready_i": 1, "addr_o": 32, "len_o": 8, "size_o": 3, "burst_o": 2}
    channels = {
        "aw": address,
        "w": {"valid_o": 1, "ready_i": 1, "data_o": bus, "strb_o": bus // 8, "last_o": 1},
        "b": {"valid_i": 1, "ready_o": 1, "resp_i": 2},
        "ar": address,
        "r": {"valid_i": 1, "ready_o": 1, "data_i": bus, "resp_i": 2, "last_i": 1},
    }
    return (
        {"clk_i": 1, "rst_ni": 1}
        | {f"ctrl_{name}": bits for name, bits in control.items()}
        | {f"m_axi_{c}{name}": n for c, ports in channels.items() for name, n in ports.items()}
        | dict.fromkeys(("pending_o", "running_o", "moving_o", "done_o"), len(Queue))
        | {"fault_o": 1, "interrupt_o": 1}
    )


def build_top(prefix: str, npu: Npu, arrays: Mapping[str, ir.OpView]) -> None:
    """`arrays` has "vector" and "matrix", where they exist."""
    outer = outer_ports(npu)
    inputs = {name: bits for name, bits in outer.items() if name.endswith("i")}
    outputs = {name: bits for name, bits in outer.items() if name.endswith("o")}

    sides = {
        "vector": ABSENT_VECTOR,
        "matrix": (ABSENT_MATRIX[0] | {"step_i": 7 + slot_bits(npu)}, ABSENT_MATRIX[1]),
    }
    sides |= {kind: _array_ports(array) for kind, array in arrays.items()}
    to_arrays = {_facing(kind, p): n for kind, side in sides.items() for p, n in side[0].items()}
    from_arrays = {_facing(kind, p): n for kind, side in sides.items() for p, n in side[1].items()}
    fabric = circt.extern(f"{prefix}_fabric", inputs | from_arrays, outputs | to_arrays)

    with circt.module(npu.top_module, inputs) as top:
        returns = {port: circt.Backedge(bits) for port, bits in from_arrays.items()}
        ports = {port: top[port] for port in inputs} | {p: r.value for p, r in returns.items()}
        driven = circt.instance(fabric, "u_fabric", ports)
        for kind, (taken, given) in sides.items():
            if kind in arrays:
                ports = {port: driven[_facing(kind, port)] for port in taken}
                values = circt.instance(arrays[kind], f"u_{kind}", ports)
            else:
                values = {port: circt.constant(bits, 0) for port, bits in given.items()}
            for port, value in values.items():
                returns[_facing(kind, port)].drive(value)
        top.outputs({port: driven[port] for port in outputs})


def _array_ports(array: ir.OpView) -> tuple[dict[str, int], dict[str, int]]:
    signature = array.type
    inputs = zip(signature.input_names, signature.input_types, strict=True)
    outputs = zip(signature.output_names, signature.output_types, strict=True)
    return {n: t.width for n, t in inputs}, {n: t.width for n, t in outputs}


def _facing(kind: str, port: str) -> str:
    """The fabric's port that meets this port of an array."""
    return f"{kind}_{port[:-1]}{'o' if port.endswith('i') else 'i'}"
