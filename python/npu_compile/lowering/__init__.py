"""What all targets share on the way from tensors to firmware."""
