"""From a Triton kernel and its launch to linalg on tensors. `launch.py` is the way in.

1. `ttir.py` asks Triton's own front end for TTIR.
2. `trace/` runs that for all programs at once. A launch fixes every number, so whatever follows
   from the grid alone, as most pointers and masks do, becomes a `Table` of its values. The rest
   becomes a `graph/` of lazy nodes, and a list of effects on memory.
3. `emit/` starts from the elements that each store writes, and builds the generics that they need.
4. `check/` compares the result with Triton's interpreter.
"""
