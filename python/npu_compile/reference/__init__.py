"""The host's answer for a program, and its comparison with the answer of a run.

A check that shares code with what it checks hides that code's faults. So the host does not compile
the source: it interprets it with NumPy, one operation at a time, exactly as it was read. No pass
runs on it, nothing is folded, and no tensor is ever updated in place.

- `values` and `buffers` have what flows between operations. Each element carries doubts, which say
  whether the source leaves it undefined and whether it may be rounded otherwise.
- `interpreter` runs functions and blocks, and `operations/` gives each operation its meaning.
- `native` compiles single operations whose bits only the compiler defines, such as `math.exp`.
- `host` is the way in, `random_inputs` draws inputs for it, and `compare` gives the verdict.
"""
