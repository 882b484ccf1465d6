"""The first central IR: a `Kernel` is the scalar body of a `linalg.generic`, as plain data."""
