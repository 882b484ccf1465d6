"""Runs a program on the synthesised netlist of a board's system."""
