"""An NPU in a library's cells: its clock period, its area, and the energy of its runs.

Yosys gives a `Netlist`, whose gates form a `Logic` that can be evaluated on many cycles at once.
`Signals` ties its nets to the RTL's names. A `Chip` holds those, and yields a `Clock`, an `Area`
and an `EnergyModel`, which prices the `Activity` of a run.
"""
