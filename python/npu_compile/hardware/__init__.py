"""From programmable PEs to SystemVerilog, through CIRCT."""
