"""From ordered assignments to linalg on tensors. function.py is the way in.

An assignment becomes one generic (generics.py), on the slices that its steps touch (windows.py).
A `Sequence` becomes an `scf.for` that carries what it writes. scalars.py builds the arithmetic.
"""
