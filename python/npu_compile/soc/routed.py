"""Reads nextpnr's report, and times an NPU without a system around it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from npu_compile.hardware.area.blocks import block_of
from npu_compile.hardware.silicon.clock import Clock, Step
from npu_compile.soc.estimate import AROUND, estimate
from npu_compile.soc.fit import ROUTABLE
from npu_compile.soc.parts import TITLES, Use, find_part
from npu_compile.support.errors import CompileError
from npu_compile.target.existing import load_npu
from npu_compile.toolchain import ecp5

LARGEST = "LFE5U-85F-6BG756C"
AIM_MHZ = 50
# The SDRAM's inputs need so long before its clock's edge, with the skew of the pads and the board.
SDRAM_SETUP_NS = 2.0

_CELLS = {"luts": "TRELLIS_COMB", "flip_flops": "TRELLIS_FF"}
_CELLS |= {"dsps": "MULT18X18D", "block_rams": "DP16KD"}
_SYSTEM, _NPU, _PORT = "u_system.", "u_npu.u_npu.", "<async>"
_BLOCKS = {"u_core": "core", "u_link": "serial link", "u_ram": "memory", "gen_sdram": "SDRAM"}

Report = dict[str, Any]


def use(report: Report) -> Use:
    counts = {cell: figures["used"] for cell, figures in report["utilization"].items()}
    counts["TRELLIS_COMB"] += 2 * counts["TRELLIS_RAMW"]  # A write port blocks two more.
    return Use(**{name: counts[cell] for name, cell in _CELLS.items()})


def clock(
    report: Report, part: str, half_cycle_outputs: bool = False, alone: bool = False
) -> Clock:
    """A path between opposite edges has half a cycle, as have outputs that an SDRAM samples.

    If the NPU is `alone`, every signal is its own.
    """
    periods = []
    for each in report["critical_paths"]:
        start, end = (each[side].split()[0] for side in ("from", "to"))
        ns = sum(step["delay"] for step in each["path"])
        if _PORT not in (start, end):
            periods.append((ns if start == end else 2 * ns, each["path"]))
        elif half_cycle_outputs and start != _PORT:
            periods.append((2 * (ns + SDRAM_SETUP_NS), each["path"]))
    period, path = max(periods, key=lambda pair: pair[0])
    period = max(period, *(1000 / each["achieved"] for each in report["fmax"].values()))
    return Clock(
        period_ns=round(period + 0.0005, 3),
        library=part,
        input_delay_ns=0,
        setup_ns=round(sum(step["delay"] for step in path if step["type"] == "setup"), 3),
        path=_steps(path, alone),
        routed=True,
    )


def time_alone(hw: Path) -> Clock:
    """Places and routes the NPU in the largest ECP5. Paths through its ports are not timed."""
    npu, part = load_npu(hw), find_part(LARGEST)
    assert part
    ecp5.check_tools()
    for name, count in estimate(npu.description, part):
        count, most = count - getattr(AROUND, name), getattr(part.holds, name)
        if count > most * (ROUTABLE if name == "luts" else 1):
            raise CompileError(
                f"no ECP5 can hold this NPU: by estimate it needs {count:,} {TITLES[name]},"
                f" and the largest has {most:,}",
                remedy="lower matrix.shape, vector.lanes, memory.bus_bits or scratchpad.kib",
            )
    top = npu.description.top_module
    read = f"read_slang -F files.f --top {top}"
    netlist, _ = ecp5.synthesise(hw, [hw / "files.f", *npu.rtl], read, top)
    done = ecp5.place_and_route(netlist, part.flags, None, AIM_MHZ)
    return clock(done.report, LARGEST, alone=True)


def _steps(path: Sequence[dict[str, Any]], alone: bool) -> list[Step]:
    """Keeps the nets that still have a name from the RTL."""
    steps, ns, gates = list[Step](), 0.0, 0
    for step in path:
        ns, gates = ns + step["delay"], gates + (step["type"] == "logic")
        if "$" not in (net := step.get("net", "$")):
            block, signal = _place(net, alone)
            steps.append(Step(ns=round(ns, 3), gates=gates, block=block, signal=signal))
            gates = 0
    end, near = path[-1]["to"]["cell"], steps[-1].block if steps else "system"
    block, signal = (near, "a register") if end.startswith("$") else _place(end, alone)
    return [*steps, Step(ns=round(ns, 3), gates=gates, block=block, signal=signal)]


def _place(name: str, alone: bool) -> tuple[str, str]:
    inner = name.removeprefix(_SYSTEM)
    if alone or name.startswith(_SYSTEM + _NPU):
        return block_of(inner := inner.removeprefix(_NPU))[0], inner
    return _BLOCKS.get(inner.partition(".")[0], "bus"), inner
