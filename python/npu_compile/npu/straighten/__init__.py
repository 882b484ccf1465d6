"""
Rewrites what would run on the core, or a row at a time, as ordinary nests.

A `Box` (boxes.py) is a part of some loops' steps. `Indices` (indices.py) reads a region's index
arithmetic as linear functions on a box, and says how to cut the box where that fails. For example,
`max(i - 1, 0)` is 0 in the first step and `i - 1` in the others.

bodies.py uses that to turn a body's loads into operands and its branches into selects. peel.py cuts
an `scf.for` until its slices have static sizes, and steps.py makes it one more loop of the nests
in it: rows.py on tensors, rows_in_memory.py on memrefs, and scans.py for a state that passes from
step to step. picks.py gives gathers their plain form, and masked.py and places.py do so for
reductions. rewrite.py has the pass.
"""
