"""Reads ONNX models. Only this package needs the extra `onnx`."""
