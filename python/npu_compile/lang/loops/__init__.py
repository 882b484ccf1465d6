"""A kernel as a list of assignments, and the order in which they run.

An `Assignment` (assignments.py) stores an `Expr` (expressions.py) in a `Place`, at each step of its
`Loop`s that lies in its domain. Domains and most subscripts are `Affine` (affine.py). tidy.py
improves the list, dependences.py says which steps must come before which, and order.py makes a
`Sequence` of each loop that has to run step by step.
"""
