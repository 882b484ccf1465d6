"""Compares an imported kernel with Triton's interpreter."""
