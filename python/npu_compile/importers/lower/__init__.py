"""Builds linalg for the layers of a network. `function.py` is the way in."""
