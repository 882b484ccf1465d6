"""What the planner's estimates assume of the hardware, in cycles. Fitted to runs on the RTL."""

ENGINE_LATENCY = 8  # from a job's release to its flag, beyond its beats and its PE's stages
TRANSFER_LATENCY = 4  # the same for a transfer, beyond its beats and main memory's latency
READ_TO_WRITE = 3  # from reading an element to writing its result, beyond the PE's stages
JOB_GAP = 2  # between two jobs that do not depend on each other
JITTER = 1.1  # uneven tiles keep a ring of buffers from turning at its best rate

# The core.
CALL = 5  # to enter the function, and again to leave it
CORE_PER_TRANSFER = 16
CORE_PER_STREAM = 9  # to queue a job whose shape is already set
CORE_PER_LEVEL = 3  # to set one level of a stream

# The DMA and the engines at the banks.
MOST_RETRIES = 2.5  # of a DMA beat, on average
IN_STEP = 0.6  # the share of their meetings that remain when the engine reads in runs too
URGENT_COST = {"in": 1.3, "out": 3.0}  # to an engine, when an urgent beat takes a bank from it

# The matrix engine's own streams at the banks.
LOST_TO_A = 2.3  # to `b`, for each of its words that meets one of `a`'s
LASTING_CONFLICTS = 1 / 3  # rows that move on through the banks drift apart in their FIFOs
DRAIN_PACE = 1.2  # for a row of results, which wait for `a` and `b`
FEW_BANKS = 1 / 16  # a share for `a` at which the others no longer wait
