"""Sweeps TFLite's operators, types and options on the host, against TensorFlow Lite Micro."""
