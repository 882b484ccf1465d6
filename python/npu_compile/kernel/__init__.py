"""The first central IR: a `Kernel` is the scalar body of a `linalg.generic`, as plain data.

`bodies` reads a kernel from MLIR and builds it again. `operations` is the table of what a PE can
do, `evaluate` runs a kernel by that table, and `math` defines exp, tanh and their like on integers.
"""
