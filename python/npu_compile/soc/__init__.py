"""Puts an NPU on an FPGA board, in a system with a core, memory and a serial link.

A `Board` is the user's data file, and names a `Part`. `fit` chooses the NPU's sizes from the `Use`
that `estimate` expects. `sources` writes the `System` around that NPU into soc/, and `bitstream`
builds it.
"""
