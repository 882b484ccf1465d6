"""Builds a PE's gates and pipeline registers from its datapath."""
