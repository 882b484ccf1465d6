"""Turns programmable PEs into SystemVerilog, through CIRCT."""
