"""Checks the float units, as exported and built by Verilator, against the host."""
