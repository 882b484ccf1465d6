"""Runs firmware on the RTL and checks it against the host."""
