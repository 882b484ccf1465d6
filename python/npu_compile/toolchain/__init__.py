"""Finds and runs outside programs. No other package starts a process."""
