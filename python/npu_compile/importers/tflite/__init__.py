"""Imports .tflite models. It needs the extra `tflite`.

`reader.py` reads the file. `graphs.py` walks its operators and builds one function, with the
lowerings in `operators/`. `check.py` then compares each layer with TensorFlow Lite Micro, which
`micro.py` runs on the operands that `samples.py` draws. `importer.py` is the way in.
"""
