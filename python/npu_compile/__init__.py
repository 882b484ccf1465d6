"""Makes an NPU for a workload, and the firmware that runs the workload on it."""
