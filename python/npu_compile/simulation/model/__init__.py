"""A fast model of the core and the NPU, which is built from `npu.json` alone."""
