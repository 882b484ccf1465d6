"""What an NPU costs in silicon or in an FPGA: measured with Yosys, or estimated."""
