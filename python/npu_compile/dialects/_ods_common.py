"""The generated bindings expect MLIR's support module beside them."""

from torch_mlir.dialects._ods_common import *  # noqa: F403
from torch_mlir.dialects._ods_common import _cext  # noqa: F401
