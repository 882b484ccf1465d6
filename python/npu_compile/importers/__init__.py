"""From a model in a framework's format to linalg on tensors. `read.py` is the way in.

An ONNX or PyTorch model passes through these types, in a child process:

1. `Network`: its `Layer`s in ONNX's terms, its constants, and `Sample`s, which hold every tensor
   that the framework computed from one input. `onnx/` and `pytorch/` make it.
2. `Rule`: replaces a layer by others, as when BatchNorm moves into a convolution's weights.
3. `Tensor` and `Scalar`: the operands from which `lower/` builds each layer's generics.
4. `Tap`: a layer's result, which `check/` computes on the host and compares with the samples.
"""
