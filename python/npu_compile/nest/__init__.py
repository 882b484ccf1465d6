"""The second central IR: a `Nest` is a whole `linalg.generic`: loops, accesses and a kernel."""
