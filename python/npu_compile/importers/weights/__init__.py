"""Keeps small weights small: they stay integers in memory, and their scales follow the sums.

`quantise.py` makes such weights for `--weights`. `tracing.py` finds the integers behind a constant,
however a model spells that. `rules.py` gives them to the lowerings in `lower/narrow.py`.
"""
