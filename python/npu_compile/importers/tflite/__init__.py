"""Imports .tflite models. Needs the extra `tflite`."""
