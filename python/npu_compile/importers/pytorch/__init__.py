"""Reads exported PyTorch programs. Only this package needs the extra `torch`."""
