"""
The second central IR. A `Nest` is a whole `linalg.generic` as plain data.

An `Access` (access.py) says which element of a flat buffer each step of the loops touches. An
`Operand` is an access and what it accesses, and a `Nest` (nest.py) is loop bounds, operands and a
scalar `Kernel`. For example, the row sums `y[i] += x[i, j]` of a 4x8 matrix have the bounds (4, 8),
of which loop 1 is reduced. The strides of `x` are (8, 1), and those of `y` are (1, 0).

read.py and write.py convert from and to linalg. A `Table` (tables.py) is a constant operand.
inline.py puts one nest inside another, and contraction.py recognises sums of products.
"""
