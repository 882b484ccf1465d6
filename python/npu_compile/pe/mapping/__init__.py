"""Finds the settings under which an existing PE computes a kernel."""
