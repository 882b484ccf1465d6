"""Proves that a PE's circuit computes its kernels.

`circuit` reads the CIRCT module back, and `semantics` says what each kernel should give. `proof`
asks z3 for a difference, with `lemmas` and `sweep` to make the question easy enough. `matrix`
proves the wiring of the matrix PE around its two PEs.
"""
