"""The operation sets that `--ops builtin:NAME` names. `sets.py` is the way in.

A set is a program with a small *specimen* of each kind of layer. The importers' own lowerings build
the specimens, so a set has the bodies that models have. Only bodies and kinds of access matter: the
sizes are arbitrary, and every scale ends in a register.
"""
