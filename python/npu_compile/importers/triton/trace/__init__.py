"""Runs TTIR for all programs at once, and gives a list of effects. `kernel.py` is the way in."""
