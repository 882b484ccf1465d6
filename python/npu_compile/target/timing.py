"""What the planner's estimates assume of a generation of the hardware."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True, eq=False)
class Timing:
    """Whole numbers are cycles, and the others are ratios.

    They are fitted to runs on the RTL. `scripts/bench kernels` prints the estimate beside the
    RTL's count, which shows whether they still hold.
    """

    # A job takes this long from its release to its flag, beyond its beats and its PE's stages.
    engine_latency: int
    # A transfer takes this long beyond its beats and main memory's latency.
    transfer_latency: int
    # An element's result is written this long after it was read, beyond the PE's stages.
    read_to_write: int
    # An engine is taken to idle this long between two tiles that do not depend on each other.
    job_gap: int
    # A ring of buffers turns this much slower than the average times of its steps would allow.
    jitter: float

    # Work of at most this many operations on the core is not worth a job.
    job_in_core_operations: int
    # Moving a sum from the lanes to the matrix engine costs this much for each job that it needs.
    helper_job: int
    # Splitting a reduction costs this much for each job, since each waits for the one before.
    dependent_job: int

    # The core takes this long to enter the function, and again to leave it.
    call: int
    # The core takes this long to queue a transfer.
    core_per_transfer: int
    # The core takes this long to arm one stream of a job whose shape is already set.
    core_per_stream: int
    # The core takes this long to set one level of a stream.
    core_per_level: int

    # A DMA beat that loses its banks to an engine tries again at most this often, on average.
    most_retries: float
    # This share of those conflicts remains if the engine's words are neighbours, as the DMA's are.
    in_step: float
    # An urgent beat, going "in" or "out", costs an engine with no slack this many cycles, times
    # the share of the banks that the beat covers.
    urgent_cost: Mapping[str, float]

    # The matrix engine's `b` loses a share of its requests: this, times `a`'s rows per bank.
    lost_to_a: float
    # This share of the conflicts among the rows of `a` or `b` lasts; FIFOs let rows drift apart.
    lasting_conflicts: float
    # Writing the matrix engine's results is slower by this factor, since `a` and `b` go first.
    drain_slowdown: float
    # If `a` takes at most this share of the banks and `b` is compact, nothing waits for them.
    few_banks: float
    # A job that wants more words than the banks have keeps this share of them busy.
    banks_in_use: float
