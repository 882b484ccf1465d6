"""The contract with the hardware: the architecture, `npu.json`, registers and timing."""
