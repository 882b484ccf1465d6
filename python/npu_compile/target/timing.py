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
    # An engine idles this long between two jobs that do not depend on each other.
    job_gap: int
    # Uneven tiles make a ring of buffers turn this much slower than it could.
    jitter: float

    # The core could do this many operations before a job gives its first result.
    job_in_core_operations: int
    # A small job that prepares an operand for another, such as a vector of ones, costs this much.
    helper_job: int
    # One more job costs this much if it must wait for the one before.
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
    # This share of their conflicts remains when the engine reads contiguous runs, as the DMA does.
    in_step: float
    # An engine loses this much for each urgent beat, going "in" or "out", that takes its bank.
    urgent_cost: Mapping[str, float]

    # The matrix engine's stream `b` loses this much for each word that meets one of `a`'s.
    lost_to_a: float
    # This share of the conflicts among a port's rows lasts; FIFOs let the other rows drift apart.
    lasting_conflicts: float
    # A row of results takes this long to write, since it gives way to `a` and `b`.
    drain_slowdown: float
    # The other streams no longer wait for `a` once it takes at most this share of the banks.
    few_banks: float
