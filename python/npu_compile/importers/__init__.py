"""From a model in a framework's format to linalg on tensors. `read.py` is the way in."""
