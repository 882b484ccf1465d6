"""Builds linalg for a list of effects. `function.py` is the way in."""
