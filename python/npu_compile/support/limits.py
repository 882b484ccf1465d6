"""Every limit on what users give us. docs/guide/limits.md lists them, and a test keeps it true."""

from dataclasses import dataclass

from npu_compile.support.errors import CompileError, Location


@dataclass(frozen=True)
class Limit:
    most: int
    what: str  # This names what is counted, as it reads after a number.
    remedy: str = ""

    def check(self, found: int, where: Location | None = None) -> None:
        if found > self.most:
            raise self.refusal(where, found)

    def refusal(self, where: Location | None, found: int | None = None) -> CompileError:
        """Leave out `found` if counting stopped at the limit."""
        number = "more" if found is None or found >> 128 else f"{found:,}"
        message = f"the limit is {self.most:,} {self.what}, but this has {number}"
        return CompileError(message, where, self.remedy)


_SPLIT = "compile the program in parts"
_SMALLER = f"give it weights of 16 bits or fewer, or {_SPLIT}"

FILE_BYTES = Limit(1 << 30, "bytes in a file", f"give MLIR as bytecode, or {_SPLIT}")
TOML_BYTES = Limit(1 << 24, "bytes in a TOML file", "check that it is the right file")
NESTING = Limit(128, "levels of brackets or aliases", "flatten what is nested here")
OPERATORS = Limit(256, "operators in an affine expression", "compute it in several steps")

OPERATIONS = Limit(100_000, "operations with calls inlined", f"use loops, or {_SPLIT}")
LINALG_OPERATIONS = Limit(5_000, "linalg operations with calls inlined", f"use loops, or {_SPLIT}")
BODY_OPERATIONS = Limit(1_000, "operations in a linalg body", "make it several linalg operations")
RANK = Limit(16, "dimensions in a type", "merge some with tensor.collapse_shape")
LOOPS = Limit(24, "loops in a linalg operation", "merge some, or make it several operations")
ELEMENTS = Limit((1 << 31) - 1, "elements in a tensor or memref", "use smaller tensors")
CONSTANT_BYTES = Limit(1 << 30, "bytes in a constant", "use smaller tensors")
WEIGHT_BYTES = Limit(1 << 30, "bytes of weights in a model, as it stores them", _SMALLER)
VECTOR_ELEMENTS = Limit(4_096, "elements in a vector", "use linalg on tensors")
INTEGER_BITS = Limit(1_024, "bits in an integer", "compute with narrower ones")

LANES = Limit(256, "lanes")
ARRAY_SIDE = Limit(64, "positions along M, N or K")
ARRAY_POINTS = Limit(16_384, "points in M x N x K")
SCRATCHPAD_KIB = Limit(16_384, "KiB of scratchpad")
MEMORY_MIB = Limit(1_024, "MiB of main memory")
