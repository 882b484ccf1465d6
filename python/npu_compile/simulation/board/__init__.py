"""Runs firmware on a board's system, through its serial line.

A `Line` carries bytes, to a real port or to the system under Verilator. A `Link` reads and writes
memory over it, and a `BoardMachine` runs programs with that. Only the line knows which it is.
"""
