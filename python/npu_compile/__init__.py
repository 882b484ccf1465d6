"""Makes an NPU for a workload, and the firmware that runs the workload on it."""

__version__ = "0.1.0"
