"""Builds each engine's array of PEs."""
