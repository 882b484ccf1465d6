"""The optional packages, and what to say when one is missing."""

from npu_compile.support.errors import CompileError, Location
from npu_compile.support.resources import IN_A_CLONE

# Each package that a user's own file may import stands with the extra that installs it.
EXTRA_OF = {
    "onnx": "onnx",
    "onnxruntime": "onnx",
    "PIL": "transformers",
    "torch": "torch",
    "torchao": "torch",
    "transformers": "transformers",
    "triton": "triton",
}
_IN_EVERY_CLONE = ("onnx", "tflite")


def missing_extra(what: str, extra: str, where: Location | None = None) -> CompileError:
    script = "setup" if extra in _IN_EVERY_CLONE else f"in-env --extra {extra} true"
    # The scripts fill only the clone's own environment, which is of no use to an installed wheel.
    first = f"scripts/{script} or " if IN_A_CLONE else ""
    return CompileError(
        f"{what} needs the extra '{extra}', which is not installed",
        where,
        f"in the project's folder, run {first}pip install '.[{extra}]'",
    )
