"""Reads a user's MLIR, checks it, and leaves linalg generics with static shapes.

read.py is the way in. It parses a file, picks the entry, pins its shapes, and lowers StableHLO and
TOSA. state.py then binds --state. The reference interprets the module as it is at that point, and
the pass in normalise.py is the first that only the compiler sees.
"""
