"""Checks an import against the framework's own results. `compare.py` is the way in."""
