"""The fixed delays that the planner's estimates assume, in cycles."""

ENGINE_LATENCY = 8  # from a job's release to its flag, beyond its beats and its PE's stages
TRANSFER_LATENCY = 4  # the same for a transfer, beyond its beats and main memory's latency
CALL = 5  # to enter the function, and again to leave it

# The core's cycles to queue work whose shape is already set, and to set one level of a stream.
CORE_PER_TRANSFER = 16
CORE_PER_STREAM = 9
CORE_PER_LEVEL = 3

JOB_GAP = 2  # between two jobs that do not depend on each other
MOST_RETRIES = 2.5  # of a DMA beat, on average, while the engines are at the banks
# Engine cycles lost when an urgent beat takes a bank that it wanted.
URGENT_COST = {"in": 1.3, "out": 3.0}
JITTER = 1.1  # uneven tiles keep a ring of buffers from turning at its best rate
LOST_TO_A = 2.3  # cycles that `b` loses for each of its words that meets one of `a`'s
IN_STEP = 0.6  # the share of those meetings that remain when both sides read in runs
LASTING_CONFLICTS = 1 / 3  # rows that move on through the banks drift apart in their FIFOs
DRAIN_PACE = 1.2  # cycles for a row of results, which wait for `a` and `b` at the banks
