"""Works out what each event in a chip costs, from its library's tables."""

import math
import re
from collections.abc import Sequence

import numpy as np

from npu_compile.hardware.area.model import NANDS_PER_BIT
from npu_compile.hardware.silicon.chip import Chip
from npu_compile.hardware.silicon.energy import EnergyModel
from npu_compile.hardware.silicon.logic import ZERO
from npu_compile.toolchain import flat
from npu_compile.toolchain.liberty import Floats, mean

# An access to a bank of n bits switches the inputs of this many inverters, times the root of n.
INVERTERS_PER_ACCESS = 16


def energy_model(chip: Chip, banks: int, bits: int) -> EnergyModel:
    """The SRAM has so many `bits` in all its `banks` together."""
    library, netlist = chip.liberty.library, chip.mapped
    loads = np.zeros(netlist.size)
    for each in netlist.instances:
        for name, pin in each.cell.inputs.items():
            np.add.at(loads, each.nets[name], pin.capacitance)

    sources = {place: chip.sources[place] for place in netlist.sources if place in chip.sources}
    sizes = {bit.variable: bit.bytes for bit, _ in sources.values()}
    starts = dict(zip(sizes, np.cumsum([0, *sizes.values()]).tolist(), strict=False))
    held = [
        (data, state)
        for each in netlist.flip_flops
        if (pins := each.cell.holds)
        for data, state in zip(each.nets[pins[0]], each.nets[pins[1]], strict=True)
        if state != ZERO
    ]
    requests, enables = _pins(chip, flat.MEMORY, "req_i"), _pins(chip, flat.GATE, "enable_i")
    gated = [netlist.inputs[f"{gate}_clk_o"] for gate in enables]
    unit = library.unit_load * library.volts**2
    return EnergyModel(
        library=chip.liberty.name,
        blocks=[name for name, _ in chip.blocks],
        variables=list(sizes),
        sizes=list(sizes.values()),
        logic=netlist.logic,
        sources=np.array([netlist.sources[place] for place in sources], np.int32),
        bits=np.array([8 * starts[b.variable] + b.offset for b, _ in sources.values()], np.int32),
        inverted=np.array([inverted for _, inverted in sources.values()], bool),
        held=np.array(held, np.int32).reshape(-1, 2),
        requests=np.array(list(requests.values()), np.int32),
        enables=np.array(list(enables.values()), np.int32),
        owners=chip.owners,
        switching=loads * library.volts**2 / 2,
        internal=_internal(chip, loads),
        clock=_clock(chip, gated),
        leakage=chip.total({name: cell.leakage for name, cell in library.cells.items()}),
        sram_access=INVERTERS_PER_ACCESS * math.sqrt(bits / banks) * unit,
        sram_leakage=NANDS_PER_BIT * bits * library.nand.leakage,
    )


def _internal(chip: Chip, loads: Floats) -> Floats:
    """What a net's toggle costs inside its driver and its readers, as a mean over their arcs."""
    netlist, (_, usual) = chip.mapped, chip.liberty.library.fan_out_of_four
    slews, energies = np.full(netlist.size, usual), np.zeros(netlist.size)
    # A net's slew depends mostly on its load, so one round is enough.
    for each in netlist.instances:
        for name, pin in each.cell.outputs.items():
            slews[each.nets[name]] = mean(pin.slews, usual, loads[each.nets[name]])
    slews[ZERO] = usual
    for each in netlist.instances:
        cell, nets = each.cell, each.nets
        causes = [slews[nets[name]] for name in cell.inputs if not cell.clock]
        cause = np.mean(causes, axis=0) if causes else usual
        for name, pin in cell.outputs.items():
            np.add.at(energies, nets[name], mean(pin.energies, cause, loads[nets[name]]))
        for name, pin in cell.inputs.items():
            np.add.at(energies, nets[name], mean(pin.energies, slews[nets[name]], 0))
    return energies


def _clock(chip: Chip, gated: Sequence[int]) -> Floats:
    """What a cycle's two edges cost each block, on the free clock and on each of these nets."""
    library, rows = chip.liberty.library, np.zeros(chip.mapped.size, np.intp)
    rows[list(gated)] = range(1, len(gated) + 1)
    (_, slew), costs = library.fan_out_of_four, np.zeros((len(gated) + 1, len(chip.blocks)))
    for each in chip.mapped.flip_flops:
        pin = each.cell.inputs[each.cell.clock]
        cost = pin.capacitance * library.volts**2 + 2 * mean(pin.energies, slew, 0)
        np.add.at(costs, (rows[each.nets[each.cell.clock]], chip.owners_of(each)), cost)
    return costs


def _pins(chip: Chip, box: str, pin: str) -> dict[str, int]:
    """The net at this input of each such black box."""
    found = ((re.fullmatch(rf"({box}\d+)_{pin}", p), net) for p, net in chip.mapped.outputs.items())
    return {match[1]: net for match, net in found if match}
