"""The fixed delays that the planner's estimates assume, in cycles."""

ENGINE_LATENCY = 8  # from a job's release to its flag, beyond its beats and its PE's stages
TRANSFER_LATENCY = 4  # the same for a transfer, beyond its beats and main memory's latency
CALL = 5  # to enter the function, and again to leave it

# The core's cycles to queue work whose shape is already set, and to set one level of a stream.
CORE_PER_TRANSFER = 16
CORE_PER_STREAM = 9
CORE_PER_LEVEL = 3

JOB_GAP = 2  # between two jobs that do not depend on each other
MOST_RETRIES = 1.8  # of a DMA beat, on average, while the engines are at the banks
URGENT_COST = 1.5  # engine cycles lost when an urgent beat takes a bank that it wanted
LOST_TO_A = 2.3  # cycles that `b` loses for each of its words that meets one of `a`'s
IN_STEP = 0.6  # the share of those meetings that remain when both sides read in runs
LASTING_CONFLICTS = 1 / 3  # rows that move on through the banks drift apart in their FIFOs
