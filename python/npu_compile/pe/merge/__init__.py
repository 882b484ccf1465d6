"""Merges kernels into one PE."""
