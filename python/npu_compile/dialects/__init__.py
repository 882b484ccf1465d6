"""Our MLIR dialects, and helpers for reading and building IR."""
