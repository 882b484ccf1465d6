"""Between PyTorch's tensors and NumPy's arrays, which have bf16 only from ml_dtypes."""

from typing import Any

import ml_dtypes
import numpy as np
import torch

from npu_compile.dialects.elements import Array


def to_array(tensor: torch.Tensor) -> Array:
    tensor = tensor.detach().cpu()
    if tensor.dtype == torch.bfloat16:
        return np.asarray(tensor.view(torch.int16).numpy().view(ml_dtypes.bfloat16))
    return np.asarray(tensor.numpy(force=True))


def to_dtype(dtype: torch.dtype) -> np.dtype[Any]:
    return to_array(torch.empty(0, dtype=dtype)).dtype


def to_tensor(array: Array) -> torch.Tensor:
    if array.dtype == ml_dtypes.bfloat16:
        return torch.tensor(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array.copy())


def to_weights(array: Array) -> torch.Tensor:
    """A matrix shares its memory with the tensor, so nothing may write to either."""
    is_plain = array.ndim == 2 and array.dtype != ml_dtypes.bfloat16 and array.flags.writeable
    return torch.from_numpy(array) if is_plain else to_tensor(array)
