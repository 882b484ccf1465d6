"""Reads a user's MLIR, checks it, and leaves linalg generics with static shapes."""
