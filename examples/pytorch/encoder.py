"""A transformer encoder layer, from PyTorch to a checked run on an NPU that is made for it.

scripts/in-env --extra torch python examples/pytorch/encoder.py
"""

import numpy as np
import torch

import npu_compile

torch.manual_seed(0)
layer = torch.nn.TransformerEncoderLayer(
    d_model=32, nhead=4, dim_feedforward=64, activation="gelu", batch_first=True
).eval()
tokens = torch.randn(1, 16, 32)

model = npu_compile.compile(
    layer, "build/encoder", inputs=(tokens,), matrix="4x4x1", lanes=2, strict=True
)
run = model.run(tokens)  # on the RTL; raises unless every bit is the host's

error = np.abs(run.outputs[0] - layer(tokens).detach().numpy()).max()
for row in sorted(run.layers, key=lambda row: -row["cycles"])[:5]:
    print(f"{row['cycles']:8,} cycles in {row['name']}")
print(f"{run.cycles:8,} cycles in all; the largest difference from PyTorch is {error:.1e}")
raise SystemExit(int(not error < 1e-5))
