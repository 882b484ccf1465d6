"""A design's clock period without synthesis, in nanoseconds of the open library."""

from npu_compile.hardware.export.constraints import LEVEL_NS
from npu_compile.hardware.sizing import FABRIC_DEPTH

# With all its registers, the fabric was timed at 39 to 46 levels. Small ones are the quicker.
PIPELINED_FABRIC_DEPTH = 45


def modelled_period(target: int, pe_depth: int) -> float:
    """The fabric or a PE's longest stage sets it. Both follow from the delay target."""
    fabric = PIPELINED_FABRIC_DEPTH if target < FABRIC_DEPTH else FABRIC_DEPTH
    return round(LEVEL_NS * max(fabric, pe_depth), 3)
