"""`npu-explore`: a search over architectures. `exploration.py` has the flow."""
