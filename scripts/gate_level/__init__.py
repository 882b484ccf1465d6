"""Checks a run's estimated energy against a simulation of the netlist. It reuses no pricing."""
