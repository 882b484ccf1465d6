"""From a kernel's source to its assignments. program.py is the way in.

The reader runs the function once, with a symbol for each loop's step. What is known by then, such
as a shape, stays a Python object. expressions.py, calls.py and statements.py follow the syntax, and
record what they find in a `Trace` (trace.py). flow.py says which names a loop carries.
"""
