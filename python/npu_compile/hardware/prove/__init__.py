"""Proves that a PE's circuit computes its kernels."""
