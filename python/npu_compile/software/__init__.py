"""From linalg generics and an NPU's description to firmware."""
