"""
Joins and rewrites the nests of a function, and says which unit each is meant for.

A `NestGraph` (graph.py) holds a `NestNode` for each generic. While it reads them, it sees through
views and copies, computes what is constant (fold.py) and simplifies the arithmetic of quantised
layers (weights.py, rescales.py). Each node then gets an `Intent` (intents.py), fuse.py puts
producers inside their consumers, and write_back.py turns the nodes into generics again.
"""
